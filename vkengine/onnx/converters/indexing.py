"""Gathers and scatters. An index out of range is an error that names the node."""

from math import prod, trunc
from typing import Literal

from vkengine.array.array import Array
from vkengine.array.conversion import asarray
from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.indexed import Gather, resized
from vkengine.compiler.trace import current
from vkengine.core import dtypes
from vkengine.core.dtypes import array_dtype
from vkengine.core.errors import InputError
from vkengine.core.shapes import as_axis
from vkengine.kernels.reduction.groups import accumulator
from vkengine.onnx.converters.registry import converts
from vkengine.onnx.tracing.values import HostTensor, OnnxTensor, to_array
from vkengine.ops import indexing
from vkengine.ops.creation import ones
from vkengine.ops.elementwise import where
from vkengine.ops.manipulation import copy, expand_dims, reshape, stack, unstack

_Reduction = Literal["none", "add", "mul", "max", "min", "mean"]
_REDUCTIONS: dict[str, indexing.Reduction] = {
    "add": "add",
    "mul": "multiply",
    "max": "maximum",
    "min": "minimum",
}


def node_name() -> str:
    """The name of the node that is being converted."""
    assert current.trace is not None
    return current.trace.origin.label


def _checked(indices: OnnxTensor, size: int) -> tuple[Array, str | None]:
    """Indices on the device, and the node to blame if only a run can tell that they fit."""
    if isinstance(indices, Array) or indices.is_symbolic:
        return _integers(to_array(indices)), node_name()
    indexing.check_indices(indices.data, size)
    return _integers(to_array(indices)), None


def _integers(indices: Array) -> Array:
    if indices.dtype.kind not in "iu":
        raise InputError(f"indices must be integers, not {indices.dtype}.")
    return indices


def _counting(length: int, axis: int, ndim: int) -> Array:
    return indexing.spread(indexing.arange(length), axis, ndim)


@converts("Gather")
def _(x: Array, indices: OnnxTensor, *, axis: int = 0) -> Array:
    axis = as_axis(axis, x.ndim)
    if isinstance(indices, HostTensor) and indices.ndim == 0:
        return x[(*[slice(None)] * axis, *indices.numbers())]
    places, blame = _checked(indices, x.shape[axis])
    return indexing.gather_slices(x, places, axis, blame)


@converts("GatherElements", since=11)
def _(x: Array, indices: OnnxTensor, *, axis: int = 0) -> Array:
    axis = as_axis(axis, x.ndim)
    places, blame = _checked(indices, x.shape[axis])
    return apply(Gather(axis, blame), x[_region(x, places, axis)], places)


@converts("Scatter", since=9)
@converts("ScatterElements", since=11)
def _(
    x: Array, indices: OnnxTensor, updates: Array, *, axis: int = 0, reduction: _Reduction = "none"
) -> Array:
    axis = as_axis(axis, x.ndim)
    places, blame = _checked(indices, x.shape[axis])
    region = _region(x, places, axis)
    part = _scatter(x[region], places, updates, axis, reduction, blame)
    if part.shape == x.shape:
        return part
    result = copy(x)
    result[region] = part
    return result


def _scatter(
    x: Array, places: Array, updates: Array, axis: int, reduction: _Reduction, blame: str | None
) -> Array:
    if reduction != "mean":
        reduce = _REDUCTIONS.get(reduction)
        return indexing.scatter_elements(x, places, updates, axis, reduce, blame=blame)
    wide = accumulator(x.dtype)
    totals = _scatter(asarray(x, wide), places, asarray(updates, wide), axis, "add", blame)
    counts = _scatter(ones(x.shape, wide), places, ones((), wide), axis, "add", None)
    return asarray(totals / counts if wide.kind == "f" else totals // counts, x.dtype)


def _region(x: Array, indices: Array, axis: int) -> tuple[slice, ...]:
    """The corner of `x` that the indices cover: along other axes, they may be shorter."""
    pairs = list(zip(x.shape, indices.shape, strict=False))
    if indices.ndim != x.ndim or any(a != axis and n > size for a, (size, n) in enumerate(pairs)):
        raise InputError(f"indices of shape {indices.shape} do not fit data of shape {x.shape}.")
    return tuple(slice(None if a == axis or n == size else n) for a, (size, n) in enumerate(pairs))


@converts("GatherND", since=11)
def _(x: Array, indices: Array, *, batch_dims: int = 0) -> Array:
    table, places = _merged(x, indices, batch_dims)
    rows = apply(Gather(1, node_name()), table, places)
    return reshape(rows, (*indices.shape[:-1], *x.shape[batch_dims + indices.shape[-1] :]))


@converts("ScatterND", since=11)
def _(x: Array, indices: Array, updates: Array, *, reduction: _Reduction = "none") -> Array:
    table, places = _merged(x, indices, 0)
    values = reshape(updates, resized(table.shape, 1, places.size))
    return reshape(_scatter(table, places, values, 1, reduction, node_name()), x.shape)


def _merged(x: Array, indices: Array, batch_axes: int) -> tuple[Array, Array]:
    """Data as (batch, indexed, rest), and tuples of coordinates as (batch, indices, 1)."""
    end = batch_axes + int(indices.shape[-1])
    if not 0 <= batch_axes < min(end, indices.ndim) or end > x.ndim:
        raise InputError(f"indices of shape {indices.shape} do not fit data of shape {x.shape}.")
    sizes = x.shape[batch_axes:end]
    places = indexing.flat_index(unstack(_integers(indices), -1), sizes, node_name())
    return (
        reshape(x, (prod(x.shape[:batch_axes]), prod(sizes), prod(x.shape[end:]))),
        reshape(places, (prod(places.shape[:batch_axes]), prod(places.shape[batch_axes:]), 1)),
    )


@converts("TensorScatter", since=24)
def _(
    cache: Array,
    update: Array,
    starts: Array | None = None,
    *,
    axis: int = -2,
    mode: Literal["linear", "circular"] = "linear",
) -> Array:
    axis = as_axis(axis, cache.ndim)
    if axis == 0 or update.shape[axis] > cache.shape[axis]:
        raise InputError(f"shape {update.shape} cannot update {cache.shape} along axis {axis}.")
    places = _counting(update.shape[axis], axis, cache.ndim)
    if starts is not None:
        places = places + indexing.spread(starts, 0, cache.ndim)
    if mode == "circular":
        places = places % cache.shape[axis]
    return indexing.scatter_elements(cache, places, update, axis, blame=node_name(), distinct=True)


@converts("ReverseSequence", since=10)
def _(
    x: Array, lengths: Array, *, batch_axis: Literal[0, 1] = 1, time_axis: Literal[0, 1] = 0
) -> Array:
    times = _counting(x.shape[time_axis], time_axis, x.ndim)
    ends = indexing.spread(lengths, batch_axis, x.ndim)
    return apply(Gather(time_axis, node_name()), x, where(times < ends, ends - 1 - times, times))


@converts("Compress", since=9)
def _(x: Array, condition: Array, *, axis: int | None = None) -> Array:
    if axis is None:
        x, axis = reshape(x, x.size), 0
    places = indexing.flatnonzero(condition)
    return indexing.gather_slices(x, places, as_axis(axis, x.ndim), node_name())


@converts("NonZero", since=9)
def _(x: Array) -> Array:
    if x.ndim == 0:  # One row, as onnxruntime has it.
        x = reshape(x, 1)
    return stack(indexing.nonzero(x))


@converts("OneHot", since=9)
def _one_hot(indices: Array, depth: float, values: Array, *, axis: int = -1) -> Array:
    axis = as_axis(axis, indices.ndim + 1)
    classes = _counting(trunc(depth), axis, indices.ndim + 1)
    is_hot = expand_dims(asarray(indices, dtypes.INT64), axis) == classes
    return where(is_hot, values[1], values[0])


@converts("OneHot", since=11)
def _(indices: Array, depth: float, values: Array, *, axis: int = -1) -> Array:
    indices = asarray(indices, dtypes.INT64)
    return _one_hot(where(indices < 0, indices + trunc(depth), indices), depth, values, axis=axis)


@converts("Range", since=11)
def _(start: HostTensor, limit: float, delta: float, *, stash_type: Literal[1] = 1) -> Array:
    (first,) = start.numbers()
    return indexing.arange(first, limit, delta, array_dtype(start.dtype))
