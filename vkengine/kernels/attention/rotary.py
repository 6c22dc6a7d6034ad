"""Rotary embedding and the writes to a cache, on (batch, heads, positions, depth)."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

from vkengine.core import symbolic
from vkengine.core.integers import ceil_div
from vkengine.core.layout import Layout
from vkengine.kernels.common.binding_splits import split_to_fit
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.strided_iteration import access
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

_THREADS = 128


class Rotation(NamedTuple):
    """Which elements of a head turn together; see `rotary.comp`."""

    pairs: int
    interleaved: bool


def write_heads(
    builder: KernelBuilder,
    x: Tensor,
    y: Tensor,
    rotation: Rotation | None,
    tables: Sequence[Tensor],
    starts: Tensor | None = None,
    first_new_slot: int = 0,
) -> None:
    """Write `x`, rotated by any `tables` of cosines and sines, to `y`, whose rows are contiguous.

    With `starts`, `y` is a cache that takes each sequence's positions from its start on. Those of
    its slots from `first_new_slot` on that get nothing become zeros.
    """
    tensors = {"y": y, "x": x}
    for name, table in zip(("cosines", "sines"), tables, strict=False):
        tensors[name] = table.broadcast((*x.shape[:3], table.shape[-1]))
    if starts is not None:
        steps = starts.broadcast(x.shape[:1]).strides
        tensors["starts"] = starts.view(Layout(x.shape[:2], (*steps, 0), starts.layout.offset))
    pairs, interleaved = rotation or (0, False)
    full_tables = bool(tables) and tables[0].shape[-1] != pairs
    constants = {"INTERLEAVED": interleaved, "FULL_TABLES": full_tables}
    cuts = [[axis] * len(tensors) for axis in range(3 if starts is None else 2)]
    for pieces in split_to_fit(builder, list(tensors.values()), cuts):
        bound = dict(zip(tensors, pieces, strict=True))
        (batch, heads, positions, depth), slots = bound["x"].shape, bound["y"].shape[2]
        fresh = 0 if starts is None else slots - first_new_slot
        grid = (batch, heads, symbolic.apply(max, positions, fresh))
        params: dict[str, Any] = {"cosines_strides": (), "sines_strides": ()}
        params |= {f"{name}_strides": tensor.strides for name, tensor in bound.items()}
        params |= {
            "starts_stride": params.pop("starts_strides", [0])[0],
            "shape": (*grid, depth),
            "positions": positions,
            "pairs": pairs,
            "slots": slots,
            "first_new_slot": first_new_slot,
        }
        y_access = access(bound["y"].layout.offset, (*bound["y"].strides[:3], 1))
        groups = ceil_div(prod(grid) * ceil_div(depth, 4), _THREADS)
        builder.emit(Dispatch("rotary", groups, bound, constants | {"Y_ACCESS": y_access}, params))
