"""What one set of sizes takes over from earlier ones must be what it would have planned itself."""

import numpy as np
import pytest

import vkengine as vke
from onnx_text import parse
from runtime_support import KIB, open_device
from support import assert_same, random_array, relative_error, softmax
from vkengine.array.compiled import Compiled
from vkengine.runtime.device import quirks

# They cross alignment classes, outgrow their room, shrink again and become empty.
LENGTHS = [8, 12, 16, 7, 9, 33, 34, 1, 2, 0, 5, 64, 3, 35]


def attention(cache, new, weights):
    keys = vke.concat([cache, new @ weights])
    return vke.nn.softmax(new @ keys.T, -1) @ keys, keys


def test_a_cache_that_grows_and_shrinks(rng):
    compiled, weights = vke.compile(attention), random_array(rng, (8, 8))
    for length in LENGTHS:
        cache, new = random_array(rng, (length, 8)), random_array(rng, (2, 8))
        keys = np.concatenate([cache, new.astype(float) @ weights])
        for _ in range(2):
            attended, grown = compiled(cache, new, weights)
            assert relative_error(grown, keys) < 1e-6
            assert relative_error(attended, softmax(new @ keys.T) @ keys) < 1e-4


def test_numbers_and_tables_that_follow_from_sizes(rng):
    def function(x):
        size = x.shape[0]
        return x * size, vke.asarray([size, 7]) + 1, (x * x + 1) * ((size - 10) * 0.0)

    compiled = vke.compile(function)
    for length in [*LENGTHS, *LENGTHS]:
        x = rng.integers(-9, 9, length).astype(np.float32)
        scaled, table, zeros = compiled(x)
        assert_same(scaled, x * length)
        assert table.tolist() == [length + 1, 8]
        assert_same(np.signbit(zeros.numpy()), np.full(length, length < 10))


def test_sizes_that_come_to_need_windows(rng, small_bindings):
    compiled = vke.compile(lambda x: vke.concat([x + 1, x]))
    for count in (20, 24, 28, 40, 63, 64, 65, 70, 150, 30):
        x = random_array(rng, (count * KIB,))
        assert_same(compiled(vke.asarray(x, device=small_bindings)), np.concatenate([x + 1, x]))


def test_a_bad_index_is_reported_with_the_present_size():
    session = vke.Session(parse("(float[n] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }"))
    for length in (4, 8, 12, 6):
        table = np.arange(length, dtype=np.float32)
        assert_same(session.run(None, {"x": table, "i": np.array([-1])})[0], table[-1:])
        with pytest.raises(vke.InputError, match=f"index 12 .* of size {length}"):
            session.run(None, {"x": table, "i": np.array([12])})


def test_a_new_size_only_fills_a_table():
    device = open_device()
    compiled = Compiled(lambda x: vke.concat([x * 3, x + x.shape[0]])[1:] * 2, device=device)

    def check(rows):
        x = np.arange(rows * 64, dtype=np.float32).reshape(rows, 64)
        assert_same(compiled(x), np.concatenate([x * 3, x + rows])[1:] * 2)

    check(20)
    check(21)
    before = device.stats()
    for rows in (22, 30, 5, 21, 57):
        check(rows)
    after = device.stats()
    assert (after.schedules, after.recordings) == (before.schedules, before.recordings)
    assert after.pipelines == before.pipelines


def test_runs_at_different_sizes_can_be_in_flight_together():
    compiled = vke.compile(lambda x: vke.sum(x[1:]) + vke.asarray([x.shape[0]]))
    results = [compiled(np.ones(length, np.int32)) for length in range(2, 60)]
    assert [result.item() for result in results] == [2 * length - 1 for length in range(2, 60)]


def test_resizing_needs_no_schedule_for_each_size(rng):
    device = open_device()

    def enlarged(x):
        return vke.nn.interpolate(x, scale_factor=2, mode="bilinear")

    compiled = Compiled(enlarged, device=device)
    for height, width in [(9, 9), (10, 13), (11, 7), (5, 11), (7, 9), (9, 13), (6, 7)]:
        x = random_array(rng, (1, 2, height, width))
        assert_same(compiled(x), enlarged(x).numpy())
    assert device.stats().schedules <= 3


def test_a_varying_grid_is_cut_for_the_device_and_its_watchdog(monkeypatch):
    monkeypatch.setattr(quirks, "submission_budget", lambda info: 400_000)
    device = open_device()
    compiled = Compiled(lambda x: x[1:] + 1, device=device)
    for length in (20_000, 30_000, 21_001, 1030, 2, 44_000):
        x, before = np.arange(length, dtype=np.float32), device.stats().dispatches
        assert_same(compiled(x), x[1:] + 1)
        assert device.stats().dispatches - before >= 8 * 2 * x.nbytes // 400_000


def test_a_profile_counts_the_work_of_the_present_size():
    compiled = vke.compile(lambda x: x + 1)
    for length in (8, 12, 20):
        with vke.profile() as profile:
            compiled(np.ones(length, np.float32))
        assert [kernel.bytes for kernel in profile.kernels] == [2 * 4 * length]


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_the_same_input_gives_the_same_bits_whatever_ran_before(rng, precision):
    weights = random_array(rng, (48, 40))

    def network(x):
        x = vke.nn.layer_norm(x @ weights, 40)
        return vke.nn.softmax(x @ x.T, -1) @ x, x.sum(0)

    inputs = [random_array(rng, (rows, 48)) for rows in (32, 37, 64, 20, 33)]
    seasoned = vke.compile(network, precision)
    for x in inputs:
        for result, fresh in zip(seasoned(x), vke.compile(network, precision)(x), strict=True):
            assert_same(result, fresh.numpy())


def test_a_sum_keeps_its_order_after_rows_of_odd_length(rng):
    seasoned, fresh = (vke.compile(lambda x: x.sum(-1)) for _ in range(2))
    for length in (37, 35):
        seasoned(random_array(rng, (63, length)))
    x = random_array(rng, (63, 32))
    assert_same(seasoned(x), fresh(x).numpy())


def test_room_to_spare_is_given_up_when_memory_is_short():
    compiled = Compiled(vke.max, device=open_device(memory_limit="1M"))
    for count in (180 * KIB, 200 * KIB):
        assert_same(compiled(np.arange(count, dtype=np.float32)), np.float32(count - 1))


def test_a_profiled_run_reads_the_last_elements_of_a_size_that_varies(rng):
    function = vke.compile(lambda x: -x)
    for length in 2, 7, 9:
        x = rng.standard_normal(length).astype(np.float16)
        with vke.profile():
            np.testing.assert_array_equal(function(x).numpy(), -x)


def test_large_results_are_copied_out_by_a_shader(rng, monkeypatch):
    monkeypatch.setattr("vkengine.executor.segment._FEWEST_SHADER_BYTES", 64)
    function = vke.compile(lambda x: (y := -x, y[2:], y[1:], y[:3]))
    for length in 40, 101, 70:
        x = rng.standard_normal(length).astype(np.float16)
        for result, expected in zip(function(x), (-x, -x[2:], -x[1:], -x[:3]), strict=True):
            np.testing.assert_array_equal(result.numpy(), expected)
