"""Primitives that run along time: framing, the Fourier transform and recurrent layers."""

from math import prod
from typing import NamedTuple

from vkengine.compiler.ir import Operand, Spec
from vkengine.core.cells import Cell
from vkengine.core.layout import Layout, Shape
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.real import working_dtype
from vkengine.kernels.movement.copy import contiguous, reshape
from vkengine.kernels.signal.fourier import Transform, fourier
from vkengine.kernels.signal.recurrence import recur
from vkengine.runtime.memory.tensor import Tensor


class Frames(NamedTuple):
    """Overlapping stretches of an axis, without a copy. A new last axis runs along each."""

    axis: int
    length: int
    step: int
    dilation: int = 1

    def infer(self, x: Operand) -> Spec:
        count = (x.shape[self.axis] - (self.length - 1) * self.dilation - 1) // self.step + 1
        return Spec((*x.shape[: self.axis], count, *x.shape[self.axis + 1 :], self.length), x.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, x: Tensor) -> Tensor:
        _, strides, offset = x.layout.slice(self.axis, 0, out.shape[self.axis], self.step)
        return x.view(Layout(out.shape, (*strides, x.strides[self.axis] * self.dilation), offset))


class Fourier(NamedTuple):
    """Transforms a real part and perhaps an imaginary one along an axis.

    The result's one or two parts follow each other along its first axis.
    """

    transform: Transform
    axis: int

    def infer(self, real: Operand, *imag: Operand) -> Spec:
        first, *rest = self.part_shape(real.shape)
        return Spec((self.part_count * first, *rest), real.dtype)

    @property
    def part_count(self) -> int:
        return 1 if self.transform.onesided and self.transform.inverse else 2

    def part_shape(self, shape: Shape) -> Shape:
        points, inverse, onesided, _ = self.transform
        length = points // 2 + 1 if onesided and not inverse else points
        return (*shape[: self.axis], length, *shape[self.axis + 1 :])

    def lower(self, builder: KernelBuilder, out: Spec, *x: Tensor) -> Tensor:
        shape, axis = x[0].shape, self.axis
        outer, inner = prod(shape[:axis]), prod(shape[axis + 1 :])
        flat = outer, self.part_shape(shape)[axis], inner
        result = builder.empty((self.part_count, *flat), working_dtype(out.dtype))
        sources = [reshape(builder, part, (outer, shape[axis], inner)) for part in x]
        targets = [reshape(builder, result.slice(0, n, 1), flat) for n in range(self.part_count)]
        fourier(builder, self.transform, sources, targets)
        return contiguous(builder, reshape(builder, result, out.shape), out.dtype)


class Recurrence(NamedTuple):
    """All states of a recurrent layer, as (step, direction, batch, 1 or 2, hidden).

    One trace serves every length. `recur` describes the inputs.
    """

    cell: Cell
    optional: tuple[str, ...]  # the shader's names for the inputs after the first three

    def infer(self, x: Operand, weights: Operand, initial: Operand, *_: Operand) -> Spec:
        return Spec((x.shape[0] + 1, *initial.shape), x.dtype)

    def lower(
        self,
        builder: KernelBuilder,
        out: Spec,
        x: Tensor,
        weights: Tensor,
        initial: Tensor,
        *others: Tensor,
    ) -> Tensor:
        optional = dict(zip(self.optional, others, strict=True))
        states = recur(builder, self.cell, x, weights, initial, optional)
        return states if states.dtype == out.dtype else contiguous(builder, states, out.dtype)
