"""The scratch memory that all schedules on a device share.

A run is queued as one unit, and leaves nothing there that a later run needs.
"""

import weakref
from collections.abc import Sequence
from itertools import zip_longest

from vkengine.core.errors import OutOfMemoryError
from vkengine.runtime.engine import Device
from vkengine.runtime.memory.pool import ALIGNMENT, Buffer

GROWTH = 1.5  # the room that something which has grown gets, so that it need not grow every time


class Lease:
    """One compiled function's access to the arena.

    The memory belongs to the function that last needed more, and the others borrow it. So it goes
    back to the pool when that function is dropped, and when the pool is cleared or runs short.
    """

    def __init__(self, device: Device) -> None:
        self._pool = pool = device.pool
        self._arena = _arenas.setdefault(device, _Arena())
        pool.on_clear = self._arena.release
        self.owned: tuple[Buffer, ...] = ()
        most = device.info.limits.allocation_bytes - pool.guard_bytes
        self.chunk_bytes = most // ALIGNMENT * ALIGNMENT

    def chunks(self, needed: Sequence[int]) -> Sequence[Buffer]:
        """Buffers of at least these sizes, for the run that the caller is about to queue."""
        held = self._arena.chunks()
        if len(held) >= len(needed) and all(
            n <= x.nbytes for n, x in zip(needed, held, strict=False)
        ):
            return held
        own = [chunk.nbytes for chunk in self.owned]
        del held
        self._arena.release()
        roomy = [
            min(max(size, int(before * GROWTH)), self.chunk_bytes) if size > before else before
            for size, before in zip_longest(needed, own, fillvalue=0)
        ]
        try:
            chunks = self._allocate(roomy)
        except OutOfMemoryError:
            chunks = self._allocate(needed)
        self.owned, self._arena.owner = chunks, weakref.ref(self)
        return chunks

    def _allocate(self, sizes: Sequence[int]) -> tuple[Buffer, ...]:
        return tuple([self._pool.allocate(size, separate=True) for size in sizes])


class _Arena:
    owner: weakref.ref[Lease] | None = None

    def chunks(self) -> tuple[Buffer, ...]:
        owner = self.owner and self.owner()
        return owner.owned if owner else ()

    def release(self) -> None:
        if owner := self.owner and self.owner():
            owner.owned = ()


_arenas: weakref.WeakKeyDictionary[Device, _Arena] = weakref.WeakKeyDictionary()
