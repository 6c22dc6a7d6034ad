"""Gathers and scatters along one axis; the Python side of `table.glsl`."""

from vkengine.core.errors import UnsupportedError
from vkengine.kernels.common.binding_splits import axis_splits, split_to_fit
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.strided_iteration import MAX_RANK, collapsed, walk_dispatch
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

_LONGEST_AXIS = 2**31 - 1


def gather(
    builder: KernelBuilder,
    table: Tensor,
    indices: Tensor,
    axis: int,
    out: Tensor,
    blame: str | None,
) -> None:
    """Look `indices` up along an axis of `table`. Both broadcast to `out` along the others.

    With `blame`, an index out of range is an error of the model's node with that name.
    """
    _move(builder, "gather", out, indices, table, axis, _fault(builder, blame, table.shape[axis]))


def scatter(
    builder: KernelBuilder, values: Tensor, indices: Tensor, axis: int, table: Tensor
) -> None:
    """Write `values` to `table` at distinct int32 `indices`, which broadcast. -1 writes nothing."""
    if values.size and table.size:
        _move(
            builder,
            "scatter",
            values,
            indices,
            table,
            axis,
            _fault(builder, None, table.shape[axis]),
        )


def resolve(
    builder: KernelBuilder, indices: Tensor, length: int, out: Tensor, blame: str | None
) -> None:
    """Count `indices` from the start of an axis; `resolve.comp` says what becomes of bad ones."""
    fault = _fault(builder, blame, length)
    for y, part in split_to_fit(builder, [out, indices]):
        dispatch = _dispatch("resolve", {"y": y, "indices": part}, {}, {"axis_length": length})
        dispatch.tensors |= fault
        builder.emit(dispatch)


def _fault(builder: KernelBuilder, blame: str | None, length: int) -> dict[str, Tensor]:
    if length > _LONGEST_AXIS:
        raise UnsupportedError(f"indices reach at most {_LONGEST_AXIS:,} places, not {length:,}.")
    return {} if blame is None else {"fault": builder.index_flag(blame, length)}


def _move(
    builder: KernelBuilder,
    shader: str,
    values: Tensor,
    indices: Tensor,
    table: Tensor,
    axis: int,
    fault: dict[str, Tensor],
) -> None:
    length, stride = table.shape[axis], table.strides[axis]
    table = table.broadcast((*values.shape[:axis], length, *values.shape[axis + 1 :]))
    cuts = [[a, a, None if a == axis else a] for a in range(values.ndim)]
    for start, count in axis_splits(builder, table, axis):
        params = {
            "table_length": length,
            "table_stride": stride if count > 1 else 0,
            "first_bound": start,
            "bound_count": count,
        }
        stretch = [values, indices.broadcast(values.shape), table.slice(axis, start, count)]
        for part, part_indices, bound in split_to_fit(builder, stretch, cuts):
            origin = bound.slice(axis, 0, 1).broadcast(part.shape)
            slots = {"values": part, "indices": part_indices, "table": origin}
            dispatch = _dispatch(shader, slots, {"KEEPS_ALIGNMENT": stride % 4 == 0}, params)
            dispatch.tensors |= {"table": bound, **fault}
            builder.emit(dispatch)


def _dispatch(
    shader: str, slots: dict[str, Tensor], constants: dict[str, bool], params: dict[str, int]
) -> Dispatch:
    walked = collapsed(list(slots.values()))
    if walked[0].ndim > MAX_RANK:
        raise UnsupportedError(f"indexing takes at most {MAX_RANK} axes that cannot be merged.")
    return walk_dispatch(shader, dict(zip(slots, walked, strict=True)), constants, params)
