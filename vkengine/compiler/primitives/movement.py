"""Primitives that copy elements without computing."""

from typing import NamedTuple

from vkengine.compiler.ir import Operand, Spec
from vkengine.compiler.primitives.views import View, viewed
from vkengine.core.errors import InputError
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.elementwise.evaluate import result_order
from vkengine.kernels.indexing.indexed import scatter
from vkengine.kernels.movement.copy import contiguous, copy, dense_copy, extended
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
    placed: frozenset[int] = frozenset()  # the parts that `Placed` has put in the result already

    @property
    def append_axis(self) -> int:
        return self.axis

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
        placed = self.placed
        if builder.in_place:
            result, placed = extended(builder, parts[0], out, self.axis), frozenset([0])
        else:
            largest = max(parts, key=lambda part: part.size)
            result = builder.result(*out, result_order(largest.shape, [largest]))
        start = 0
        for number, part in enumerate(parts):
            if number not in placed:
                copy(builder, part, result.slice(self.axis, start, part.shape[self.axis]))
            start += part.shape[self.axis]
        return result


class Overwrite(NamedTuple):
    """The first input with a part replaced by the second: a write, in a pure graph.

    The part is what a chain of `views` shows. With a `scatter_axis`, it is only the places along
    that axis of the view which a third input gives, as for `Scatter`.
    """

    views: tuple[View, ...] = ()
    scatter_axis: int | None = None

    def infer(self, whole: Operand, part: Operand, *places: Operand) -> Spec:
        return Spec(whole.shape, whole.dtype)

    def lower(
        self, builder: KernelBuilder, out: Spec, whole: Tensor, part: Tensor, *places: Tensor
    ) -> Tensor:
        if not builder.in_place:
            whole = dense_copy(builder, whole, out.dtype, result_order(out.shape, [whole]))
        target, copied = whole, []
        for view in self.views:
            while (layout := viewed(target.layout, view)) is None:
                copied.append((target, target := dense_copy(builder, target)))
            target = target.view(layout)
        if self.scatter_axis is None:
            copy(builder, part, target)
        else:
            scatter(builder, part, places[0], self.scatter_axis, target)
        for original, changed in reversed(copied):
            copy(builder, changed, original)
        return whole
