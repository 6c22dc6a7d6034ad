"""Sampling NC... tensors at arbitrary positions. Channels that lie innermost stay there."""

from math import prod
from typing import NamedTuple

import numpy as np

from vkengine.graph.ir import Operand, Spec
from vkengine.kernels.color import Matrix
from vkengine.kernels.copy import reshape
from vkengine.kernels.lines import around
from vkengine.kernels.plan import Plan
from vkengine.kernels.warp import Sampler, as_source, sample_grid, sample_mapped
from vkengine.runtime.tensor import Tensor


class GridSample(NamedTuple):
    sampler: Sampler
    align_corners: bool | None  # None if the grid counts pixels

    def infer(self, x: Operand, grid: Operand) -> Spec:
        return Spec((*x.shape[:2], *grid.shape[1:-1]), x.dtype)

    def lower(self, plan: Plan, out: Spec, x: Tensor, grid: Tensor) -> Tensor:
        x = as_source(plan, x)
        result = _points(plan, out, x)
        grid = reshape(plan, grid, (out.shape[0], result.shape[2], grid.shape[-1]))
        sample_grid(plan, x, grid, result, self.sampler, self.align_corners)
        return reshape(plan, result, out.shape)


class Warp(NamedTuple):
    """Samples through 2x3 or 3x3 matrices: one for all images, or one for each.

    They are a second input, or else `matrices`, where no pass can round them to half precision.
    """

    height: int
    width: int
    sampler: Sampler
    invert: bool
    matrices: tuple[Matrix, ...] = ()

    def infer(self, x: Operand, matrices: Operand | None = None) -> Spec:
        return Spec((*x.shape[:2], self.height, self.width), x.dtype)

    def lower(self, plan: Plan, out: Spec, x: Tensor, matrices: Tensor | None = None) -> Tensor:
        if matrices is None:
            matrices = plan.table(np.array(self.matrices, np.float32))
        matrices = matrices.broadcast((x.shape[0], *matrices.shape[1:]))
        x = as_source(plan, x)
        result = _points(plan, out, x)
        sample_mapped(plan, x, matrices, result, self.width, self.sampler, self.invert)
        return reshape(plan, result, out.shape)


def _points(plan: Plan, out: Spec, x: Tensor) -> Tensor:
    """A new result whose axes are image, channel and point."""
    order = (0, 2, 1) if 1 in around(x, range(2, x.ndim))[1] else None
    return plan.empty((*out.shape[:2], prod(out.shape[2:])), out.dtype, order)
