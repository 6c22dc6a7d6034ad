"""Gathers, scatters and masks. An index out of range raises an error when the result is read."""

from collections.abc import Sequence
from typing import Any

from vkengine import ops
from vkengine.array.array import Array
from vkengine.array.tracing import current_label
from vkengine.core import dtypes
from vkengine.core.errors import UnsupportedError
from vkengine.core.shapes import as_axis
from vkengine.ops import gathers, subscripts
from vkengine.ops.indexing import gather_slices, spread
from vkengine.ops.nn import bags
from vkengine.torch.converters.creation import filler
from vkengine.torch.converters.registry import converts

_COMBINATIONS: dict[str | None, gathers.Combination] = {
    None: None,
    "add": "add",
    "sum": "add",
    "multiply": "multiply",
    "prod": "multiply",
    "amax": "maximum",
    "amin": "minimum",
    "mean": "mean",
}


def _from_start(indices: Array, size: int) -> Array:
    """Moves negative indices out of range, for the operators in which they are an error."""
    return ops.where(indices < 0, indices - size, indices)


@converts("embedding")
def _(table: Array, indices: Array, *_: Any) -> Array:
    return gather_slices(table, _from_start(indices, table.shape[0]), 0, current_label())


@converts("index_select", scalars_as_vectors=True)
def _(x: Array, dim: int, indices: Array) -> Array:
    axis = as_axis(dim, x.ndim)
    return gather_slices(x, _from_start(indices, x.shape[axis]), axis, current_label())


@converts("take")
def _(x: Array, indices: Array) -> Array:
    return gather_slices(x.ravel(), indices, 0, current_label())


@converts("gather", scalars_as_vectors=True)
def _(x: Array, dim: int, indices: Array, *, sparse_grad: bool) -> Array:
    axis = as_axis(dim, x.ndim)
    return gathers.gather_corner(x, _from_start(indices, x.shape[axis]), axis, current_label())


def _scatter(
    x: Array, dim: int, indices: Array, source: Any, reduce: str | None, include_self: bool = True
) -> Array:
    if indices.size == 0:
        return x
    axis, values = as_axis(dim, x.ndim), filler(source, x.dtype)
    if values.ndim:
        values = values[tuple(slice(size) for size in indices.shape)]
    scatter = gathers.scatter_corner if include_self else gathers.scatter_replacing
    places = _from_start(indices, x.shape[axis])
    return scatter(x, places, values, axis, _COMBINATIONS[reduce], current_label())


@converts("scatter.src", "scatter.value", scalars_as_vectors=True)
@converts("scatter.reduce", "scatter.value_reduce", scalars_as_vectors=True)
def _(x: Array, dim: int, indices: Array, source: Any, *, reduce: str | None = None) -> Array:
    return _scatter(x, dim, indices, source, reduce)


@converts("scatter_add", scalars_as_vectors=True)
def _(x: Array, dim: int, indices: Array, source: Array) -> Array:
    return _scatter(x, dim, indices, source, "add")


@converts("scatter_reduce.two", scalars_as_vectors=True)
def _(x: Array, dim: int, indices: Array, source: Array, how: str, *, include_self: bool) -> Array:
    return _scatter(x, dim, indices, source, how, include_self)


@converts("index_reduce", scalars_as_vectors=True)
def _(x: Array, dim: int, indices: Array, source: Array, how: str, *, include_self: bool) -> Array:
    places = ops.broadcast_to(spread(indices, as_axis(dim, x.ndim), x.ndim), source.shape)
    return _scatter(x, dim, places, source, how, include_self)


def _key(indices: Sequence[Array | None]) -> tuple[Any, ...]:
    """Bytes count as a mask."""
    return tuple(
        slice(None) if x is None else x != 0 if x.dtype == dtypes.UINT8 else x for x in indices
    )


@converts("index.Tensor", "_unsafe_index.Tensor")
def _(x: Array, indices: Sequence[Array | None]) -> Array:
    return subscripts.getitem(x, _key(indices), current_label())


@converts("index_put", "_unsafe_index_put")
def _(x: Array, indices: Sequence[Array | None], values: Array, accumulate: bool) -> Array:
    result = ops.copy(x)
    subscripts.setitem(result, _key(indices), values, accumulate, current_label())
    return result


@converts("masked_scatter")
def _(x: Array, mask: Array, source: Array) -> Array:
    x, mask = ops.broadcast_arrays(x, mask)
    return gathers.fill_masked(x, mask, source.ravel(), current_label())


@converts("masked_select")
def _(x: Array, mask: Array) -> Array:
    x, mask = ops.broadcast_arrays(x, mask)
    return x.ravel()[mask.ravel()]


@converts("nonzero")
def _(x: Array) -> Array:
    if x.ndim == 0:
        return ops.zeros((ops.flatnonzero(x).size, 0), dtypes.INT64)
    return ops.stack(ops.nonzero(x), 1)


@converts("repeat_interleave.Tensor")
def _(counts: Array, *, output_size: int | None) -> Array:
    return ops.repeat(ops.arange(counts.shape[0]), counts)


@converts("_embedding_bag", "_embedding_bag_forward_only")
def _(
    table: Array,
    indices: Array,
    starts: Array,
    _scale_grad_by_freq: bool,
    mode: int,
    _sparse: bool,
    weights: Array | None,
    include_last_offset: bool,
    padding_index: int,
) -> tuple[Array, None, None, None]:
    """The other results serve only the backward pass."""
    if indices.ndim != 1:
        raise UnsupportedError("the indices must be a vector.")
    rows = gather_slices(table, _from_start(indices, table.shape[0]), 0, current_label())
    rows = rows if weights is None else rows * weights[:, None]
    count = starts.shape[0] - include_last_offset
    pooled = bags.pool_bags(rows, starts, indices != padding_index, ("sum", "mean", "max")[mode])
    return pooled[:count], None, None, None
