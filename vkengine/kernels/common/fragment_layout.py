"""The Python side of `fragment_layout.glsl`: which invocation holds which element of a fragment."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vkengine.runtime.device.info import Limits

MOST_HELD = 8  # The shader's tables have room for no more.


class Arrangement(NamedTuple):
    """Tables of offsets as in the shader, and a bit for each row offset that occurs."""

    element_rows: int
    element_columns: int
    lane_bit_rows: int
    lane_bit_columns: int
    held_rows: int
    sums_lie_as_left: bool

    def constants(self) -> dict[str, int]:
        held = [row for row in range(16) if self.held_rows >> row & 1]
        numbers = [held.index(self.element_rows >> 4 * e & 15) for e in range(MOST_HELD)]
        return {
            "ELEMENT_ROWS": _table(numbers),
            "ELEMENT_COLUMNS": self.element_columns,
            "LANE_BIT_ROWS": self.lane_bit_rows,
            "LANE_BIT_COLUMNS": self.lane_bit_columns,
            "HELD_ROWS": len(held),
            "ROW_OFFSETS": _table(held),
            "SUMS_LIE_AS_LEFT": self.sums_lie_as_left,
        }


class RightColumns(NamedTuple):
    """The columns of a right operand's elements: the constants of `block_strips.glsl`."""

    element_columns: int
    lane_bit_columns: int
    held_columns: int

    def constants(self) -> dict[str, int]:
        return {f"RIGHT_{name.upper()}": value for name, value in self._asdict().items()}


def describe_right(places: NDArray[Any]) -> RightColumns | None:
    """From what was reported for right operands, if each invocation holds one regular chunk."""
    if (places[:, :MOST_HELD] < 0).any() or (places[:, MOST_HELD:] >= 0).any():
        return None
    columns = places[:, :MOST_HELD].astype(int) % 16
    bits = np.arange(len(places).bit_length() - 1)
    offsets, moves = columns[0], columns[1 << bits, 0]
    corners = (np.arange(len(places))[:, None] >> bits & 1) @ moves
    if not np.array_equal(columns, corners[:, None] + offsets):
        return None
    return RightColumns(_table(offsets), _table(moves), sum(1 << c for c in set(offsets.tolist())))


def describe(places: NDArray[Any], limits: Limits) -> Arrangement | None:
    """What `locate_elements.comp` reported, if it is as regular as `fragment_layout.glsl` needs."""
    assert limits.matrix_shape is not None
    rows, columns, depth = limits.matrix_shape
    held = rows * columns // limits.subgroup_size
    sums = places[0, :, :held].astype(int)
    every_place = (16 * np.arange(rows)[:, None] + np.arange(columns)).ravel()
    each_once = np.array_equal(np.sort(sums, None), every_place) and (places[0, :, held:] < 0).all()
    if held > MOST_HELD or not each_once:
        return None
    bits = np.arange(limits.subgroup_size.bit_length() - 1)
    offsets, moves = sums[0], sums[1 << bits, 0]
    corners = (np.arange(limits.subgroup_size)[:, None] >> bits & 1) @ moves
    diagonal = (moves // 16 > 0) & (moves % 16 > 0)
    if not np.array_equal(sums, corners[:, None] + offsets) or diagonal.any():
        return None
    return Arrangement(
        element_rows=_table(offsets // 16),
        element_columns=_table(offsets % 16),
        lane_bit_rows=_table(moves // 16),
        lane_bit_columns=_table(moves % 16),
        held_rows=sum(1 << row for row in set((offsets // 16).tolist())),
        sums_lie_as_left=columns == depth and np.array_equal(*places[:2]),
    )


def _table(entries: Iterable[int]) -> int:
    return sum(int(entry) << 4 * index for index, entry in enumerate(entries))
