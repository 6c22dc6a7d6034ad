"""`x[key]`, `x[key] = value`, and the functions that take elements by index."""

import math
from typing import Any

from numpy.typing import DTypeLike

from vkengine.core import dtypes, symbolic
from vkengine.core.errors import InputError, InputIndexError, InputTypeError
from vkengine.core.shapes import as_axis
from vkengine.frontend.array import Array, ArrayLike
from vkengine.frontend.creation import as_arrays, asarray
from vkengine.frontend.dispatch import apply, view, write
from vkengine.frontend.manipulation import broadcast_to, reshape, slice_axis
from vkengine.graph.primitives.indexed import Gather, Iota, resized
from vkengine.graph.primitives.views import Reshape, Slice
from vkengine.runtime.device import Device

__all__ = ["arange", "take", "take_along_axis"]


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    dtype: DTypeLike | None = None,
    *,
    device: Device | None = None,
) -> Array:
    """Evenly spaced numbers from `start` up to, but without, `stop`; with one bound, from 0."""
    bounds = (0, start, step) if stop is None else (start, stop, step)
    if not all(map(symbolic.is_number, bounds)):
        raise InputTypeError(f"arange takes Python numbers, not {bounds}.")
    start, stop, step = (symbolic.apply(_unchanged, bound) for bound in bounds)
    values = symbolic.hints((start, stop, step))
    if values[2] == 0 or not all(map(math.isfinite, values)):
        raise InputError(f"arange needs finite bounds and a step other than 0, not {bounds}.")
    natural = dtypes.promote([], [0, *values])
    wanted = natural if dtype is None else dtypes.as_dtype(dtype)
    length = symbolic.apply(_range_length, start, stop, step)
    result = apply(Iota(length, dtypes.INT64), device=device)
    if natural.kind == "f":
        result = asarray(result, dtypes.promote([natural, wanted]))
    if type(step) is not int or step != 1:
        result = result * step
    if type(start) is not int or start != 0:
        result = result + start
    return asarray(result, wanted)


def _unchanged(number: float) -> float:
    return number


def _range_length(start: float, stop: float, step: float) -> int:
    whole = all(isinstance(number, int) for number in (start, stop, step))
    return max(0, int(-((start - stop) // step)) if whole else math.ceil((stop - start) / step))


def take(x: ArrayLike, indices: ArrayLike, /, axis: int | None = None) -> Array:
    """The slices of `x` at `indices` along an axis, or the elements of the flattened `x`."""
    x, indices = as_arrays(x, indices)
    if axis is None:
        x, axis = reshape(x, x.size), 0
    axis = as_axis(axis, x.ndim)
    rows = take_along_axis(x, reshape(indices, resized((1,) * x.ndim, axis, indices.size)), axis)
    return reshape(rows, resized(x.shape, axis, *indices.shape))


def take_along_axis(x: ArrayLike, indices: ArrayLike, /, axis: int = -1) -> Array:
    """For each line of `x` along an axis, its elements at the same line of `indices`."""
    x, indices = as_arrays(x, indices)
    return apply(Gather(as_axis(axis, x.ndim)), x, indices)


def getitem(x: Array, key: Any) -> Array:
    items = list(key) if isinstance(key, tuple) else [key]
    used = sum(item is not None and item is not ... for item in items)
    if used > x.ndim:
        raise InputIndexError(f"{used} indices are too many for an array of shape {x.shape}.")
    at = next((i for i, item in enumerate(items) if item is ...), len(items))
    items[at : at + 1] = [slice(None)] * (x.ndim - used)
    shape, axis = [], 0
    for item in items:
        if item is None:
            shape.append(1)
            continue
        size = x.shape[axis]
        if isinstance(item, slice):
            if not (item.start is item.stop is item.step is None):
                x = slice_axis(x, axis, item.start, item.stop, item.step or 1)
            shape.append(x.shape[axis])
        else:
            if not -size <= item < size:
                raise InputIndexError(f"index {item} is out of range for an axis of size {size}.")
            x = view(Slice(axis, item + size if item < 0 else item, 1), x)
        axis += 1
    return view(Reshape(tuple(shape)), x)


def setitem(x: Array, key: Any, value: ArrayLike) -> None:
    target = getitem(x, key)
    write(target, broadcast_to(asarray(value, x.dtype, device=x.device), target.shape))
