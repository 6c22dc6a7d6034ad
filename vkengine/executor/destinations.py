"""Which results a run writes straight to their buffers, rather than copying them from the arena.

A recording names the memory that it writes, so each new buffer would mean recording again. In a
loop the pool hands out the same few over and over, and one earns its recording once the copies into
it have cost about as much.
"""

from collections.abc import Hashable

from vkengine.core.cache import BoundedCache
from vkengine.runtime.memory.tensor import Memory

FEWEST_BYTES = 16 << 20  # A smaller copy costs next to nothing.
_BYTES_PER_DISPATCH = 8 << 20  # A GPU copies about this much while Python records a dispatch.
_BUFFERS_REMEMBERED = 64


def address(memory: Memory) -> Hashable:
    return memory.block.number, memory.offset, memory.nbytes


class Destinations:
    """The buffers that the results of one schedule have gone to."""

    def __init__(self, dispatches: int) -> None:
        self._price = dispatches * _BYTES_PER_DISPATCH
        self._received = BoundedCache[Hashable, int](_BUFFERS_REMEMBERED)

    def earns_a_recording(self, buffer: Memory) -> bool:
        """Count one more result in this buffer."""
        key = address(buffer)
        received = self._received.put(key, (self._received.get(key) or 0) + buffer.nbytes)
        return received >= self._price
