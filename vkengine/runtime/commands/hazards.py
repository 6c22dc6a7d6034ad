"""Decides where barriers go."""

from collections.abc import Sequence
from typing import TypeAlias

ByteRange: TypeAlias = tuple[
    int, int, int, bool
]  # block number, first byte, end, whether it writes

# Each command is compared with all since the last barrier. After this many ranges, a needless
# barrier costs the GPU less than further comparing costs the host.
_MOST_RANGES = 512


class Hazards:
    """The byte ranges touched since the last barrier."""

    def __init__(self) -> None:
        self._written: list[ByteRange] = []
        self._touched: list[ByteRange] = []

    def needs_barrier(self, accesses: Sequence[ByteRange]) -> bool:
        """Note one command's accesses. True if it must wait for the commands before it."""
        waits = len(self._touched) > _MOST_RANGES or self._conflict(accesses)
        if waits:
            self._written, self._touched = [], []
        self._touched += accesses
        for access in accesses:
            if access[3]:
                self._written.append(access)
        return waits

    def _conflict(self, accesses: Sequence[ByteRange]) -> bool:
        for block, start, end, writes in accesses:
            others = self._touched if writes else self._written
            for other_block, other_start, other_end, _ in others:
                if start < other_end and other_start < end and block == other_block:
                    return True
        return False
