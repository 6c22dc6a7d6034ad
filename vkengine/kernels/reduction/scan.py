"""Running totals along an axis, and totals of the runs in which keys are equal."""

from collections.abc import Iterator, Sequence
from math import prod

from vkengine.core.dtypes import accumulator
from vkengine.core.integers import ceil_div, next_power_of_two
from vkengine.kernels.common.binding_splits import axis_splits
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.movement.copy import contiguous
from vkengine.kernels.reduction.groups import (
    OTHER_AXES,
    as_lines,
    innermost_first,
    largest_team,
    line_access,
    line_splits,
    runs_along,
    team_dispatch,
)
from vkengine.runtime.memory.tensor import Tensor

_PER_INVOCATION = 8  # as in scan.comp
_FAN_IN = 32


def scan(builder: KernelBuilder, op: str, x: Tensor, axis: int, out: Tensor) -> None:
    """Write running totals by an `op` of `combine_code` to `out`, which is dense."""
    x, out = _as_lines(builder, out, x, axis)[::-1]
    along, team_size = _team(x, _PER_INVOCATION)
    part_length = team_size * _PER_INVOCATION
    ranges = min(
        axis_splits(builder, tensor, OTHER_AXES) for tensor in (x, out)
    )  # the shorter ones
    parts = sum(ceil_div(length, part_length) for _, length in ranges)

    def sweep(target: Tensor, carries: Sequence[Tensor], only_totals: bool) -> None:
        first_part = 0
        for start, length in ranges:
            count = ceil_div(length, part_length)
            written = (first_part, count) if only_totals else (start, length)
            section = [x.slice(OTHER_AXES, start, length), target.slice(OTHER_AXES, *written)]
            for split in line_splits(builder, [*section, *carries]):
                source, y = split[:2]
                constants = {
                    "ALONG": along,
                    "TOTALS": only_totals,
                    "X_ACCESS": line_access(source, along=True),
                    "Y_ACCESS": line_access(y, along=True),
                }
                params = {
                    "team_size": team_size,
                    "teams": prod(source.shape[:-1]),
                    "part_length": part_length,
                    "carry_strides": innermost_first(split[-1].strides),
                    "first_part": first_part,
                }
                tensors = dict(zip(("x", "y", "carries"), split, strict=False))
                builder.emit(team_dispatch(builder, "scan", op, tensors, y, constants, params))
            first_part += count

    carries = []
    if parts > 1:
        totals, running = (
            builder.empty((*x.shape[:-1], parts), accumulator(x.dtype)) for _ in "ab"
        )
        sweep(totals, [], only_totals=True)
        scan(builder, op, totals, OTHER_AXES, running)
        carries.append(running)
    sweep(out, carries, only_totals=False)


def total_runs(builder: KernelBuilder, op: str, values: Tensor, keys: Tensor, axis: int) -> None:
    """Combine each run of `values` (dense) with equal int32 `keys` into its last, in place."""
    length = values.shape[axis]
    lines = _as_lines(builder, values, keys.broadcast(values.shape), axis)
    backwards = [tensor.slice(OTHER_AXES, length - 1, length, -1) for tensor in lines]
    for x, x_keys in line_splits(builder, backwards):
        along, team_size = _team(x, 1)
        constants = {"ALONG": along, "FAN_IN": _FAN_IN}
        params = {"team_size": team_size, "teams": prod(x.shape[:-1]), "part_length": team_size}
        for spacing in _spacings(length):
            tensors, spaced = {"x": x, "keys": x_keys}, {**params, "spacing": spacing}
            builder.emit(team_dispatch(builder, "runs", op, tensors, x_keys, constants, spaced))


def _spacings(length: int) -> Iterator[int]:
    spacing = 1
    while spacing < length:
        yield spacing
        spacing *= _FAN_IN


def _as_lines(builder: KernelBuilder, dense: Tensor, other: Tensor, axis: int) -> list[Tensor]:
    """`as_lines`, through a copy of `other` if its strides leave too many axes."""
    lines = as_lines([dense, other], axis)
    if lines[0].ndim <= OTHER_AXES + 1:
        return lines
    order = dense.layout.order()
    arranged = [dense.permute(order), contiguous(builder, other.permute(order))]
    return as_lines(arranged, order.index(axis))


def _team(lines: Tensor, per_invocation: int) -> tuple[bool, int]:
    along = runs_along(lines)
    wanted = next_power_of_two(ceil_div(lines.shape[-1], per_invocation))
    return along, min(wanted, largest_team(along, lines.shape[-2]))
