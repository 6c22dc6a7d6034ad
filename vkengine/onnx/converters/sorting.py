"""Operators that rank or compare elements."""

from vkengine.array.array import Array
from vkengine.onnx.converters.registry import converts
from vkengine.ops import sorting
from vkengine.ops.manipulation import reshape


@converts("TopK", since=10)
def _(
    x: Array, k: int, *, axis: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Array, Array]:
    return sorting.top_k(x, k, axis, largest=largest)  # Sorted is as good as any other order.


@converts("TopK")
def _(x: Array, *, k: int, axis: int = -1) -> tuple[Array, Array]:
    return sorting.top_k(x, k, axis)


@converts("Unique", since=11)
def _(x: Array, *, axis: int | None = None, sorted: bool = True) -> tuple[Array, ...]:
    if axis is None:
        x, axis = reshape(x, x.size), 0
    return tuple(sorting.unique_slices(x, axis, ascending=sorted))
