"""A best-fit free list, which both the memory pool and a program's memory plan draw from."""

from bisect import bisect_left, insort


class FreeRanges:
    """The unused byte ranges of numbered blocks. Neighbouring ranges are always merged."""

    def __init__(self) -> None:
        self._by_size: list[tuple[int, int, int]] = []  # (size, block, start), sorted
        self._size_from: dict[tuple[int, int], int] = {}  # by (block, start)
        self._size_until: dict[tuple[int, int], int] = {}  # by (block, end)

    def take(self, size: int) -> tuple[int, int] | None:
        """The (block, start) of `size` bytes from the smallest range that fits, if one does."""
        position = bisect_left(self._by_size, (size,))
        if position == len(self._by_size):
            return None
        available, block, start = self._by_size[position]
        self.remove(block, start, available)
        if available > size:
            self._insert(block, start + size, available - size)
        return block, start

    def give(self, block: int, start: int, size: int) -> None:
        if after := self._size_from.get((block, start + size)):
            self.remove(block, start + size, after)
            size += after
        if before := self._size_until.get((block, start)):
            start -= before
            self.remove(block, start, before)
            size += before
        self._insert(block, start, size)

    def size_from(self, block: int, start: int) -> int:
        """The size of the free range that begins at `start`, or 0."""
        return self._size_from.get((block, start), 0)

    def remove(self, block: int, start: int, size: int) -> None:
        """Forget one whole free range."""
        del self._by_size[bisect_left(self._by_size, (size, block, start))]
        del self._size_from[block, start], self._size_until[block, start + size]

    def _insert(self, block: int, start: int, size: int) -> None:
        insort(self._by_size, (size, block, start))
        self._size_from[block, start] = self._size_until[block, start + size] = size
