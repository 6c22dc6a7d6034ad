"""Copies between layouts."""

from collections.abc import Sequence
from math import prod

from vkengine.core import dtypes
from vkengine.core.dtypes import DType
from vkengine.core.integers import ceil_div, next_power_of_two
from vkengine.core.layout import Layout, Shape
from vkengine.core.symbolic import are_multiples, decide
from vkengine.kernels.common.binding_splits import fits, fits_densely, split_to_fit
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.formula import identity_formula
from vkengine.kernels.common.strided_iteration import (
    MAX_RANK,
    Access,
    access,
    collapsed,
    walk,
    walk_dispatch,
)
from vkengine.kernels.elementwise.evaluate import evaluate
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

_THREADS = 256
_TILE_SIDE = 64  # A tile that is narrower along one axis is longer along the other.
# With a shorter side most of a tile is empty, and strided access stays within cache lines anyway.
_SHORTEST_TILED_SIDE = 12
_FEWEST_REALIGNED = 2**16  # Fewer elements are not worth another pipeline.
_SHORTEST_REALIGNED_ROW = 16  # of a target with gaps, where a shorter one has few whole quads


def copy(builder: KernelBuilder, source: Tensor, target: Tensor) -> None:
    """Write `source`, broadcast, to `target`. Their dtypes are equal, or floats up to float32."""
    if 0 in target.shape:
        return
    target, source = collapsed([target, source.broadcast(target.shape)])
    if (columns := _transposed_axis(source, target)) is not None:
        for written, read in split_to_fit(builder, [target, source]):
            _transpose(builder, written, read, columns)
    elif source.dtype != target.dtype:
        evaluate(builder, identity_formula(source.dtype), [source], target)
    else:
        words = _as_words(target), _as_words(source)
        if words[0] is not None and words[1] is not None:
            target, source = words[0], words[1]
        if _has_unaligned_rows(target):
            for written, read in split_to_fit(builder, [target, source]):
                _realign(builder, written, read)
        else:
            walk(builder, "squeeze", {"y": target, "x": source}, {}, {})


def dense_copy(
    builder: KernelBuilder,
    tensor: Tensor,
    dtype: DType | None = None,
    order: Sequence[int] | None = None,
    pad_to: int = 1,
) -> Tensor:
    """A copy in new memory, laid out as `Layout.dense` describes."""
    result = builder.empty(tensor.shape, tensor.dtype if dtype is None else dtype, order, pad_to)
    copy(builder, tensor, result)
    return result


def contiguous(builder: KernelBuilder, tensor: Tensor, dtype: DType | None = None) -> Tensor:
    """The tensor in C order and as `dtype`, copied only if it is not."""
    dtype = tensor.dtype if dtype is None else dtype
    if tensor.layout.is_contiguous and tensor.dtype == dtype:
        return tensor
    return dense_copy(builder, tensor, dtype)


def extended(builder: KernelBuilder, past: Tensor, out: tuple[Shape, DType], axis: int) -> Tensor:
    """A tensor of `out`'s shape and dtype that begins with `past` along an axis.

    In place, it is a longer view of `past`, which then has the room and the dtype.
    """
    if builder.in_place:
        return past.view(past.layout._replace(shape=out[0]))
    result = builder.empty(*out)
    copy(builder, past, result.slice(axis, 0, past.shape[axis]))
    return result


def within_reach(builder: KernelBuilder, tensor: Tensor, pad_to: int = 1) -> Tensor:
    """The tensor, copied if only that makes it fit one binding."""
    if fits(builder, tensor) or not fits_densely(builder, tensor, pad_to):
        return tensor
    return dense_copy(builder, tensor, pad_to=pad_to)


def reshape(builder: KernelBuilder, tensor: Tensor, shape: Shape) -> Tensor:
    """A view if the strides allow it, or else a copy."""
    layout = tensor.layout.reshape(shape)
    return (
        reshape(builder, contiguous(builder, tensor), shape)
        if layout is None
        else tensor.view(layout)
    )


def _as_words(tensor: Tensor) -> Tensor | None:
    """Small elements regrouped as 32-bit words where they line up, so that each load is wide."""
    per_word = 4 // tensor.dtype.itemsize
    (*outer, length), (*strides, step), offset = tensor.layout
    if per_word < 2 or step != 1 or not are_multiples([length, offset, *strides], per_word):
        return None
    layout = Layout(
        (*outer, length // per_word), (*[s // per_word for s in strides], 1), offset // per_word
    )
    return Tensor(tensor.memory, dtypes.UINT32, layout)


def _is_dense_from_a_quad(tensor: Tensor) -> bool:
    return tensor.layout.is_contiguous and are_multiples([tensor.layout.offset], 4)


def _has_unaligned_rows(target: Tensor) -> bool:
    """Whether `realign.comp` would store whole quads where `squeeze.comp` cannot."""
    if target.strides[-1] != 1 or target.dtype.itemsize > 4 or target.ndim > MAX_RANK:
        return False
    if access(target.layout.offset, target.strides) == Access.VECTOR:
        return False
    if target.size < _FEWEST_REALIGNED:
        return False
    return target.shape[-1] >= _SHORTEST_REALIGNED_ROW or _is_dense_from_a_quad(target)


def _realign(builder: KernelBuilder, target: Tensor, source: Tensor) -> None:
    *outer, length = target.shape
    dense = _is_dense_from_a_quad(target)
    quads = ceil_div(target.size, 4) if dense else prod(outer) * ceil_div(length + 3, 4)
    constants, params = {"DENSE": dense, "ACCESSES": 0}, {"quads": quads, "elements": target.size}
    dispatch = walk_dispatch("realign", {"y": target, "x": source}, constants, params)
    dispatch.groups = ceil_div(quads, _THREADS)
    builder.emit(dispatch)


def _tile_shape(rows: int, columns: int) -> tuple[int, int]:
    short = min(next_power_of_two(min(rows, columns)), _TILE_SIDE)
    short = max(short, next_power_of_two(_SHORTEST_TILED_SIDE))
    long = _TILE_SIDE**2 // short
    return (short, long) if rows < columns else (long, short)


def _transposed_axis(source: Tensor, target: Tensor) -> int | None:
    """The source's contiguous axis, if it differs from the target's and tiles would pay."""
    if target.strides[-1] != 1 or abs(source.strides[-1]) <= 1 or 1 not in source.strides:
        return None
    axis = source.strides.index(1)
    long_enough = all(source.shape[a] >= _SHORTEST_TILED_SIDE for a in (axis, -1))
    return axis if long_enough and source.dtype.itemsize <= 4 and source.ndim <= MAX_RANK else None


def _transpose(builder: KernelBuilder, target: Tensor, source: Tensor, column_axis: int) -> None:
    batch = [axis for axis in range(source.ndim - 1) if axis != column_axis]
    source = source.permute([*batch, source.ndim - 1, column_axis])
    target = target.permute([*batch, column_axis, target.ndim - 1])
    *batch_shape, rows, columns = source.shape
    tile_rows, tile_columns = decide(_tile_shape, rows, columns)
    builder.emit(
        Dispatch(
            "transpose",
            prod(batch_shape) * ceil_div(rows, tile_rows) * ceil_div(columns, tile_columns),
            {"y": target, "x": source},
            {
                "BATCH_RANK": len(batch),
                "TILE_ROWS": tile_rows,
                "X_ACCESS": access(source.layout.offset, source.strides),
                "Y_ACCESS": access(target.layout.offset, target.strides),
            },
            {
                "rows": rows,
                "columns": columns,
                "x_row_stride": source.strides[-2],
                "y_column_stride": target.strides[-2],
                "batch_shape": batch_shape[::-1],
                "x_batch_strides": source.strides[-3::-1],
                "y_batch_strides": target.strides[-3::-1],
            },
        )
    )
