"""Sorting, searching, and sets. Sorts are stable, and NaN counts as the largest value."""

from collections.abc import Sequence
from math import prod
from typing import Literal, NamedTuple

from vkengine.array.array import Array, ArrayLike
from vkengine.array.conversion import as_arrays, asarray
from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.sorting import Search, Sort
from vkengine.core import dtypes, symbolic
from vkengine.core.errors import InputError
from vkengine.core.shapes import as_axis, as_shape
from vkengine.ops import reductions
from vkengine.ops.creation import ones, zeros
from vkengine.ops.elementwise import isnan, minimum, where
from vkengine.ops.formulas import common_dtype, fits, operands
from vkengine.ops.indexing import arange, flatnonzero, scatter_elements, take, take_along_axis
from vkengine.ops.manipulation import concat, moveaxis, reshape, swapaxes, unstack
from vkengine.ops.scans import cumulative_sum, diff

__all__ = [
    "argsort", "isin", "searchsorted", "sort", "top_k", "unique_all", "unique_counts",
    "unique_inverse", "unique_values",
]  # fmt: skip


class TopK(NamedTuple):
    values: Array
    indices: Array


class UniqueAll(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCounts(NamedTuple):
    values: Array
    counts: Array


class UniqueInverse(NamedTuple):
    values: Array
    inverse_indices: Array


def argsort(
    x: ArrayLike, /, axis: int | None = -1, *, descending: bool = False, stable: bool = True
) -> Array:
    """The indices that sort `x` along an axis, or flattened. Equal elements keep their order.

    They are int64. NaN counts as the largest value. The sort is stable whatever `stable` says.

    >>> vke.argsort([30, 10, 20]).tolist()
    [1, 2, 0]
    """
    x, axis = _along(x, axis)
    return _ranked(x, axis, x.shape[axis], descending)


def sort(
    x: ArrayLike, /, axis: int | None = -1, *, descending: bool = False, stable: bool = True
) -> Array:
    """A copy of `x` sorted along an axis, or flattened and sorted if that is None.

    NaN counts as the largest value. The sort is stable whatever `stable` says.

    >>> vke.sort([30, 10, 20], descending=True).tolist()
    [30, 20, 10]
    """
    x, axis = _along(x, axis)
    return take_along_axis(x, argsort(x, axis, descending=descending), axis)


def top_k(x: ArrayLike, k: int, /, axis: int | None = -1, *, largest: bool = True) -> TopK:
    """The `k` largest (or smallest) elements along an axis, best first, and their indices.

    Of equal elements, the one with the lower index comes first. NaN counts as the largest value.

    >>> values, indices = vke.top_k([30, 10, 20], 2)
    >>> values.tolist(), indices.tolist()
    ([30, 20], [0, 2])
    """
    (x, axis), (k,) = _along(x, axis), as_shape([k])
    if not 0 <= k <= x.shape[axis]:
        raise InputError(f"top_k: cannot take {k} elements from an axis of size {x.shape[axis]}.")
    indices = _ranked(x, axis, k, largest)
    return TopK(take_along_axis(x, indices, axis), indices)


def _along(x: ArrayLike, axis: int | None) -> tuple[Array, int]:
    x = asarray(x)
    return (reshape(x, x.size), 0) if axis is None else (x, as_axis(axis, x.ndim))


def _ranked(x: Array, axis: int, kept: int, descending: bool) -> Array:
    return swapaxes(apply(Sort(kept, bool(descending)), swapaxes(x, axis, -1)), axis, -1)


def searchsorted(
    x1: ArrayLike,
    x2: ArrayLike,
    /,
    side: Literal["left", "right"] = "left",
    sorter: ArrayLike | None = None,
) -> Array:
    """Where each of `x2` would go in the ascending vector `x1`, or in `x1[sorter]`.

    A value goes before those that equal it, or with `side="right"` after them.

    >>> vke.searchsorted([10, 20, 30], [20, 25]).tolist()
    [1, 2]
    """
    ascending, x = _comparable(x1, x2)
    if ascending.ndim != 1:
        raise InputError(f"searchsorted searches a vector, not shape {ascending.shape}.")
    if side not in ("left", "right"):
        raise InputError(f"searchsorted: side must be 'left' or 'right', not {side!r}.")
    if sorter is not None:
        ascending = take(ascending, sorter)
    return apply(Search(side == "right"), ascending, x)


def search_lines(lines: Array, values: ArrayLike, right: bool) -> Array:
    """`searchsorted` along the last axis, where each ascending line has a line of values."""
    lines, x = _comparable(lines, values)
    if lines.shape[:-1] != x.shape[:-1]:
        raise InputError(f"lines of shape {lines.shape} do not suit values of shape {x.shape}.")
    length, before = lines.shape[-1], zeros(x.shape, dtypes.INT64, device=x.device)
    for bit in reversed(range(length.bit_length())):
        tried = minimum(before + 2**bit, length)
        found = take_along_axis(lines, tried - 1, -1)
        counts = (found <= x) | isnan(x) if right else ~((found >= x) | isnan(found))
        before = where(counts, tried, before)
    return before


def isin(x1: ArrayLike, x2: ArrayLike, /, *, invert: bool = False) -> Array:
    """Whether each element of `x1` equals some element of `x2`, or with `invert` none.

    >>> vke.isin([1, 2, 3], [3, 1]).tolist()
    [True, False, True]
    """
    x, members = _comparable(x1, x2)
    members = sort(members, None)
    places = searchsorted(members, x)
    found = (places < members.size) & (take(members, places) == x)
    return ~found if invert else found


def _comparable(*objects: ArrayLike) -> list[Array]:
    values = operands(*objects)
    dtype = common_dtype(values)
    if not all(isinstance(value, Array) or fits(value, dtype) for value in values):
        dtype = dtypes.INT64
    arrays = as_arrays(*values)
    return [
        asarray(value, dtype, device=array.device)
        for value, array in zip(values, arrays, strict=True)
    ]


def unique_all(x: ArrayLike, /) -> UniqueAll:
    """The distinct values in order, where each first occurs, how to rebuild `x`, and their counts.

    Each NaN is distinct, and complex numbers are ordered by their real parts first. Like all
    `unique` functions, this waits for the GPU.

    >>> found = vke.unique_all([30, 10, 30])
    >>> found.values.tolist(), found.indices.tolist()
    ([10, 30], [1, 0])
    >>> found.inverse_indices.tolist(), found.counts.tolist()
    ([1, 0, 1], [1, 2])
    """
    x = asarray(x)
    flat = reshape(x, x.size)
    order = _lexical_order([flat.real, flat.imag]) if x.dtype.kind == "c" else argsort(flat)
    ascending = take(flat, order)
    first, inverse, counts = _groups(order, ascending[1:] != ascending[:-1])
    return UniqueAll(take(flat, first), first, reshape(inverse, x.shape), counts)


def unique_counts(x: ArrayLike, /) -> UniqueCounts:
    """The distinct values in order, and how often each occurs.

    Each NaN is distinct. This waits for the GPU.

    >>> values, counts = vke.unique_counts([30, 10, 30])
    >>> values.tolist(), counts.tolist()
    ([10, 30], [1, 2])
    """
    x = asarray(x)
    if x.dtype.kind == "c":
        values, _, _, counts = unique_all(x)
        return UniqueCounts(values, counts)
    ascending = sort(x, None)
    starts = flatnonzero(_starts_group(ascending[1:] != ascending[:-1], ascending.size))
    return UniqueCounts(take(ascending, starts), diff(starts, append=ascending.size))


def unique_inverse(x: ArrayLike, /) -> UniqueInverse:
    """The distinct values in order, and the indices into them that rebuild `x`.

    Each NaN is distinct. This waits for the GPU.

    >>> values, inverse = vke.unique_inverse([30, 10, 30])
    >>> values.tolist(), inverse.tolist()
    ([10, 30], [1, 0, 1])
    """
    values, _, inverse, _ = unique_all(x)
    return UniqueInverse(values, inverse)


def unique_values(x: ArrayLike, /) -> Array:
    """The distinct values in order, as a vector. Each NaN is distinct. This waits for the GPU.

    >>> vke.unique_values([30, 10, 30]).tolist()
    [10, 30]
    """
    return unique_counts(x).values


def unique_slices(x: Array, axis: int, ascending: bool = True) -> UniqueAll:
    """`unique_all` of whole slices, in lexical order or else in that of their first occurrence."""
    slices = moveaxis(x, axis, 0)
    rows = reshape(slices, (slices.shape[0], prod(slices.shape[1:])))
    columns = unstack(rows, 1)
    order = _lexical_order(columns) if columns else arange(rows.shape[0], device=x.device)
    in_order = take(rows, order, 0)
    first, inverse, counts = _groups(order, reductions.any(in_order[1:] != in_order[:-1], 1))
    if not ascending:
        by_first = argsort(first)
        first, counts = take(first, by_first), take(counts, by_first)
        inverse = take(argsort(by_first), inverse)
    return UniqueAll(take(x, first, axis), first, inverse, counts)


def _lexical_order(keys: Sequence[Array]) -> Array:
    order = argsort(keys[-1])
    for key in keys[-2::-1]:  # Stable sorts, of which the last decides most.
        order = take(order, argsort(take(key, order)))
    return order


def _groups(order: Array, differs: Array) -> tuple[Array, Array, Array]:
    """The first of each group of equal items, the group of each item, and the groups' sizes.

    `order` sorts the items stably, and `differs` compares each in that order with the next.
    """
    is_start = _starts_group(differs, order.size)
    starts = flatnonzero(is_start)
    blank = zeros(order.shape, dtypes.INT64, device=order.device)
    inverse = scatter_elements(blank, order, cumulative_sum(is_start) - 1, 0, distinct=True)
    return take(order, starts), inverse, diff(starts, append=order.size)


def _starts_group(differs: Array, count: int) -> Array:
    first = ones(symbolic.apply(min, count, 1), dtypes.BOOL, device=differs.device)
    return concat([first, differs])
