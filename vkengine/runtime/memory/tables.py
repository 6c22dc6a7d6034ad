"""Device memory for the small tables that kernels derive from shapes and attributes."""

from collections import deque

from vkengine.runtime.device.context import Context
from vkengine.runtime.memory.heaps import Purpose
from vkengine.runtime.memory.pool import Buffer, Pool, Timeline

LARGEST_TABLE_BYTES = 128 << 10
_TABLES_KEPT = 128


class TablePool(Pool):
    """Keeps its latest buffers alive until it is cleared, for whoever refers to them weakly.

    They have small blocks of their own, so that they never hold on to one that arrays have left.
    """

    def __init__(self, context: Context, timeline: Timeline) -> None:
        self._latest: deque[Buffer] = deque(maxlen=_TABLES_KEPT)
        super().__init__(context, Purpose.TABLE, timeline)
        self.on_clear = self._latest.clear

    def allocate(self, nbytes: int, separate: bool = False) -> Buffer:
        buffer = super().allocate(nbytes, separate)
        self._latest.append(buffer)
        return buffer
