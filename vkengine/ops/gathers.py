"""The gathers and scatters that models use, which can check their indices on the device.

Given `blame`, an index out of range raises an error with that name when it is read. Given None,
it reads zero and writes nothing.
"""

from math import prod
from typing import Literal, TypeAlias

from vkengine.array.array import Array
from vkengine.array.conversion import asarray
from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.indexed import Gather, resized
from vkengine.core import dtypes
from vkengine.core.errors import InputError
from vkengine.core.shapes import as_axis
from vkengine.ops.creation import full, ones
from vkengine.ops.elementwise import where
from vkengine.ops.indexing import (
    Reduction,
    arange,
    flat_index,
    gather_slices,
    positions_along,
    scatter_elements,
    spread,
)
from vkengine.ops.manipulation import concat, copy, expand_dims, reshape, unstack
from vkengine.ops.scans import cumsum

# How a scatter combines values with the element that is there. None overwrites it.
Combination: TypeAlias = Reduction | Literal["mean"] | None


def as_integers(indices: Array) -> Array:
    if indices.dtype.kind not in "iu":
        raise InputError(f"indices must be integers, not {indices.dtype}.")
    return indices


def gather_corner(x: Array, indices: Array, axis: int, blame: str | None) -> Array:
    """`take_along_axis`, but indices that are short along other axes cover only a corner."""
    return apply(Gather(axis, blame), x[_corner(x, indices, axis)], indices)


def scatter_corner(
    x: Array, indices: Array, values: Array, axis: int, combine: Combination, blame: str | None
) -> Array:
    """A copy of `x` with `values` in the places that `gather_corner` would read."""
    corner = _corner(x, indices, axis)
    part = _scatter(x[corner], indices, values, axis, combine, blame)
    if part.shape == x.shape:
        return part
    result = copy(x)
    result[corner] = part
    return result


def scatter_replacing(
    x: Array, indices: Array, values: Array, axis: int, combine: Combination, blame: str | None
) -> Array:
    """`scatter_corner`, except that values are combined only with each other."""
    if combine in (None, "maximum", "minimum"):  # Any one of the values will do as a start.
        seeded = scatter_corner(x, indices, values, axis, None, blame)
        return scatter_corner(seeded, indices, values, axis, combine, None)
    if combine != "mean":
        neutral = full((), combine == "multiply", x.dtype, device=x.device)
        seeded = scatter_corner(x, indices, neutral, axis, None, blame)
        return scatter_corner(seeded, indices, values, axis, combine, None)
    wide = dtypes.accumulator(x.dtype)
    totals = scatter_replacing(asarray(x, wide), indices, asarray(values, wide), axis, "add", blame)
    everywhere, once = (ones(shape, wide, device=x.device) for shape in (x.shape, ()))
    counts = scatter_replacing(everywhere, indices, once, axis, "add", None)
    return asarray(totals / counts if dtypes.is_float(wide) else totals // counts, x.dtype)


def fill_masked(x: Array, mask: Array, values: Array, blame: str | None) -> Array:
    """`x` with consecutive elements of a vector where the mask holds. Nothing waits for a count."""
    places = where(mask, reshape(cumsum(mask), mask.shape), 0)
    table = concat([ones(1, values.dtype, device=x.device), values])
    return where(mask, gather_slices(table, places, 0, blame), x)


def gather_nd(x: Array, indices: Array, batch_axes: int, blame: str | None) -> Array:
    """The slices at the coordinates along the last axis of `indices`, after shared batch axes."""
    table, places = _merged(x, indices, batch_axes, blame)
    rows = apply(Gather(1, blame), table, places)
    return reshape(rows, (*indices.shape[:-1], *x.shape[batch_axes + indices.shape[-1] :]))


def scatter_nd(
    x: Array, indices: Array, values: Array, combine: Combination, blame: str | None
) -> Array:
    """A copy of `x` with `values` in the places that `gather_nd` would read."""
    table, places = _merged(x, indices, 0, blame)
    rows = reshape(values, resized(table.shape, 1, places.size))
    return reshape(_scatter(table, places, rows, 1, combine, blame), x.shape)


def overwritten(
    cache: Array, update: Array, starts: Array | None, axis: int, wraps: bool, blame: str | None
) -> Array:
    """A copy of `cache` with `update` along an axis, from a start for each item of the batch."""
    axis = as_axis(axis, cache.ndim)
    if axis == 0 or update.shape[axis] > cache.shape[axis]:
        raise InputError(f"shape {update.shape} cannot update {cache.shape} along axis {axis}.")
    places = positions_along(update, axis)
    if starts is not None:
        places = places + spread(starts, 0, cache.ndim)
    if wraps:
        places = places % cache.shape[axis]
    return scatter_elements(cache, places, update, axis, blame=blame, distinct=True)


def reverse_prefixes(
    x: Array, lengths: Array, batch_axis: int, time_axis: int, blame: str | None
) -> Array:
    """Each sequence of a batch with its first `lengths` steps in reverse order."""
    times, ends = positions_along(x, time_axis), spread(lengths, batch_axis, x.ndim)
    return apply(Gather(time_axis, blame), x, where(times < ends, ends - 1 - times, times))


def one_hot(indices: Array, classes: int, axis: int) -> Array:
    """Booleans along a new axis, which are true at each index."""
    axis = as_axis(axis, indices.ndim + 1)
    numbers = spread(arange(classes, device=indices.device), axis, indices.ndim + 1)
    return expand_dims(asarray(indices, dtypes.INT64), axis) == numbers


def _scatter(
    x: Array, places: Array, values: Array, axis: int, combine: Combination, blame: str | None
) -> Array:
    if combine != "mean":
        return scatter_elements(x, places, values, axis, combine, blame=blame)
    wide = dtypes.accumulator(x.dtype)
    totals = _scatter(asarray(x, wide), places, asarray(values, wide), axis, "add", blame)
    everywhere, once = (ones(shape, wide, device=x.device) for shape in (x.shape, ()))
    counts = _scatter(everywhere, places, once, axis, "add", None)
    return asarray(totals / counts if dtypes.is_float(wide) else totals // counts, x.dtype)


def _corner(x: Array, indices: Array, axis: int) -> tuple[slice, ...]:
    pairs = list(zip(x.shape, indices.shape, strict=False))
    if indices.ndim != x.ndim or any(a != axis and n > size for a, (size, n) in enumerate(pairs)):
        raise InputError(f"indices of shape {indices.shape} do not fit data of shape {x.shape}.")
    return tuple(slice(None if a == axis or n == size else n) for a, (size, n) in enumerate(pairs))


def _merged(x: Array, indices: Array, batch_axes: int, blame: str | None) -> tuple[Array, Array]:
    """Data as (batch, indexed, rest), and tuples of coordinates as (batch, indices, 1)."""
    end = batch_axes + int(indices.shape[-1])
    if not 0 <= batch_axes < min(end, indices.ndim) or end > x.ndim:
        raise InputError(f"indices of shape {indices.shape} do not fit data of shape {x.shape}.")
    sizes = x.shape[batch_axes:end]
    places = flat_index(unstack(as_integers(indices), -1), sizes, blame)
    return (
        reshape(x, (prod(x.shape[:batch_axes]), prod(sizes), prod(x.shape[end:]))),
        reshape(places, (prod(places.shape[:batch_axes]), prod(places.shape[batch_axes:]), 1)),
    )
