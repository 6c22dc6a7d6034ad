"""Sampling NC... tensors at arbitrary positions. Channels that lie innermost stay there."""

from math import prod
from typing import NamedTuple

import numpy as np

from vkengine.compiler.ir import Operand, Spec
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.image.color import Matrix
from vkengine.kernels.image.scanlines import around
from vkengine.kernels.image.warp import Sampler, as_source, sample_grid, sample_mapped
from vkengine.kernels.movement.copy import reshape
from vkengine.runtime.memory.tensor import Tensor


class GridSample(NamedTuple):
    sampler: Sampler
    align_corners: bool | None  # None if the grid counts pixels

    def infer(self, x: Operand, grid: Operand) -> Spec:
        return Spec((*x.shape[:2], *grid.shape[1:-1]), x.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, x: Tensor, grid: Tensor) -> Tensor:
        x = as_source(builder, x)
        result = _points(builder, out, x)
        grid = reshape(builder, grid, (out.shape[0], result.shape[2], grid.shape[-1]))
        sample_grid(builder, x, grid, result, self.sampler, self.align_corners)
        return reshape(builder, result, out.shape)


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

    def lower(
        self, builder: KernelBuilder, out: Spec, x: Tensor, matrices: Tensor | None = None
    ) -> Tensor:
        if matrices is None:
            matrices = builder.table(np.array(self.matrices, np.float32))
        matrices = matrices.broadcast((x.shape[0], *matrices.shape[1:]))
        x = as_source(builder, x)
        result = _points(builder, out, x)
        sample_mapped(builder, x, matrices, result, self.width, self.sampler, self.invert)
        return reshape(builder, result, out.shape)


def _points(builder: KernelBuilder, out: Spec, x: Tensor) -> Tensor:
    """A new result whose axes are image, channel and point."""
    order = (0, 2, 1) if 1 in around(x, range(2, x.ndim))[1] else None
    return builder.empty((*out.shape[:2], prod(out.shape[2:])), out.dtype, order)
