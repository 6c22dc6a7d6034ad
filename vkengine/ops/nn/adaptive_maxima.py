"""The maxima of evenly spread windows, and where they lie."""

from collections.abc import Sequence
from math import prod

from vkengine.array.array import Array
from vkengine.core.dtypes import INT64
from vkengine.core.integers import ceil_div
from vkengine.ops import arange, argmax, minimum, moveaxis, reductions, take, take_along_axis


def adaptive_max(x: Array, counts: Sequence[int]) -> tuple[Array, Array]:
    """`counts` windows along each of the last axes. Places count within those axes, in C order."""
    sizes = x.shape[-len(counts) :]
    places = arange(prod(sizes), dtype=INT64, device=x.device).reshape(sizes)
    windows, places = _windows(x, counts), _windows(places, counts)
    places = places.reshape(*[1] * (windows.ndim - places.ndim), *places.shape)
    best = argmax(windows, -1, keepdims=True)
    return reductions.max(windows, -1), take_along_axis(places, best, -1)[..., 0]


def _windows(x: Array, counts: Sequence[int]) -> Array:
    """With a new last axis for the elements of each window. A short one repeats its last."""
    first = x.ndim - len(counts)
    for axis, count in enumerate(counts, first):
        size = x.shape[axis]
        if size % count == 0:
            x = x.reshape(*x.shape[:axis], count, size // count, *x.shape[axis + 1 :])
        else:
            number = arange(count, dtype=INT64, device=x.device)[:, None]
            along = arange(ceil_div(size, count) + 1, dtype=INT64, device=x.device)
            last = ((number + 1) * size - 1) // count
            x = take(x, minimum(number * size // count + along, last), axis)
        x = moveaxis(x, axis + 1, -1)
    return x.reshape(*x.shape[: -len(counts)], prod(x.shape[-len(counts) :]))
