"""Gathers and scatters along one axis; the Python side of `indexed.glsl`."""

from collections.abc import Mapping
from typing import Any

from vkengine.core import dtypes
from vkengine.core.errors import UnsupportedError
from vkengine.kernels.formula import scalar_words
from vkengine.kernels.plan import Plan
from vkengine.kernels.walk import MAX_RANK, collapsed, walk, walk_dispatch
from vkengine.kernels.windows import stretches, windows
from vkengine.runtime.tensor import Tensor

_LONGEST_TABLE = 2**31 - 1


def iota(plan: Plan, out: Tensor) -> None:
    """Fill a vector with 0, 1, 2 ..."""
    for start, count in stretches(plan, out, 0):
        first = scalar_words(start, dtypes.UINT64)
        walk(plan, "iota", {"y": out.slice(0, start, count)}, {}, {"first": first})


def gather(
    plan: Plan, table: Tensor, indices: Tensor, axis: int, out: Tensor, fault: Tensor | None = None
) -> None:
    """Look `indices` up along an axis of `table`. Both broadcast to `out` along the others."""
    _indexed(plan, "gather", {"values": out, "table": table, "indices": indices}, axis, fault, {})


def _indexed(
    plan: Plan,
    shader: str,
    slots: Mapping[str, Tensor | None],
    axis: int,
    fault: Tensor | None,
    constants: Mapping[str, Any],
) -> None:
    present = {name: tensor for name, tensor in slots.items() if tensor is not None}
    values, table, *rest = present.values()
    length, stride = table.shape[axis], table.strides[axis]
    if length > _LONGEST_TABLE:
        raise UnsupportedError(f"{shader} indexes at most {_LONGEST_TABLE:,} rows, not {length:,}.")
    table = table.broadcast((*values.shape[:axis], length, *values.shape[axis + 1 :]))
    rest = [tensor.broadcast(values.shape) for tensor in rest]
    cuts = [[a, None if a == axis else a, *[a] * len(rest)] for a in range(values.ndim)]
    constants = {"KEEPS_ALIGNMENT": stride % 4 == 0, **constants}
    for start, count in stretches(plan, table, axis):
        params = {
            "table_length": length,
            "table_stride": stride if count > 1 else 0,
            "first_bound": start,
            "bound_count": count,
        }
        stretch = [values, table.slice(axis, start, count), *rest]
        for part, bound, *others in windows(plan, stretch, cuts):
            walked = collapsed([part, bound.slice(axis, 0, 1).broadcast(part.shape), *others])
            if walked[0].ndim > MAX_RANK:
                raise UnsupportedError(f"{shader} takes at most {MAX_RANK} axes that do not merge.")
            step = {**slots, **dict(zip(present, walked, strict=True))}
            dispatch = walk_dispatch(shader, step, constants, params)
            dispatch.tensors["table"] = bound
            if fault is not None:
                dispatch.tensors["fault"] = fault
            plan.emit(dispatch)
