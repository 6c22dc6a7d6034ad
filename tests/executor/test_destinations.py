"""Large results that are written straight to their buffers."""

import numpy as np
import pytest

import vkengine as vke
from runtime_support import KIB, MIB, open_device
from support import assert_same, random_array
from vkengine.executor import destinations, segment


@pytest.fixture
def small_results_count(monkeypatch):
    """A buffer of 4 KiB earns a recording of one dispatch at its third use."""
    monkeypatch.setattr(destinations, "FEWEST_BYTES", 64)
    monkeypatch.setattr(destinations, "_BYTES_PER_DISPATCH", 12 * KIB)
    monkeypatch.setattr(segment, "_FEWEST_SHADER_BYTES", 64)  # so that copies count as dispatches


def test_one_kernel_with_a_large_result_needs_no_second(rng):
    on_device = vke.asarray(x := random_array(rng, 4 * MIB + 3))
    with vke.profile() as profile:
        result = vke.compile(lambda x: -x * 2)(on_device)
    assert len(profile.kernels) == 1
    assert_same(result, -x * 2)


def test_a_loop_stops_copying_and_then_stops_recording(rng, small_results_count):
    device, expected = open_device(), random_array(rng, KIB)
    x, function = vke.asarray(expected, device=device), vke.compile(lambda x: x + 1)
    dispatches, recordings = [], []
    for _ in range(16):
        before = device.stats()
        x, expected = function(x), expected + 1
        dispatches.append(device.stats().dispatches - before.dispatches)
        recordings.append(device.stats().recordings - before.recordings)
        assert_same(x, expected)
    assert dispatches[:2] == [2, 2]
    assert (dispatches[-4:], recordings[-4:]) == ([1] * 4, [0] * 4)


def test_results_that_are_all_kept_cost_no_recordings(rng, small_results_count):
    device, x = open_device(), random_array(rng, (9, KIB))
    function = vke.compile(lambda x: -x)
    results = [function(vke.asarray(row, device=device)) for row in x]
    assert device.stats().recordings <= 1
    assert_same(vke.stack(results), -x)


def test_results_that_share_their_memory_stay_apart(rng, small_results_count, monkeypatch):
    monkeypatch.setattr(destinations, "_BYTES_PER_DISPATCH", 0)

    def results(x, xp=vke):
        y = x * 2
        return y, y.reshape(-1), y[1:], y[:-1], y.T, y + 1, xp.concat([y, x]), x

    function, runs = vke.compile(results), []
    for length in 40, 40, 101, 70, 1, 0, 40:
        x = random_array(rng, (length, 3))
        runs.append((x, function(vke.asarray(x))))
    for x, found in runs:
        for result, expected in zip(found, results(x, np), strict=True):
            assert_same(result, expected)


def test_a_recording_keeps_no_result_alive(small_results_count):
    device = open_device()
    x, function = vke.zeros(MIB, device=device), vke.compile(lambda x: x + 1)
    result = function(x)
    device.synchronize()
    before = device.stats().bytes_in_use
    del result
    assert device.stats().bytes_in_use <= before - 4 * MIB
