"""Primitives that run along time: framing, the Fourier transform and recurrent layers."""

from typing import NamedTuple

from vkengine.compiler.ir import Operand, Spec
from vkengine.core.cells import Cell
from vkengine.core.layout import Layout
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
    """Transforms a real part and perhaps an imaginary one, each (outer, points, inner).

    The result has its one or two parts in a new first axis.
    """

    transform: Transform

    def infer(self, real: Operand, *imag: Operand) -> Spec:
        points, inverse, onesided, _ = self.transform
        length = points // 2 + 1 if onesided and not inverse else points
        outer, _, inner = real.shape
        return Spec((1 if onesided and inverse else 2, outer, length, inner), real.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, *x: Tensor) -> Tensor:
        result = builder.empty(out.shape, working_dtype(out.dtype))
        parts = [result.slice(0, part, 1) for part in range(out.shape[0])]
        fourier(builder, self.transform, x, [reshape(builder, y, out.shape[1:]) for y in parts])
        return contiguous(builder, result, out.dtype)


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
