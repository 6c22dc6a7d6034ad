import itertools
import json

import numpy as np
import pytest

import vkengine as vke
from support import assert_same, random_array, relative_error
from vkengine.executor import autotune
from vkengine.kernels.common import fragment_layout
from vkengine.kernels.matmul import cost_model, tiles, tuning
from vkengine.kernels.probe import MatrixUnits
from vkengine.runtime.device.info import DeviceInfo, Limits

DISCRETE = DeviceInfo(
    index=0,
    name="a large GPU",
    kind="discrete",
    driver="",
    features=frozenset({"coopmat"}),
    limits=Limits(2**32, 2**32, 16, 32, 128, (65535,) * 3, 1024, 48 << 10, 32, 132, (16, 16, 16)),
)


def test_lowerings_tell_apart_what_only_looks_the_same():
    x, y = vke.asarray([1.0, 2.0]), vke.asarray([10.0, 20.0])
    assert_same(vke.concat([x, x]), np.float32([1, 2, 1, 2]))
    assert_same(vke.concat([x, y]), np.float32([1, 2, 10, 20]))
    assert_same(np.signbit((x * 0.0).numpy()), np.array([False, False]))
    assert_same(np.signbit((x * -0.0).numpy()), np.array([True, True]))


@pytest.mark.parametrize("on_matrix_units", [False, True])
def test_tiles_shrink_until_the_device_is_busy(on_matrix_units):
    large, small = (tiles.Problem(1, n, n, 4096, on_matrix_units) for n in (4096, 256))
    assert cost_model.choose(DISCRETE, large).rows >= (128 if on_matrix_units else 64)
    assert cost_model.choose(DISCRETE, large).groups(large) <= 64 * 64
    assert cost_model.choose(DISCRETE, small).groups(small) >= 64


def test_quantized_weights_take_taller_tiles_than_floats():
    floats = tiles.Problem(1, 768, 4096, 4096, False, tiles.PAIRS)
    codes = floats._replace(has_codes=True)
    assert cost_model.choose(DISCRETE, codes).rows > cost_model.choose(DISCRETE, floats).rows


@pytest.mark.parametrize("unit", [1, 49, 197])
def test_sizes_that_follow_the_inputs_take_the_tile_of_their_bucket(unit):
    def nominal(count, fixed_size=unit * 384):
        return tuning.nominal(tiles.Problem(1, count * unit, 384, 64, True), fixed_size).rows

    assert [nominal(n) // unit for n in (1, 2, 3, 4, 5, 32, 33, 64)] == [1, 2, 4, 4, 8, 32, 64, 64]
    assert nominal(33, fixed_size=None) == 33 * unit


def test_arrangements_of_matrix_elements_are_described_or_refused():
    lane, element = np.ogrid[:32, :8]
    rows, columns = lane // 4 + element // 4 * 8, lane % 4 * 2 + element % 2 + element // 2 % 2 * 8
    places = np.full((2, 32, 9), -1.0)
    places[..., :8] = 16 * rows + columns
    found = fragment_layout.describe(places, DISCRETE.limits)
    assert found == (0x88880000, 0x98109810, 0x42100, 0x00042, 0x101, True)
    places[0, [5, 6]] = places[0, [6, 5]]
    assert fragment_layout.describe(places, DISCRETE.limits) is None


def test_wrong_matrix_units_are_left_unused(rng, monkeypatch):
    monkeypatch.setattr(MatrixUnits, "_run", lambda self, plan, result: np.zeros(result.shape))
    device, x = vke.Device(vke.default_device().info.index), random_array(rng, (40, 40), "f2")
    with vke.profile(device) as profile:
        result = vke.asarray(x, device=device) @ x
    assert tiles.COOPMAT not in [kernel.name for kernel in profile.kernels]
    assert relative_error(result, x.astype(float) @ x) < 1e-3


@pytest.fixture
def tuned_device(tmp_path, monkeypatch):
    monkeypatch.setenv("VKENGINE_CACHE", str(tmp_path))
    tuning.of.cache_clear()
    yield vke.Device(vke.default_device().info.index)
    tuning.of.cache_clear()


@pytest.mark.parametrize("sabotaged", [False, True])
def test_tuning_remembers_the_fastest_correct_tile(rng, monkeypatch, tuned_device, sabotaged):
    x = vke.asarray(random_array(rng, (8, 64)), device=tuned_device)
    # Each tile seems faster than the one before.
    durations = (100 * 0.9**number for number in itertools.count())

    def fake_time(device, dispatch):
        seconds = next(durations)
        if seconds == 100 or not sabotaged:
            device.stream.enqueue([dispatch])
        return seconds

    monkeypatch.setattr(autotune, "_time", fake_time)
    monkeypatch.setattr(autotune, "_HOPELESS", 1e9)
    (result,) = autotune.tune(lambda: x @ x.T, tuned_device)
    assert (result.tile == cost_model.choose(tuned_device.info, result.problem)) == sabotaged
    tuning.of.cache_clear()  # as in a new process
    with vke.profile(tuned_device) as profile:
        x @ x.T
    assert [kernel.name for kernel in profile.kernels] == [result.tile.shader]


def test_a_profile_names_counts_and_saves_its_kernels(tmp_path):
    x = vke.asarray(np.ones((16, 32), np.float32))
    with vke.profile() as profile:
        x @ x.T + 1
    product, addition = profile.kernels
    assert (product.flops, addition.bytes) == (2 * 16 * 16 * 32, 2 * 16 * 16 * 4)
    assert 0 < product.seconds <= addition.start
    assert product.name in str(profile)
    profile.save(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["name"] for event in events] == [product.name, "elementwise"]


def test_a_program_too_long_to_keep_recorded_still_runs(monkeypatch):
    monkeypatch.setattr("vkengine.runtime.device.quirks.most_recorded_dispatches", lambda info: 0)
    compiled, x = vke.compile(lambda x: vke.sum(x + 1)), np.ones(5, np.float32)
    assert_same(compiled(x), np.float32(10))
    assert_same(compiled(2 * x), np.float32(15))
