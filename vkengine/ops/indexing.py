"""Functions that make indices, and that read or write elements at them.

Indices on the host are checked at once. Checking those on the device would take a wait, so there
one that is out of range reads zero and writes nothing.
"""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from vkengine.array.array import Array, ArrayLike
from vkengine.array.conversion import asarray, host_array
from vkengine.array.dispatch import apply, on_host, write_at
from vkengine.compiler.primitives.indexed import Gather, Resolve, Scatter, resized
from vkengine.compiler.primitives.reduce import RunTotals, Scan
from vkengine.compiler.primitives.sequences import Iota
from vkengine.compiler.primitives.sorting import Sort
from vkengine.core import dtypes, symbolic
from vkengine.core.errors import InputError, InputIndexError, InputTypeError
from vkengine.core.shapes import as_axis, broadcast_shapes
from vkengine.ops import elementwise
from vkengine.ops.creation import empty, full
from vkengine.ops.manipulation import broadcast_to, concat, reshape, slice_axis, swapaxes
from vkengine.runtime.engine import Device

__all__ = ["arange", "flatnonzero", "nonzero", "scatter", "take", "take_along_axis"]

Reduction = Literal["add", "multiply", "maximum", "minimum"]
# What each reduction amounts to on booleans.
_LOGICAL = {"add": "maximum", "multiply": "minimum", "maximum": "maximum", "minimum": "minimum"}


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    dtype: DTypeLike | None = None,
    *,
    device: Device | None = None,
) -> Array:
    """Evenly spaced numbers from `start` up to, but without, `stop`; with one bound, from 0.

    Integers give int64, and a float among the three gives float32.

    >>> vke.arange(2, 10, 3).tolist()
    [2, 5, 8]
    """
    bounds = (0, start, step) if stop is None else (start, stop, step)
    if not all(map(symbolic.is_number, bounds)):
        raise InputTypeError(f"arange takes Python numbers, not {bounds}.")
    start, stop, step = (n.item() if isinstance(n, np.generic) else n for n in bounds)
    values = symbolic.hints((start, stop, step))
    if values[2] == 0 or not all(map(math.isfinite, values)):
        raise InputError(f"arange needs finite bounds and a step other than 0, not {bounds}.")
    natural = dtypes.promote([], [0, *values])
    wanted = natural if dtype is None else dtypes.as_dtype(dtype)
    counting = wanted if wanted.kind in "iu" and values[::2] == (0, 1) else dtypes.INT64
    result = apply(Iota(symbolic.apply(_range_length, start, stop, step), counting), device=device)
    if dtypes.is_float(natural):
        result = asarray(result, dtypes.promote([natural, wanted]))
    if type(step) is not int or step != 1:
        result = result * step
    if type(start) is not int or start != 0:
        result = result + start
    return asarray(result, wanted)


def _range_length(start: float, stop: float, step: float) -> int:
    whole = all(isinstance(number, int) for number in (start, stop, step))
    return max(0, int(-((start - stop) // step)) if whole else math.ceil((stop - start) / step))


def take(x: ArrayLike, indices: ArrayLike, /, axis: int | None = None) -> Array:
    """The slices of `x` at `indices` along an axis, or the elements of the flattened `x`.

    The axes of `indices` replace that axis, and negative indices count from the end. One out of
    range is an `IndexError` if it is on the host; in an Array, it reads zero.

    >>> vke.take([[1, 2], [3, 4]], [1, 1, 0], axis=0).tolist()
    [[3, 4], [3, 4], [1, 2]]
    """
    x = _beside(x, indices)
    if axis is None:
        x, axis = reshape(x, x.size), 0
    axis = as_axis(axis, x.ndim)
    return gather_slices(x, as_indices(indices, x.shape[axis], x.device), axis)


def take_along_axis(x: ArrayLike, indices: ArrayLike, /, axis: int = -1) -> Array:
    """For each line of `x` along an axis, its elements at the same line of `indices`.

    `indices` has as many axes as `x`, and the others broadcast. Indices are checked as by `take`.

    >>> vke.take_along_axis([[1, 2], [3, 4]], [[1], [0]], axis=1).tolist()
    [[2], [3]]
    """
    x = _beside(x, indices)
    axis = as_axis(axis, x.ndim)
    return apply(Gather(axis), x, _line_indices("take_along_axis", x, indices, axis))


def scatter(
    x: ArrayLike,
    indices: ArrayLike,
    values: ArrayLike,
    /,
    axis: int = -1,
    *,
    reduce: Reduction | None = None,
) -> Array:
    """A copy of `x` with `values` in the places that `take_along_axis` would read.

    Where indices repeat, the last value wins. With `reduce`, all of them are instead combined with
    the element of `x`, in an order that is the same on every run.

    `reduce` is "add", "multiply", "maximum" or "minimum". An index that is out of range is an
    `IndexError` if it is on the host; in an Array, it writes nothing.

    >>> vke.scatter([0, 0, 0], [2, 0, 2], 1, reduce="add").tolist()
    [1, 0, 2]
    """
    x = _beside(x, indices)
    axis = as_axis(axis, x.ndim)
    if reduce not in (None, *_LOGICAL):
        raise InputError(f"scatter: reduce must be one of {list(_LOGICAL)}, not {reduce!r}.")
    places = _line_indices("scatter", x, indices, axis)
    row = resized(x.shape, axis, 1)
    if broadcast_shapes([row, resized(places.shape, axis, 1)], "scatter") != row:
        raise InputError(f"scatter: indices of shape {places.shape} exceed shape {x.shape}.")
    return scatter_elements(x, places, asarray(values, x.dtype, device=x.device), axis, reduce)


def flatnonzero(x: ArrayLike, /) -> Array:
    """The positions in the flattened `x` of the elements that are not zero. Waits for the GPU.

    >>> vke.flatnonzero([[0, 7], [8, 0]]).tolist()
    [1, 2]
    """
    x = asarray(x, dtypes.BOOL)
    mask = reshape(x, x.size)
    counts = apply(Scan("add", 0, dtypes.INT32), mask)
    (count,) = on_host(_last_or_zero, slice_axis(counts, 0, -1))
    places = elementwise.where(mask, counts - 1, -1)
    result = empty(count, dtypes.INT64, device=x.device)
    return apply(Scatter(0), result, places, arange(x.size, device=x.device))


def _last_or_zero(x: Array) -> list[int]:
    return [int(x.numpy().sum())]


def nonzero(x: ArrayLike, /) -> tuple[Array, ...]:
    """The coordinates of the elements that are not zero, one array per axis. Waits for the GPU.

    >>> rows, columns = vke.nonzero([[0, 7], [8, 0]])
    >>> rows.tolist(), columns.tolist()
    ([0, 1], [1, 0])
    """
    x = asarray(x)
    if x.ndim == 0:
        raise InputError("nonzero needs an array with at least one axis.")
    rest, coordinates = flatnonzero(x), []
    for size in x.shape[:0:-1]:
        coordinates.append(rest % size)
        rest = rest // size
    return (rest, *coordinates[::-1])


def as_indices(indices: ArrayLike, size: int, device: Device) -> Array:
    """Integers as an Array. Those that come from the host must fit an axis of this size."""
    if not isinstance(indices, Array) and not is_symbolic(indices):
        indices = host_array(indices, None if np.size(indices) else dtypes.INT64)
        check_indices(indices, size)
    array = asarray(indices, device=device)
    if array.dtype.kind not in "iu":
        raise InputTypeError(f"indices must be integers, not {array.dtype}.")
    return array


def is_symbolic(numbers: Any) -> bool:
    if isinstance(numbers, list | tuple):
        return any(map(is_symbolic, numbers))
    return isinstance(numbers, symbolic.Symbolic)


def check_indices(indices: NDArray[Any], size: int) -> None:
    if indices.size and indices.dtype.kind in "iu":
        check_index(indices.min().item(), size)
        check_index(indices.max().item(), size)


def check_index(index: int, size: int) -> None:
    if not -size <= index < size:
        raise InputIndexError(f"index {index} is out of range for an axis of size {size}.")


def flat_index(indices: Sequence[Array], sizes: Sequence[int], blame: str | None = None) -> Array:
    """One index into several axes as if they were merged. It is out of range if any part is."""
    if len(indices) == 1:
        return indices[0]
    flat, *rest = [
        apply(Resolve(size, dtypes.INT64, blame), index)
        for index, size in zip(indices, sizes, strict=True)
    ]
    for index, size in zip(rest, sizes[1:], strict=True):
        flat = flat * size + index
    return flat


def gather_slices(x: Array, indices: Array, axis: int, blame: str | None = None) -> Array:
    """`take` without checks on the host. See `Gather` for `blame`."""
    rows = apply(Gather(axis, blame), x, spread(indices, axis, x.ndim))
    return reshape(rows, resized(x.shape, axis, *indices.shape))


def spread(indices: Array, axis: int, ndim: int) -> Array:
    """The flattened indices along one of `ndim` axes, so that they broadcast along the others."""
    return reshape(indices, resized((1,) * ndim, axis, indices.size))


def positions_along(x: Array, axis: int) -> Array:
    """Each element's index along an axis, in a shape that broadcasts with `x`."""
    return spread(arange(x.shape[axis], device=x.device), axis, x.ndim)


def scatter_elements(
    x: Array,
    indices: Array,
    values: Array,
    axis: int,
    reduce: Reduction | None = None,
    *,
    blame: str | None = None,
    distinct: bool = False,
    in_place: bool = False,
) -> Array:
    """`scatter` without checks on the host. It is quicker if indices are known to be `distinct`.

    Sorting brings repeated indices together. That needs no atomics, which exist only for some
    dtypes and would add floats in an order that varies.
    """
    count = indices.shape[axis]
    values = broadcast_to(values, resized(x.shape, axis, count))
    places = apply(Resolve(x.shape[axis], dtypes.INT32, blame), indices)
    may_repeat = not distinct and not (type(count) is int and count <= 1)
    if may_repeat:
        order = swapaxes(apply(Sort(count, False), swapaxes(places, axis, -1)), axis, -1)
        places, values = apply(Gather(axis), places, order), apply(Gather(axis), values, order)
    if reduce is not None:
        op = _LOGICAL[reduce] if x.dtype == dtypes.BOOL else reduce
        totals = apply(RunTotals(op, axis), values, places) if may_repeat else values
        values = getattr(elementwise, op)(apply(Gather(axis), x, places), totals)
    if may_repeat:
        places = _last_of_each_run(places, axis)
    if in_place:
        write_at(x, axis, places, values)
        return x
    return apply(Scatter(axis), x, places, values)


def _last_of_each_run(places: Array, axis: int) -> Array:
    """Sorted places, with -1 for each that the next one repeats."""
    end = full(resized(places.shape, axis, 1), -1, places.dtype, device=places.device)
    following = slice_axis(concat([places, end], axis), axis, 1)
    return elementwise.where(places == following, -1, places)


def _beside(x: ArrayLike, other: ArrayLike) -> Array:
    if isinstance(x, Array):
        return x
    return asarray(x, device=other.device if isinstance(other, Array) else None)


def _line_indices(operation: str, x: Array, indices: ArrayLike, axis: int) -> Array:
    array = as_indices(indices, x.shape[axis], x.device)
    if array.ndim != x.ndim:
        raise InputError(
            f"{operation}: indices of shape {array.shape} need as many axes as shape {x.shape}."
        )
    return array
