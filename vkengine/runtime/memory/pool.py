"""Sub-allocation of large blocks.

Device memory can be handed out again at once, even while queued work still uses it: only the
command stream touches it, and the stream orders whatever overlaps. Mapped memory is touched by the
host, so the stream keeps those buffers alive until the GPU is done. A block goes back to the
driver only after all work that was queued before it emptied.
"""

import contextlib
import gc
import logging
from collections import deque
from collections.abc import Callable
from typing import Any, Protocol
from weakref import ref

import numpy as np
from numpy.typing import NDArray

from vkengine.core.errors import InputError, InputTypeError, OutOfMemoryError
from vkengine.core.ranges import FreeRanges
from vkengine.runtime.device.context import Context
from vkengine.runtime.memory.blocks import Block
from vkengine.runtime.memory.heaps import Property, Purpose, memory_types

ALIGNMENT = 256  # The largest offset alignment that Vulkan lets a device demand.
_BLOCK_BYTES = {
    Purpose.DEVICE: 64 << 20,
    Purpose.UPLOAD: 16 << 20,
    Purpose.DOWNLOAD: 16 << 20,
    Purpose.UNIFORM: 1 << 20,
    Purpose.TABLE: 1 << 20,
}
# One small buffer holds on to a whole block, which must not cost a large share of a limit.
_BLOCKS_PER_LIMIT = 16
_INTEGERS = (int, np.integer)


class Timeline(Protocol):
    """What a pool needs to know of the command stream."""

    pools: list["Pool"]

    def destroy_when_idle(self, block: Block) -> None: ...

    def trim(self) -> None: ...


class Buffer:
    """A range of GPU memory. It returns to its pool when recycled, or when dropped."""

    __slots__ = ("__weakref__", "block", "live", "nbytes", "offset", "pool", "reports", "version")

    def __init__(self, pool: "Pool", block: Block, offset: int, nbytes: int) -> None:
        self.pool = pool
        self.block = block
        self.offset = offset
        self.nbytes = nbytes
        self.live = True
        self.version = 0  # Counts in-place writes, so that programs notice changed weights.
        self.reports: tuple[Any, ...] = ()  # of the work that made its contents; see `faults.py`

    @property
    def mapped(self) -> NDArray[np.uint8]:
        """Its bytes. What the GPU writes is seen only by a view that is taken afterwards."""
        if not self.block.is_coherent:
            self.block.invalidate(self.offset, footprint(self.nbytes))
        return self.block.mapped[self.offset : self.offset + self.nbytes]

    def __repr__(self) -> str:
        return f"Buffer(nbytes={self.nbytes})"


def footprint(nbytes: int, guard_bytes: int = 0) -> int:
    """The room that a buffer takes up."""
    return (nbytes + guard_bytes + ALIGNMENT - 1) & -ALIGNMENT or ALIGNMENT


class Pool:
    """Best-fit allocation of one kind of memory."""

    def __init__(
        self,
        context: Context,
        purpose: Purpose,
        timeline: Timeline,
        limit: int | None = None,
        guard_bytes: int = 0,
    ) -> None:
        self._context = context
        self._purpose = purpose
        self._timeline = timeline
        self._limit = limit
        self.guard_bytes = guard_bytes  # left free after each buffer
        self.on_clear: Callable[[], None] | None = None  # gives up memory that is only kept ready
        self._block_bytes = _BLOCK_BYTES[purpose]
        if limit is not None:
            self._block_bytes = min(self._block_bytes, footprint(limit // _BLOCKS_PER_LIMIT))
        self._blocks: dict[int, Block] = {}
        self._releasing: set[int] = set()
        self._departing: list[Block] = []
        # A buffer may die in any thread at any moment, so its death only joins a queue. No Python
        # code runs for that: a Ctrl-C that arrived in it would be lost.
        self._taken: dict[ref[Buffer], tuple[int, int, int]] = {}  # block, start, size
        self._dropped: deque[ref[Buffer]] = deque()
        # These two follow from `_blocks` and `_taken`, and are rebuilt after an unfinished change.
        self._free = FreeRanges()
        self._bytes_in_use = 0
        self._changing = False
        self._has_overflowed = False
        timeline.pools.append(self)

    def allocate(self, nbytes: int, separate: bool = False) -> Buffer:
        """`nbytes` from the smallest free range that fits, or in a `separate` allocation.

        A `Kernel` accepts the buffer in place of an Array. Its contents are undefined.

        >>> vke.default_device().pool.allocate(1024).nbytes
        1024
        """
        if not isinstance(nbytes, _INTEGERS):
            raise InputTypeError(f"a buffer's size must be an integer, not {nbytes!r}.")
        if nbytes < 0:
            raise InputError(f"a buffer cannot have {nbytes} bytes.")
        try:
            return self._allocate(int(nbytes), separate)
        except OutOfMemoryError:
            pass
        try:
            return self._allocate_when_short(int(nbytes), separate)
        except OutOfMemoryError:
            gc.collect()  # Arrays in reference cycles, and dropped devices, hold on to memory.
        with contextlib.suppress(OutOfMemoryError):
            return self._allocate_when_short(int(nbytes), separate)
        with contextlib.suppress(OutOfMemoryError):
            return self._allocate(int(nbytes), separate, is_short=True)
        try:
            return self._allocate(int(nbytes), separate, exact=True, is_short=True)
        except OutOfMemoryError as error:
            raise OutOfMemoryError(
                f"no room for {nbytes:,} bytes on {self._context.info.name}, "
                f"with {self.bytes_in_use:,} in use: {error}"
            ) from None

    def recycle(self, buffer: Buffer, release: bool = False) -> None:
        """Take a buffer back. With `release`, its block goes to the driver once empty and idle.

        >>> pool = vke.default_device().pool
        >>> pool.recycle(pool.allocate(1024))
        """
        if not isinstance(buffer, Buffer) or buffer.pool is not self:
            raise InputError(f"{buffer!r} was not allocated by this pool.")
        with self._context.lock:
            if not buffer.live:
                raise InputError(f"{buffer!r} has already been recycled.")
            buffer.live = False
            if release:
                self._releasing.add(buffer.block.number)
            hash(key := ref(buffer))  # A reference can be hashed only while its target lives.
            self._dropped.append(key)
            self._collect()

    def clear(self) -> None:
        """Give all unused memory back to the driver, staging and scratch memory too.

        >>> x = vke.asarray([1, 2])
        >>> x.device.pool.clear()
        >>> x.tolist()
        [1, 2]
        """
        self._timeline.trim()

    def release_empty_blocks(self) -> None:
        with self._context.lock:
            self._collect()
            self._changing = True
            for block in list(self._blocks.values()):
                self._release_if_empty(block)
            self._changing = False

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

    @property
    def bytes_free(self) -> int:
        """About how much more the GPU's own memory can hold, within the budget and any limit."""
        types = memory_types(self._context.adapter)
        spare = max(x.spare_bytes for x in types if Property.LOCAL in x.properties)
        room = self.bytes_reserved + max(spare, 0)
        return max(min(room, self._limit or room) - self.bytes_in_use, 0)

    def _allocate(
        self, nbytes: int, separate: bool, exact: bool = False, is_short: bool = False
    ) -> Buffer:
        size = footprint(nbytes, self.guard_bytes)
        with self._context.lock:
            self._context.ensure_usable()
            found = None
            if self._dropped or self._changing:
                found = self._collect(0 if separate else size)
            self._changing = True
            if not separate and (found := found or self._free.take(size)):
                block, offset = self._blocks[found[0]], found[1]
            else:
                block, offset = self._new_block(size, separate, exact, is_short), 0
            buffer = Buffer(self, block, offset, nbytes)
            self._taken[ref(buffer, self._dropped.append)] = block.number, offset, size
            self._bytes_in_use += size
            self._changing = False
            return buffer

    def _allocate_when_short(self, nbytes: int, separate: bool) -> Buffer:
        # Uniforms are wanted in the middle of a command, where work cannot be submitted.
        if self._purpose is not Purpose.UNIFORM:
            self.clear()
        return self._allocate(nbytes, separate, exact=True)

    def _new_block(self, size: int, separate: bool, exact: bool, is_short: bool) -> Block:
        """A block whose first `size` bytes are taken, and which has no more if `exact`."""
        if size > (largest := self._context.info.limits.allocation_bytes):
            raise OutOfMemoryError(f"one allocation holds at most {largest:,} bytes.")
        if not separate:
            for empty in list(self._blocks.values()):  # Too small, or one would have been used.
                self._release_if_empty(empty)
        block_size = size if separate or exact else max(size, self._block_bytes)
        self._departing = [block for block in self._departing if not block.is_destroyed]
        held = sum(block.size for block in (*self._blocks.values(), *self._departing))
        if self._limit is not None and held + block_size > self._limit:
            raise OutOfMemoryError(f"VKENGINE_MEMORY_LIMIT allows {self._limit:,} bytes.")
        block = Block(self._context, block_size, self._purpose, is_short)
        self._blocks[block.number] = block
        if is_short and not (block.is_local or block.is_mapped or self._has_overflowed):
            self._has_overflowed = True
            logging.getLogger("vkengine").warning(
                "The memory of %s is full. Further arrays go in the host's, which is much slower.",
                self._context.info.name,
            )
        if separate:
            self._releasing.add(block.number)
        if block_size > size:
            self._free.give(block.number, size, block_size - size)
        return block

    def _collect(self, wanted: int = 0) -> tuple[int, int] | None:
        """Free what was dropped. If the last range has the `wanted` size, it is returned instead.

        That spares a loop of like operations the merging and splitting of free ranges.
        """
        if self._changing:
            self._rebuild()
        self._changing = True
        while self._dropped:
            if taken := self._taken.pop(self._dropped.popleft(), None):
                number, start, size = taken
                self._bytes_in_use -= size
                if size == wanted and not self._dropped and number not in self._releasing:
                    return number, start  # The change is the caller's to finish.
                self._free.give(number, start, size)
                if number in self._releasing:
                    self._release_if_empty(self._blocks[number])
        self._changing = False
        return None

    def _rebuild(self) -> None:
        self._taken = {key: taken for key, taken in self._taken.items() if key() is not None}
        self._bytes_in_use = sum(size for _, _, size in self._taken.values())
        self._free = FreeRanges()
        ends = [(number, block.size, 0) for number, block in self._blocks.items()]
        position = 0
        for number, start, size in sorted([*self._taken.values(), *ends]):
            if start > position:
                self._free.give(number, position, start - position)
            position = start + size if size else 0

    def _release_if_empty(self, block: Block) -> None:
        if self._free.size_from(block.number, 0) == block.size:
            self._free.remove(block.number, 0, block.size)
            self._releasing.discard(block.number)
            del self._blocks[block.number]
            self._timeline.destroy_when_idle(block)
            self._departing.append(block)
