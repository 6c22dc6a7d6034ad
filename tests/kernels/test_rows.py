import numpy as np
import pytest

import vkengine as vke
from support import (
    assert_same,
    channels_last,
    device_posing_as,
    device_without,
    random_array,
    relative_error,
    softmax,
)
from vkengine import nn


def standardized(x, axes, centred=True, eps=1e-5):
    x = x.astype(float)
    x = x - x.mean(axes, keepdims=True) if centred else x
    return x / np.sqrt((x * x).mean(axes, keepdims=True) + eps)


@pytest.mark.parametrize("disabled", ["", "subgroups"])
@pytest.mark.parametrize(("shape", "axis"), [((301, 5), 1), ((3, 197, 2), 1), ((2, 9001), -1)])
def test_softmax_matches_numpy(rng, shape, axis, disabled):
    x = 10 * random_array(rng, shape)
    result = nn.softmax(vke.asarray(x, device=device_without(disabled)), axis)
    assert relative_error(result, softmax(x, axis)) < 1e-6


def test_log_softmax_keeps_what_softmax_would_lose():
    assert_same(nn.log_softmax([0.0, -1000.0]), np.float32([0, -1000]))


def test_a_row_of_the_lowest_floats_is_uniform():
    assert_same(nn.softmax(np.full(2, np.finfo(np.float32).min)), np.float32([0.5, 0.5]))


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float16, 2e-3)])
@pytest.mark.parametrize("length", [3, 768, 10007])
def test_layer_norm_matches_numpy(rng, length, dtype, tolerance):
    x = random_array(rng, (2, 5, length), dtype) + 10
    weight, bias = random_array(rng, (2, length), dtype)
    expected = standardized(x, -1) * weight + bias
    assert relative_error(nn.layer_norm(x, length, weight, bias), expected) < tolerance


def test_rms_norm_over_two_axes(rng):
    x = random_array(rng, (4, 3, 7)) + 1
    expected = standardized(x, (1, 2), centred=False)
    assert relative_error(nn.rms_norm(x, (3, 7), eps=1e-5), expected) < 1e-6


def test_group_norm_matches_numpy(rng):
    x, weight = random_array(rng, (2, 6, 5, 3)), random_array(rng, 6)
    expected = standardized(x.reshape(2, 3, -1), -1).reshape(x.shape) * weight[:, None, None]
    assert relative_error(nn.group_norm(x, 3, weight), expected) < 1e-6


def check_group_norm(rng, shape, groups, layout, dtype=np.float32, device=None):
    x = random_array(rng, shape, dtype) + 10 * random_array(rng, (*shape[:2], 1, 1), dtype)
    weight, bias = random_array(rng, (2, shape[1]), dtype)
    expected = standardized(x.reshape(shape[0], groups, -1), -1).reshape(shape)
    result = nn.group_norm(layout(x, device=device), groups, weight, bias)
    tolerance = 2e-3 if dtype == np.float16 else 1e-5
    assert relative_error(result, (expected.T * weight[:, None] + bias[:, None]).T) < tolerance


@pytest.mark.parametrize("layout", [vke.asarray, channels_last])
@pytest.mark.parametrize(
    ("shape", "groups", "dtype"),
    [
        ((2, 30, 7, 9), 3, np.float32),  # one dispatch
        ((1, 12, 68, 67), 2, np.float16),  # two
        ((2, 3, 301, 211), 3, np.float32),  # three
        ((2, 134, 23, 11), 2, np.float32),  # groups too wide to lie side by side
    ],
)
def test_group_norm_of_maps_in_either_layout(rng, shape, groups, dtype, layout):
    check_group_norm(rng, shape, groups, layout, dtype, device_posing_as(compute_units=2))


@pytest.mark.parametrize("shape", [(5, 8, 53, 51), (1, 8, 101, 97)])
def test_group_norm_beyond_one_binding(rng, small_bindings, shape):
    check_group_norm(rng, shape, 4, channels_last, device=small_bindings)


@pytest.mark.parametrize("layout", [vke.asarray, channels_last])
def test_a_value_that_is_not_finite_spoils_only_its_group(rng, layout):
    x = random_array(rng, (2, 30, 7, 9))
    x[0, 9, 6, 8], x[1, 20, 0, 0] = np.inf, np.nan
    spoiled = np.isnan(nn.group_norm(layout(x), 3).numpy()).reshape(2, 3, -1)
    assert_same(spoiled.mean(-1), np.float64([[1, 0, 0], [0, 0, 1]]))


@pytest.mark.parametrize(("channels", "centred"), [(19, True), (19, False), (5003, True)])
def test_a_norm_over_the_channels_of_planes_needs_no_transpose(rng, channels, centred):
    x, weight = random_array(rng, (2, channels, 5, 7)) + 10, random_array(rng, channels)
    norm = nn.layer_norm if centred else nn.rms_norm
    pixels = vke.moveaxis(vke.asarray(x), 1, -1)
    with vke.profile() as report:
        result = norm(pixels, channels, weight, eps=1e-5)
    assert {kernel.name for kernel in report.kernels} == {"normalize_slabs"}
    assert relative_error(result, np.moveaxis(standardized(x, 1, centred), 1, -1) * weight) < 1e-5


def test_rows_beyond_one_binding(rng, small_bindings):
    x = random_array(rng, (700, 197))
    assert relative_error(nn.softmax(vke.asarray(x, device=small_bindings)), softmax(x)) < 1e-6


def test_a_row_that_the_driver_would_cut_short_is_refused(monkeypatch):
    monkeypatch.setattr("vkengine.runtime.device.quirks.most_loop_turns", lambda info: 10)
    with pytest.raises(vke.UnsupportedError, match="softmax over 9,001 elements is too long"):
        nn.softmax(np.ones(9001, np.float32))
