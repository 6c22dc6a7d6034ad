"""Decides where barriers go."""

from collections.abc import Sequence
from typing import TypeAlias

Access: TypeAlias = tuple[int, int, int, bool]  # block number, first byte, end, whether it writes

# Each command is compared with all since the last barrier. After this many ranges, a needless
# barrier costs the GPU less than further comparing costs the host.
_MOST_RANGES = 512


class Hazards:
    """The byte ranges touched since the last barrier."""

    def __init__(self) -> None:
        self._touched: list[Access] = []

    def needs_barrier(self, accesses: Sequence[Access]) -> bool:
        """Note one command's accesses. True if it must wait for the commands before it."""
        if len(self._touched) > _MOST_RANGES:
            self._touched = list(accesses)
            return True
        for block, start, end, writes in accesses:
            for other_block, other_start, other_end, other_writes in self._touched:
                overlaps = start < other_end and other_start < end and block == other_block
                if overlaps and (writes or other_writes):
                    self._touched = list(accesses)
                    return True
        self._touched += accesses
        return False
