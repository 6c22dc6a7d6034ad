"""Operators that rank or compare elements."""

from math import prod

from vkengine.array.array import Array
from vkengine.array.conversion import asarray
from vkengine.onnx.converters.registry import converts
from vkengine.ops import reductions, sorting
from vkengine.ops.creation import ones
from vkengine.ops.elementwise import where
from vkengine.ops.indexing import arange, take, take_along_axis
from vkengine.ops.manipulation import moveaxis, reshape, unstack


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
    slices = moveaxis(x, axis, 0)
    rows = reshape(slices, (slices.shape[0], prod(slices.shape[1:])))
    order = arange(rows.shape[0])
    for column in unstack(rows, 1)[::-1]:  # Stable sorts, of which the last decides most.
        order = take(order, sorting.argsort(take(column, order)))
    ascending = take(rows, order, 0)
    first, inverse, counts = sorting.groups(
        order, reductions.any(ascending[1:] != ascending[:-1], 1)
    )
    if not sorted:
        by_first = sorting.argsort(first)
        first, counts = take(first, by_first), take(counts, by_first)
        inverse = take(sorting.argsort(by_first), inverse)
    return take(x, first, axis), first, inverse, counts


@converts("Det", since=11)
def _(x: Array) -> Array:
    """Gaussian elimination with partial pivoting. Each step leaves a smaller matrix."""
    matrix = reductions.at_least_float32(x)
    determinant = ones((*x.shape[:-2], 1, 1), matrix.dtype)
    for size in range(x.shape[-1], 0, -1):
        best = reductions.argmax(abs(matrix[..., :1]), -2, keepdims=True)
        pivot_row = take_along_axis(matrix, best, -2)
        pivot = pivot_row[..., :1]
        determinant = determinant * where(best == 0, pivot, -pivot)
        others = where(arange(1, size)[:, None] == best, matrix[..., :1, :], matrix[..., 1:, :])
        factors = others[..., :1] / where(pivot == 0, 1, pivot)
        matrix = others[..., 1:] - factors * pivot_row[..., 1:]
    return asarray(determinant[..., 0, 0], x.dtype)
