"""Reductions, one axis at a time. A pass cuts long lines into parts, which the next pass merges."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from operator import getitem
from typing import NamedTuple

from vkengine.core import dtypes
from vkengine.core.dtypes import DType, accumulator
from vkengine.core.errors import UnsupportedError
from vkengine.core.integers import ceil_div, next_power_of_two
from vkengine.core.layout import Layout, collapse
from vkengine.core.symbolic import apply
from vkengine.kernels.common.binding_splits import axis_splits
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.formula import scalar_words
from vkengine.kernels.movement.copy import contiguous
from vkengine.kernels.reduction.groups import (
    OTHER_AXES,
    as_lines,
    largest_team,
    line_access,
    line_splits,
    runs_along,
    team_dispatch,
)
from vkengine.runtime.memory.tensor import Tensor

_COMBINED_BY = {
    "sum": "add",
    "mean": "add",
    "prod": "multiply",
    "max": "maximum",
    "min": "minimum",
    "argmax": "maximum",
    "argmin": "minimum",
}
_THREADS_PER_COMPUTE_UNIT = 2048
# Loads by one invocation: one batch while the device has room for more invocations, and otherwise
# enough to make up for merging the team's totals.
_FEWEST_LOADS, _USUAL_LOADS = 4, 16
# Up to here, waiting for more loads is quicker than a second pass.
_MOST_LOADS = 32
# A team this large reads a whole cache line with each load.
_COALESCING_TEAM = 8
_MOST_POSITIONS = 2**32 - 1


class _Division(NamedTuple):
    along: bool
    team_size: int
    part_length: int


def reduce(builder: KernelBuilder, op: str, x: Tensor, axes: Sequence[int], out: Tensor) -> None:
    """Reduce `x` to `out`, in which `axes` have size 1. "argmax" and "argmin" take one axis."""
    locates = op.startswith("arg")
    count = prod(x.shape[axis] for axis in axes)
    if locates and count > _MOST_POSITIONS:
        raise UnsupportedError(f"{op} takes at most {_MOST_POSITIONS:,} elements, not {count:,}.")
    x, out = _merged(x, out, axes)
    sources, combined_by = {"x": x}, _COMBINED_BY[op]
    while True:
        x = sources["x"]
        # The longest axis goes first, because that leaves the least for later passes.
        pending = [(size, a) for a, size in enumerate(x.shape) if size != out.shape[a]]
        _, axis = max(pending, default=(1, x.ndim - 1))
        if as_lines([x, out.broadcast(x.shape)], axis)[0].ndim > OTHER_AXES + 1:
            x = sources["x"] = contiguous(builder, x)
        division = _divide(builder, *as_lines([x], axis))
        ranges = axis_splits(builder, x, axis)
        parts = sum(_parts(length, division) for _, length in ranges)
        shape = (*x.shape[:axis], parts, *x.shape[axis + 1 :])
        if shape == out.shape:
            targets = {"y_position" if locates else "y": out}
            divisor = count if op == "mean" else None
            _pass(builder, combined_by, sources | targets, axis, ranges, division, divisor)
            return
        order = [*(a for a in x.layout.order() if a != axis), axis]
        targets = {"y": builder.empty(shape, _partial_dtype(op, x.dtype), order)}
        if locates:
            targets["y_position"] = builder.empty(shape, dtypes.UINT32, order)
        _pass(builder, combined_by, sources | targets, axis, ranges, division, None)
        sources = {name.replace("y", "x"): tensor for name, tensor in targets.items()}
        combined_by = "maximum" if locates else combined_by


def _merged(x: Tensor, out: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    """Both with the kept axes first, and then the reduced ones, merged where strides allow."""
    order = x.layout.order()
    kept, reduced = [a for a in order if a not in axes], [a for a in order if a in axes]
    sizes, (steps,) = collapse([x.shape[a] for a in reduced], [[x.strides[a] for a in reduced]])
    if 0 in sizes:
        sizes, steps = [0], [1]

    def arranged(tensor: Tensor, sizes: Sequence[int], steps: Sequence[int]) -> Tensor:
        shape, strides, offset = tensor.layout.permute(kept)
        return tensor.view(Layout((*shape, *sizes), (*strides, *steps), offset))

    return arranged(x, sizes, steps), arranged(out, [1] * len(sizes), [0] * len(sizes))


def _partial_dtype(op: str, dtype: DType) -> DType:
    if op.startswith("arg"):  # order keys
        return dtypes.UINT64 if dtype.itemsize == 8 else dtypes.UINT32
    return dtype if op in ("max", "min") else accumulator(dtype)


def _divide(builder: KernelBuilder, lines: Tensor) -> _Division:
    along = runs_along(lines)
    resident = builder.info.limits.compute_units * _THREADS_PER_COMPUTE_UNIT
    # As one symbolic step, since both numbers are parameters and their choice needs no guards.
    row, length, quads_each = *lines.shape[-2:], lines.size // 4 // resident
    numbers = apply(_team_and_part, along, row, (length - 1).bit_length(), quads_each)
    return _Division(along, apply(getitem, numbers, 0), apply(getitem, numbers, 1))


@lru_cache(maxsize=1024)
def _team_and_part(along: bool, row: int, length_bits: int, quads_each: int) -> tuple[int, int]:
    per_load = 4 if along else 1
    loads = ceil_div(1 << length_bits, per_load)
    each = min(max(next_power_of_two(quads_each), _FEWEST_LOADS), _USUAL_LOADS)
    wanted = ceil_div(loads, each)
    if along:
        wanted = max(wanted, min(ceil_div(loads, _FEWEST_LOADS), _COALESCING_TEAM))
    size = min(next_power_of_two(wanted), largest_team(along, ceil_div(row, 4)))
    if loads <= size * _MOST_LOADS:
        each = _MOST_LOADS
    return size, size * each * per_load


def _parts(length: int, division: _Division) -> int:
    parts: int = apply(max, 1, ceil_div(length, division.part_length))
    return parts


def _pass(
    builder: KernelBuilder,
    op: str,
    tensors: dict[str, Tensor],
    axis: int,
    ranges: Sequence[tuple[int, int]],
    division: _Division,
    divisor: int | None,
) -> None:
    whole = as_lines(list(tensors.values()), axis)
    first_part = 0
    for start, length in ranges:
        parts = _parts(length, division)
        section = [
            tensor.slice(OTHER_AXES, *((start, length) if name[0] == "x" else (first_part, parts)))
            for name, tensor in zip(tensors, whole, strict=True)
        ]
        first_part += parts
        for split in line_splits(builder, section):
            x, y = split[0], split[-1]
            *outer, row, _ = x.shape
            constants = {
                "ALONG": division.along,
                "X_ACCESS": line_access(x, division.along),
                "DIVIDES": divisor is not None,
                "LOCATES": "y_position" in tensors,
            }
            params = {
                "team_size": division.team_size,
                "teams": prod(outer) * (row if division.along else ceil_div(row, 4)),
                "part_length": division.part_length,
                "first_position": start,
                "divisor": scalar_words(divisor or 0, accumulator(x.dtype)),
            }
            bound = dict(zip(tensors, split, strict=True))
            builder.emit(team_dispatch(builder, "reduce", op, bound, y, constants, params))
