"""Device memory for the tables that kernels derive from shapes and attributes."""

from collections import deque

from vkengine.runtime.device.context import Context
from vkengine.runtime.memory.heaps import Purpose
from vkengine.runtime.memory.pool import Buffer, Pool, Timeline

# Only Fourier transforms have large ones, which take far longer to compute than to use.
LARGEST_TABLE_BYTES = 8 << 20
_TABLES_KEPT, _BYTES_KEPT = 128, 4 * LARGEST_TABLE_BYTES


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
        with self._context.lock:
            self._latest.append(buffer)
            while sum([kept.nbytes for kept in list(self._latest)]) > _BYTES_KEPT:
                self._latest.popleft()
        return buffer
