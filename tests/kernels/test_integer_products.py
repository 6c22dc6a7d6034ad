"""Products of 8-bit integers on each tier of hardware, against NumPy."""

import numpy as np
import pytest

import vkengine as vke
from support import assert_same, device_posing_as, device_without, random_array
from vkengine.core.attributes import Window
from vkengine.kernels.probe import MatrixUnits
from vkengine.kernels.quantized import integer_tiles
from vkengine.ops.quantized.linear import quantize_dynamically
from vkengine.ops.quantized.products import integer_convolve, integer_matmul

TIERS = ["", "coopmat_int8", "coopmat_int8,int8_dot,narrow"]


def check_matmul(rng, device, rows, columns, depth, dtypes=(np.uint8, np.int8)):
    shapes = [(rows, depth), (depth, columns), (rows, 1), (columns,)]
    a, b, a_zero, b_zero = (
        random_array(rng, *each) for each in zip(shapes, dtypes * 2, strict=True)
    )
    bias = rng.integers(-(2**30), 2**30, columns, np.int32)
    result = integer_matmul(*[vke.asarray(x, device=device) for x in (a, b, a_zero, b_zero, bias)])
    assert_same(result, (a.astype(np.int32) - a_zero) @ (b.astype(np.int32) - b_zero) + bias)


def convolved(x, weights, window, groups):
    padded = np.pad(x, [(0, 0), (0, 0), *zip(window.pads_before, window.pads_after, strict=True)])
    patches = np.lib.stride_tricks.sliding_window_view(padded, window.spans, (2, 3))
    steps = (slice(None, None, step) for step in (1, 1, *window.strides, *window.dilations))
    parts = zip(np.split(patches[*steps], groups, 1), np.split(weights, groups), strict=True)
    return np.concatenate([np.einsum("nchwij,fcij->nfhw", *part) for part in parts], 1)


def check_convolution(rng, device, shape, filters, groups):
    window = Window((3, 2), (2, 1), (1, 2), (1, 0), (2, 1))
    x, x_zero = random_array(rng, shape, np.int8), random_array(rng, (), np.int8)
    weights = random_array(rng, (filters, shape[1] // groups, *window.kernel), np.uint8)
    zeros = random_array(rng, filters, np.uint8)
    operands = [vke.asarray(each, device=device) for each in (x, weights, x_zero, zeros)]
    centred = x.astype(np.int32) - x_zero, weights.astype(np.int32) - zeros[:, None, None, None]
    assert_same(integer_convolve(*operands, window, groups), convolved(*centred, window, groups))


@pytest.mark.parametrize("disabled", TIERS)
def test_each_tier_is_exact(rng, disabled):
    device = device_without(disabled)
    check_matmul(rng, device, 37, 71, 131)
    check_matmul(rng, device, 37, 135, 259)  # Software drivers have another tile for this size.
    check_convolution(rng, device, (2, 38, 7, 9), filters=10, groups=2)


def test_matrix_units_that_fail_their_check_are_not_used(rng, monkeypatch, caplog):
    device = device_posing_as()
    if "coopmat_int8" not in device.info.features:
        pytest.skip("needs int8 cooperative matrices")
    honest = MatrixUnits._run
    monkeypatch.setattr(MatrixUnits, "_run", lambda *arguments: honest(*arguments) + 1)
    with vke.profile(device) as profile:
        check_matmul(rng, device, 37, 71, 131)
    assert "int8 matrix units" in caplog.text
    assert profile.kernels[-1].name == integer_tiles.TILED


def test_work_beyond_one_binding(rng, small_bindings):
    check_matmul(rng, small_bindings, 37, 2111, 131)
    check_convolution(rng, small_bindings, (1, 38, 131, 83), filters=10, groups=2)


@pytest.mark.large
@pytest.mark.parametrize(
    "tile",
    integer_tiles._GPU_TILES + integer_tiles._LEAN_TILES,
    ids=lambda t: "-".join(map(str, t)),
)
def test_every_tile_of_a_gpu(rng, monkeypatch, tile):
    device = device_posing_as("discrete")
    if tile.shader == integer_tiles.COOPMAT and "coopmat_int8" not in device.info.features:
        pytest.skip("needs int8 cooperative matrices")
    if tile.shader == integer_tiles.COOPMAT:  # as many steps, for shallower fragments
        tile = tile._replace(depth=tile.depth * device.info.limits.int8_matrix_shape[2] // 32)
    assert tile.fits(device.info.limits)
    monkeypatch.setattr(integer_tiles, "choose", lambda *_: tile)
    check_matmul(rng, device, tile.rows + 9, tile.columns + 7, 2 * tile.depth + 11)
    check_convolution(rng, device, (2, 96, 7, 9), filters=72, groups=1)


@pytest.mark.parametrize("count", [1, 4099, 70001])
@pytest.mark.parametrize("shift", [-9, 0, 9])
def test_dynamic_quantization_spans_the_values_and_zero(rng, small_bindings, count, shift):
    padded = random_array(rng, count + 3) + np.float32(shift)
    x, padded[count:] = padded[:count], 1e9
    low, high = np.float32([min(x.min(), 0), max(x.max(), 0)])
    scale = (high - low) / np.float32(255)
    zero = np.rint(-low / scale)
    expected = np.clip(np.rint(x / scale) + zero, 0, 255).astype(np.uint8), scale, np.uint8(zero)
    results = quantize_dynamically(vke.asarray(padded, device=small_bindings)[:count])
    for actual, wanted in zip(results, expected, strict=True):
        assert_same(actual, wanted)
