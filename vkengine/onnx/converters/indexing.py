"""Gathers and scatters. An index out of range is an error that names the node."""

from math import trunc
from typing import Literal

from vkengine.array.array import Array
from vkengine.array.conversion import asarray
from vkengine.array.tracing import current_label
from vkengine.core import dtypes
from vkengine.core.dtypes import array_dtype
from vkengine.core.shapes import as_axis
from vkengine.onnx.converters.registry import converts
from vkengine.onnx.tracing.values import HostTensor, OnnxTensor, to_array
from vkengine.ops import gathers, indexing
from vkengine.ops.elementwise import where
from vkengine.ops.manipulation import reshape, stack

_ReductionName = Literal["none", "add", "mul", "max", "min", "mean"]
_REDUCTIONS: dict[_ReductionName, gathers.Combination] = {
    "none": None,
    "add": "add",
    "mul": "multiply",
    "max": "maximum",
    "min": "minimum",
    "mean": "mean",
}


def _checked(indices: OnnxTensor, size: int) -> tuple[Array, str | None]:
    """Indices on the device, and the node to blame if only a run can tell that they fit."""
    if isinstance(indices, Array) or indices.is_symbolic:
        return gathers.as_integers(to_array(indices)), current_label()
    indexing.check_indices(indices.data, size)
    return gathers.as_integers(to_array(indices)), None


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
    return gathers.gather_corner(x, places, axis, blame)


@converts("Scatter", since=9)
@converts("ScatterElements", since=11)
def _(
    x: Array,
    indices: OnnxTensor,
    updates: Array,
    *,
    axis: int = 0,
    reduction: _ReductionName = "none",
) -> Array:
    axis = as_axis(axis, x.ndim)
    places, blame = _checked(indices, x.shape[axis])
    return gathers.scatter_corner(x, places, updates, axis, _REDUCTIONS[reduction], blame)


@converts("GatherND", since=11)
def _(x: Array, indices: Array, *, batch_dims: int = 0) -> Array:
    return gathers.gather_nd(x, indices, batch_dims, current_label())


@converts("ScatterND", since=11)
def _(x: Array, indices: Array, updates: Array, *, reduction: _ReductionName = "none") -> Array:
    return gathers.scatter_nd(x, indices, updates, _REDUCTIONS[reduction], current_label())


@converts("TensorScatter", since=24)
def _(
    cache: Array,
    update: Array,
    starts: Array | None = None,
    *,
    axis: int = -2,
    mode: Literal["linear", "circular"] = "linear",
) -> Array:
    return gathers.overwritten(cache, update, starts, axis, mode == "circular", current_label())


@converts("ReverseSequence", since=10)
def _(
    x: Array, lengths: Array, *, batch_axis: Literal[0, 1] = 1, time_axis: Literal[0, 1] = 0
) -> Array:
    return gathers.reverse_prefixes(x, lengths, batch_axis, time_axis, current_label())


@converts("Compress", since=9)
def _(x: Array, condition: Array, *, axis: int | None = None) -> Array:
    if axis is None:
        x, axis = reshape(x, x.size), 0
    places = indexing.flatnonzero(condition)
    return indexing.gather_slices(x, places, as_axis(axis, x.ndim), current_label())


@converts("NonZero", since=9)
def _(x: Array) -> Array:
    if x.ndim == 0:  # One row, as onnxruntime has it.
        x = reshape(x, 1)
    return stack(indexing.nonzero(x))


@converts("OneHot", since=9)
def _one_hot(indices: Array, depth: float, values: Array, *, axis: int = -1) -> Array:
    return where(gathers.one_hot(indices, trunc(depth), axis), values[1], values[0])


@converts("OneHot", since=11)
def _(indices: Array, depth: float, values: Array, *, axis: int = -1) -> Array:
    indices = asarray(indices, dtypes.INT64)
    return _one_hot(where(indices < 0, indices + trunc(depth), indices), depth, values, axis=axis)


@converts("Range", since=11)
def _(start: HostTensor, limit: float, delta: float, *, stash_type: Literal[1] = 1) -> Array:
    (first,) = start.numbers()
    return indexing.arange(first, limit, delta, array_dtype(start.dtype))
