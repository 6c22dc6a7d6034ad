"""Orders a schedule's dispatches, and lets its temporaries share memory by lifetime."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from vkengine.core.errors import OutOfMemoryError
from vkengine.core.ranges import FreeRanges
from vkengine.runtime.memory.pool import footprint

# Moving a dispatch further ahead would seldom save a barrier, and would keep its result alive long.
_MOST_WAVES_AHEAD = 3


class Temporary:
    """Scratch memory. `pack` gives it a chunk of the arena, and an offset in that."""

    __slots__ = ("chunk", "nbytes", "offset")

    chunk: int
    offset: int

    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes


def in_waves(work: Sequence[Sequence[tuple[Hashable, bool]]]) -> list[list[int]]:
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
    steps: Sequence[Iterable[object]], chunk_bytes: int, guard_bytes: int = 0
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
