"""Orders a program's dispatches, and lets its temporaries share memory by lifetime."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from vkengine.core.errors import OutOfMemoryError
from vkengine.core.ranges import FreeRanges
from vkengine.runtime.device.info import DeviceInfo
from vkengine.runtime.memory.blocks import Block
from vkengine.runtime.memory.pool import ALIGNMENT, Buffer, Pool, footprint
from vkengine.runtime.memory.tensor import Memory

# Moving a dispatch further ahead would seldom save a barrier, and would keep its result alive long.
_MOST_WAVES_AHEAD = 3
_GROWTH = 1.5


class Temporary:
    """Memory that exists only as a size until `Arena.place` gives it a block and an offset."""

    __slots__ = ("block", "chunk", "nbytes", "offset", "owner", "version")

    block: Block
    offset: int
    chunk: int
    owner: Buffer

    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes
        self.version = 0


def schedule(work: Sequence[Sequence[tuple[Hashable, bool]]]) -> list[list[int]]:
    """The numbers of pieces of work in waves. Those of one wave need no barrier between them.

    Each piece is given as the memory that it uses, and whether it writes that.
    """
    waves: list[list[int]] = []
    last_write: dict[Hashable, int] = {}
    last_use: dict[Hashable, int] = {}
    for number, uses in enumerate(work):
        after = [(last_use if writes else last_write).get(memory, -1) for memory, writes in uses]
        wave = max(max(after) + 1, len(waves) - _MOST_WAVES_AHEAD)
        if wave == len(waves):
            waves.append([])
        waves[wave].append(number)
        for memory, writes in uses:
            last_use[memory] = max(wave, last_use.get(memory, -1))
            if writes:
                last_write[memory] = wave
    return waves


def pack(
    steps: Sequence[Iterable[Memory]], chunk_bytes: int, guard_bytes: int = 0
) -> tuple[list[Temporary], list[int]]:
    """Give each temporary a chunk and an offset that no other has from its first step to its last.

    Returns the temporaries, and the bytes that each chunk needs.
    """
    first: dict[Temporary, int] = {}
    last: dict[Temporary, int] = {}
    for step, used in enumerate(steps):
        for memory in used:
            if type(memory) is Temporary:
                first.setdefault(memory, step)
                last[memory] = step
    ending = defaultdict(list)
    for temporary, step in last.items():
        ending[step].append(temporary)

    free = FreeRanges()
    needed: list[int] = []
    released = 0
    for temporary, step in first.items():
        for earlier in range(released, step):
            for dead in ending[earlier]:
                free.give(dead.chunk, dead.offset, footprint(dead.nbytes, guard_bytes))
        released = step
        size = footprint(temporary.nbytes, guard_bytes)
        if size > chunk_bytes:
            raise OutOfMemoryError(
                f"a tensor needs {size:,} bytes; one allocation holds at most {chunk_bytes:,}."
            )
        while (found := free.take(size)) is None:
            free.give(len(needed), 0, chunk_bytes)
            needed.append(0)
        temporary.chunk, temporary.offset = found
        needed[temporary.chunk] = max(needed[temporary.chunk], temporary.offset + size)
    return list(first), needed


class Arena:
    """The memory that all recordings of one compiled function share. Runs never overlap on it."""

    def __init__(self, pool: Pool, info: DeviceInfo) -> None:
        self._pool = pool
        self.chunk_bytes = (
            (info.limits.allocation_bytes - pool.guard_bytes) // ALIGNMENT * ALIGNMENT
        )
        self._chunks: dict[int, Buffer] = {}

    def holds(self, needed: Sequence[int]) -> bool:
        return all(size <= self._size(chunk) for chunk, size in enumerate(needed))

    def generous(self, needed: int, before: int) -> int:
        """A new size with room to spare, so that rising sizes do not outgrow it every time."""
        return max(needed, min(int(before * _GROWTH), self.chunk_bytes))

    def grow(self, needed: Sequence[int]) -> None:
        for chunk, size in enumerate(needed):
            if size > self._size(chunk):
                generous = self.generous(size, self._size(chunk))
                self._chunks.pop(chunk, None)
                try:
                    self._chunks[chunk] = self._pool.allocate(generous, separate=True)
                except OutOfMemoryError:
                    self._chunks[chunk] = self._pool.allocate(size, separate=True)

    def place(self, temporaries: Iterable[Temporary]) -> None:
        for temporary in temporaries:
            temporary.owner = chunk = self._chunks[temporary.chunk]
            temporary.block = chunk.block
            temporary.offset += chunk.offset

    def _size(self, chunk: int) -> int:
        return self._chunks[chunk].nbytes if chunk in self._chunks else 0
