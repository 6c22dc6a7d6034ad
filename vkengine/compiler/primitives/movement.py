"""Primitives that copy elements without computing."""

from typing import NamedTuple

from vkengine.compiler.ir import Operand, Spec
from vkengine.compiler.primitives.views import Slice
from vkengine.core.errors import InputError
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.elementwise.evaluate import result_order
from vkengine.kernels.movement.copy import contiguous, copy, dense_copy
from vkengine.runtime.memory.tensor import Tensor


class Clone(NamedTuple):
    """The same elements in new memory, in C order."""

    def infer(self, x: Operand) -> Spec:
        return Spec(x.shape, x.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, x: Tensor) -> Tensor:
        return dense_copy(builder, x, out.dtype)


class InCOrder(NamedTuple):
    """The same elements in C order, copied only if they are not."""

    def infer(self, x: Operand) -> Spec:
        return Spec(x.shape, x.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, x: Tensor) -> Tensor:
        return contiguous(builder, x, out.dtype)


class Concat(NamedTuple):
    axis: int

    def infer(self, *parts: Operand) -> Spec:
        before, after = parts[0].shape[: self.axis], parts[0].shape[self.axis + 1 :]
        for part in parts:
            same_rank = len(part.shape) == len(parts[0].shape)
            if not same_rank or (part.shape[: self.axis], part.shape[self.axis + 1 :]) != (
                before,
                after,
            ):
                raise InputError(
                    f"concat: shapes {parts[0].shape} and {part.shape} "
                    f"differ outside axis {self.axis}."
                )
        length = sum(part.shape[self.axis] for part in parts)
        return Spec((*before, length, *after), parts[0].dtype)

    def lower(self, builder: KernelBuilder, out: Spec, *parts: Tensor) -> Tensor:
        largest = max(parts, key=lambda part: part.size)
        result = builder.empty(*out, result_order(largest.shape, [largest]))
        start = 0
        for part in parts:
            copy(builder, part, result.slice(self.axis, start, part.shape[self.axis]))
            start += part.shape[self.axis]
        return result


class Overwrite(NamedTuple):
    """The first input with one slice replaced by the second: a write, in a pure graph."""

    region: Slice

    def infer(self, whole: Operand, part: Operand) -> Spec:
        return Spec(whole.shape, whole.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, whole: Tensor, part: Tensor) -> Tensor:
        result = dense_copy(builder, whole, out.dtype, result_order(out.shape, [whole]))
        copy(builder, part, result.slice(*self.region))
        return result
