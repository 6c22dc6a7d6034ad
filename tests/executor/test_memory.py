"""The order of a program's dispatches, and the sharing of its temporaries."""

import itertools

import numpy as np
import pytest

import vkengine as vke
from runtime_support import MIB, open_device
from support import assert_same, random_array, relative_error, softmax
from vkengine.executor.memory_plan import Temporary, in_waves, pack


def dispatch(a, b, out):
    return [(a, False), (b, False), (out, True)]


def conflict(first, second):
    return any(a is b and (writes or written) for a, writes in first for b, written in second)


def test_dispatches_that_conflict_keep_their_order_in_different_waves(rng):
    for _ in range(50):
        memories = [Temporary(1) for _ in range(rng.integers(3, 40))]
        dispatches = [dispatch(*rng.choice(memories, 3)) for _ in range(40)]
        waves = in_waves(dispatches)
        wave_of = {item: number for number, wave in enumerate(waves) for item in wave}
        assert sum(map(len, waves)) == len(wave_of) == len(dispatches)
        for (i, first), (j, second) in itertools.combinations(enumerate(dispatches), 2):
            assert wave_of[i] < wave_of[j] or not conflict(first, second)


def test_independent_branches_share_their_waves():
    source, dispatches = Temporary(1), []
    for _ in range(4):
        branch = [source, Temporary(1), Temporary(1), Temporary(1)]
        dispatches += [dispatch(x, x, y) for x, y in itertools.pairwise(branch)]
    assert [len(wave) for wave in in_waves(dispatches)] == [4, 4, 4]


@pytest.mark.parametrize("guard_bytes", [0, 256])
@pytest.mark.parametrize("chunk_bytes", [8192, MIB])
def test_temporaries_never_overlap_while_alive(rng, chunk_bytes, guard_bytes):
    for _ in range(25):
        memories = [Temporary(int(size)) for size in rng.integers(0, 5000, 40)]
        steps = [list(rng.choice(memories[start : start + 9], 4)) for start in range(36)]
        temporaries, needed = pack(steps, chunk_bytes, guard_bytes)
        assert set(temporaries) == set(itertools.chain(*steps))
        for step in range(len(steps)):
            alive = set(itertools.chain(*steps[: step + 1])) & set(itertools.chain(*steps[step:]))
            ranges = sorted((t.chunk, t.offset, t.offset + t.nbytes + guard_bytes) for t in alive)
            assert all(a[0] != b[0] or a[2] <= b[1] for a, b in itertools.pairwise(ranges))
            assert all(end <= needed[chunk] <= chunk_bytes for chunk, _, end in ranges)
            assert all(start % 256 == 0 for _, start, _ in ranges)


def test_a_chain_needs_room_for_two_links():
    links = [Temporary(1024) for _ in range(50)]
    assert pack(list(itertools.pairwise(links)), MIB)[1] == [2048]


def test_a_temporary_beyond_one_allocation_is_out_of_memory():
    with pytest.raises(vke.OutOfMemoryError, match="2,048 bytes"):
        pack([[Temporary(2048)]], 1024)


def test_a_compiled_function_reuses_the_memory_of_dead_results(rng):
    @vke.compile
    def chain(x):
        for _ in range(20):
            x = vke.nn.softmax(x, -1)
        return x

    expected = data = rng.standard_normal((64, 256)).astype(np.float32)
    for _ in range(20):
        expected = softmax(expected)
    x = vke.asarray(data, device=open_device())
    assert relative_error(chain(x), expected) < 1e-5
    assert x.device.stats().bytes_in_use <= 4 * data.nbytes


def column_totals(device, rows=1024):
    """A function whose only large memory is scratch: `rows` x 4 KiB of it."""
    x = vke.asarray(np.ones((rows, 1), np.float32), device=device)
    y = vke.asarray(np.ones(1024, np.float32), device=device)
    function = vke.compile(lambda x, y: vke.sum(x * y, axis=0))
    return lambda: assert_same(function(x, y), np.full(1024, rows, np.float32))


def test_functions_share_their_scratch_memory():
    device = open_device(memory_limit="6M")
    first, second = column_totals(device, 1000), column_totals(device, 1024)
    for run in (first, second, first):
        run()
    recordings = device.stats().recordings
    for run in (second, first, second):
        run()
    assert device.stats().recordings == recordings


def test_scratch_memory_is_given_up_when_cleared_short_or_dropped():
    device = open_device(memory_limit="6M")
    run = column_totals(device)
    for give_up in (device.pool.clear, lambda: device.pool.allocate(5 * MIB)):
        run()
        assert device.stats().bytes_in_use > 4 * MIB
        give_up()
        assert device.stats().bytes_in_use < MIB
    small = column_totals(device, 3)
    run()
    small()
    del run
    assert device.stats().bytes_in_use < MIB
    small()


@pytest.mark.parametrize(("precision", "share", "error"), [("fp32", 1, 1e-6), ("fp16", 0.5, 1e-3)])
def test_packed_weights_are_not_held_twice(rng, precision, share, error):
    device, data, x = open_device(), random_array(rng, (512, 512)), random_array(rng, (2, 512))
    weights = vke.asarray(data, device=device)
    function = vke.compile(lambda x: x @ weights, precision)  # noqa: F821
    function(vke.asarray(x, device=device))
    del weights
    device.synchronize()
    assert device.stats().bytes_in_use < 1.1 * share * data.nbytes
    assert relative_error(function(vke.asarray(x, device=device)), x.astype(float) @ data) < error
