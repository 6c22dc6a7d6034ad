import itertools

from vkengine.core.ranges import FreeRanges

BLOCKS, BLOCK_BYTES = 3, 60


def free_runs(is_free):
    """(size, block, start) of each longest stretch of free bytes."""
    for block, flags in enumerate(is_free):
        for free, run in itertools.groupby(range(BLOCK_BYTES), flags.__getitem__):
            run = list(run)
            if free:
                yield len(run), block, run[0]


def test_best_fit_and_merging_against_a_map_of_every_byte(rng):
    ranges, is_free = FreeRanges(), [[False] * BLOCK_BYTES for _ in range(BLOCKS)]
    taken = [(block, 0, BLOCK_BYTES) for block in range(BLOCKS)]
    for _ in range(3000):
        if taken and rng.random() < 0.45:
            block, start, size = taken.pop(rng.integers(len(taken)))
            ranges.give(block, start, size)
            is_free[block][start : start + size] = [True] * size
        else:
            size = int(rng.integers(1, 20))
            best = min((run for run in free_runs(is_free) if run[0] >= size), default=None)
            assert ranges.take(size) == (best and best[1:])
            if best:
                _, block, start = best
                taken.append((block, start, size))
                is_free[block][start : start + size] = [False] * size
        assert all(ranges.size_from(b, start) == size for size, b, start in free_runs(is_free))
