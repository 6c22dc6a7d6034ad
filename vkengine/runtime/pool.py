"""Sub-allocation of large blocks.

Device memory can be handed out again at once, even while queued work still uses it: only the
command stream touches it, and the stream orders whatever overlaps. Mapped memory is touched by the
host, so the stream keeps those buffers alive until the GPU is done. A block goes back to the
driver only after all work that was queued before it emptied.
"""

from collections import deque
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from vkengine.core.errors import InputError, InputTypeError, OutOfMemoryError
from vkengine.core.integers import round_up
from vkengine.core.ranges import FreeRanges
from vkengine.runtime.blocks import Block, Purpose
from vkengine.runtime.context import Context

ALIGNMENT = 256  # The largest offset alignment that Vulkan lets a device demand.
_BLOCK_BYTES = {
    Purpose.DEVICE: 64 << 20,
    Purpose.UPLOAD: 16 << 20,
    Purpose.DOWNLOAD: 16 << 20,
    Purpose.UNIFORM: 1 << 20,
}


class Timeline(Protocol):
    """What a pool needs to know of the command stream."""

    def destroy_when_idle(self, block: Block) -> None: ...

    def synchronize(self) -> None: ...


class Buffer:
    """A range of GPU memory. It returns to its pool when recycled, or when dropped."""

    __slots__ = ("__weakref__", "block", "live", "nbytes", "offset", "pool", "version")

    def __init__(self, pool: "Pool", block: Block, offset: int, nbytes: int) -> None:
        self.pool = pool
        self.block = block
        self.offset = offset
        self.nbytes = nbytes
        self.live = True
        self.version = 0  # Counts in-place writes, so that programs notice changed weights.

    @property
    def mapped(self) -> NDArray[np.uint8]:
        return self.block.mapped[self.offset : self.offset + self.nbytes]

    def __del__(self) -> None:
        # A finalizer may run in any thread at any moment, so it must not take the lock.
        if self.live:
            self.pool.dropped.append((self.block, self.offset, self.nbytes))

    def __repr__(self) -> str:
        return f"Buffer(nbytes={self.nbytes})"


class Pool:
    """Best-fit allocation of one kind of memory."""

    def __init__(
        self, context: Context, purpose: Purpose, timeline: Timeline, limit: int | None = None
    ) -> None:
        self._context = context
        self._purpose = purpose
        self._timeline = timeline
        self._limit = limit
        self._blocks: dict[int, Block] = {}
        self._free = FreeRanges()
        self._releasing: set[int] = set()
        self._bytes_in_use = 0
        self.dropped: deque[tuple[Block, int, int]] = deque()

    def allocate(self, nbytes: int, separate: bool = False) -> Buffer:
        """`nbytes` from the smallest free range that fits, or in a `separate` allocation."""
        if not isinstance(nbytes, int | np.integer):
            raise InputTypeError(f"a buffer's size must be an integer, not {nbytes!r}.")
        if nbytes < 0:
            raise InputError(f"a buffer cannot have {nbytes} bytes.")
        try:
            return self._allocate(int(nbytes), separate)
        except OutOfMemoryError:
            self.clear()
        try:
            return self._allocate(int(nbytes), separate, exact=True)
        except OutOfMemoryError as error:
            raise OutOfMemoryError(
                f"no room for {nbytes:,} bytes on {self._context.info.name}, "
                f"with {self.bytes_in_use:,} in use: {error}"
            ) from None

    def recycle(self, buffer: Buffer, release: bool = False) -> None:
        """Take a buffer back. With `release`, its block goes to the driver once empty and idle."""
        if not isinstance(buffer, Buffer) or buffer.pool is not self:
            raise InputError(f"{buffer!r} was not allocated by this pool.")
        with self._context.lock:
            if not buffer.live:
                raise InputError(f"{buffer!r} has already been recycled.")
            buffer.live = False
            if release:
                self._releasing.add(buffer.block.number)
            self.dropped.append((buffer.block, buffer.offset, buffer.nbytes))
            self._collect()

    def clear(self) -> None:
        """Give all unused memory back to the driver."""
        self._timeline.synchronize()  # Finished work lets go of its buffers.
        with self._context.lock:
            self._collect()
            self._release_empty_blocks()
        self._timeline.synchronize()

    @property
    def bytes_in_use(self) -> int:
        with self._context.lock:
            self._collect()
            return self._bytes_in_use

    @property
    def bytes_reserved(self) -> int:
        with self._context.lock:
            self._collect()
            return sum(block.size for block in self._blocks.values())

    def _allocate(self, nbytes: int, separate: bool, exact: bool = False) -> Buffer:
        size = _footprint(nbytes)
        with self._context.lock:
            if self.dropped:
                self._collect()
            if not separate and (found := self._free.take(size)):
                block, offset = self._blocks[found[0]], found[1]
            else:
                block, offset = self._new_block(size, separate, exact), 0
            self._bytes_in_use += size
            return Buffer(self, block, offset, nbytes)

    def _new_block(self, size: int, separate: bool, exact: bool) -> Block:
        """A block whose first `size` bytes are taken. Memory is short if it must be `exact`."""
        if size > (largest := self._context.info.limits.allocation_bytes):
            raise OutOfMemoryError(f"one allocation holds at most {largest:,} bytes.")
        if not separate:
            self._release_empty_blocks()  # They are too small, or one would have been used.
        block_size = size if separate or exact else max(size, _BLOCK_BYTES[self._purpose])
        if self._limit is not None and self.bytes_reserved + block_size > self._limit:
            raise OutOfMemoryError(f"VKENGINE_MEMORY_LIMIT allows {self._limit:,} bytes.")
        block = Block(self._context, block_size, self._purpose)
        self._blocks[block.number] = block
        if separate:
            self._releasing.add(block.number)
        if block_size > size:
            self._free.give(block.number, size, block_size - size)
        return block

    def _collect(self) -> None:
        while self.dropped:
            block, offset, nbytes = self.dropped.popleft()
            size = _footprint(nbytes)
            self._bytes_in_use -= size
            self._free.give(block.number, offset, size)
            if block.number in self._releasing:
                self._release_if_empty(block)

    def _release_empty_blocks(self) -> None:
        for block in list(self._blocks.values()):
            self._release_if_empty(block)

    def _release_if_empty(self, block: Block) -> None:
        if self._free.size_from(block.number, 0) == block.size:
            self._free.remove(block.number, 0, block.size)
            self._releasing.discard(block.number)
            del self._blocks[block.number]
            self._timeline.destroy_when_idle(block)


def _footprint(nbytes: int) -> int:
    return round_up(nbytes, ALIGNMENT) or ALIGNMENT
