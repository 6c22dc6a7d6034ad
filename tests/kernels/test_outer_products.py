"""Products without matrix units: in float32, on pairs of float16, and by integer dot products."""

import functools
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest

import vkengine as vke
from layer_support import node_model, reference_session
from support import PRODUCT_TOLERANCES, Tolerance, assert_accurate, device_posing_as, random_array
from vkengine.kernels.matmul import tiles, tuning

# On pairs, quantized weights, the short sums and the result are each rounded.
TOLERANCES = {
    tiles.OUTER: PRODUCT_TOLERANCES[np.float32],
    tiles.HALVES: Tolerance(8e-4, 3e-3),
    tiles.DOTS: Tolerance(7e-3, 1.5e-2),
}


@functools.cache
def plain_device():
    has_dots = "int8_dot" in vke.default_device().info.features
    return device_posing_as(matrix_shape=None, fast_int8_dot=has_dots)


@contextmanager
def multiplying_with(shader, chosen=None):
    """A device whose products take a small tile of this shader, where their arithmetic allows."""
    device, tile = plain_device(), tiles.Tile(shader, 16, 16, 0, 4, 4, slices=2)
    limits = device.info.limits
    if not {tiles.HALVES: limits.fast_half_pairs, tiles.DOTS: limits.fast_int8_dot}.get(shader, 1):
        pytest.skip(f"the device cannot run {shader}")

    def choose(problem):
        assert shader in tiles._SHADERS[tiles.Problem(*problem).arithmetic]
        return chosen or tile._replace(depth=4 * tile.chunk)

    with mock.patch.object(tuning.of(device.info), "tile", choose), vke.profile(device) as profile:
        yield device
    assert shader in [kernel.name for kernel in profile.kernels]


def check_node(shader, operator, inputs, level=None, tile=None, **attributes):
    """The result, and onnxruntime's in float32. Only `tiles.OUTER` runs at precision "fp32"."""
    dtype, precision = (np.float32, "fp32") if shader == tiles.OUTER else (np.float16, "fp16")

    def model_in(dtype, **more):
        cast = [x.astype(dtype) if x.dtype.kind == "f" else x for x in inputs]
        return node_model(operator, cast, **attributes, **more)

    model, feeds = model_in(dtype, **({"accuracy_level": level} if level else {}))
    with multiplying_with(shader, tile) as device:
        (result,) = vke.Session(model, precision, device).run(None, feeds)
    model, feeds = model_in(np.float32)
    return result, reference_session(model).run(None, feeds)[0]


def check_blocks(rng, shader, x, bits, block, zeros, level, tile=None):
    columns, blocks = tile.columns + 7 if tile else 21, x.shape[-1] // block
    inputs = [x, random_array(rng, (columns, blocks, block * bits // 8), np.uint8)]
    inputs += [rng.uniform(0.01, 0.03, columns * blocks).astype(np.float16)]
    inputs += [random_array(rng, columns * -(-blocks * bits // 8), np.uint8)] * zeros
    sizes = {"K": x.shape[-1], "N": columns, "bits": bits, "block_size": block}
    return check_node(shader, "com.microsoft:MatMulNBits", inputs, level, tile, **sizes)


@pytest.mark.parametrize("shader", [tiles.OUTER, tiles.HALVES])
def test_a_strided_convolution_with_a_bias(rng, shader):
    inputs = [random_array(rng, x, np.float16) for x in [(2, 13, 9, 8), (21, 13, 3, 2), 21]]
    results = check_node(shader, "Conv", inputs, pads=[1, 0, 2, 1], strides=[2, 1])
    assert_accurate(*results, TOLERANCES[shader])


@pytest.mark.parametrize(
    ("shader", "bits", "block", "zeros", "level"),
    [
        (tiles.OUTER, 4, 32, True, 4),  # Precision "fp32" overrules the level.
        (tiles.HALVES, 4, 32, False, None),
        (tiles.HALVES, 8, 32, True, 4),  # These codes less their zeros do not fit a byte.
        (tiles.HALVES, 2, 16, False, None),
        (tiles.DOTS, 4, 32, True, 4),
        (tiles.DOTS, 8, 32, False, 4),
    ],
)
def test_weights_in_blocks(rng, shader, bits, block, zeros, level):
    x = random_array(rng, (37, 160), np.float16)
    assert_accurate(*check_blocks(rng, shader, x, bits, block, zeros, level), TOLERANCES[shader])


@pytest.mark.large
@pytest.mark.parametrize(
    "tile",
    [tile for tile in tiles._GPU_TILES if tile.shader in (tiles.HALVES, tiles.DOTS)],
    ids=lambda tile: "-".join(map(str, tile)),
)
def test_every_tile_of_a_gpu(rng, tile):
    # Bytes hold these exactly, and the zeros spare the short sums most of their roundings.
    x = np.float16(rng.choice([-1, 0, 0, 0, 0, 1], (tile.rows + 9, 2 * tile.depth + 32)))
    level = 4 if tile.shader == tiles.DOTS else None
    results = check_blocks(rng, tile.shader, x, 4, 32, False, level, tile)
    assert_accurate(*results, TOLERANCES[tiles.HALVES])


def test_bytes_keep_zeros_infinity_and_nan(rng):
    x = random_array(rng, (38, 160), np.float16)
    x[0], x[1, 7], x[2, 159], x[3, 40] = 0, np.inf, -np.inf, np.nan
    result, expected = check_blocks(rng, tiles.DOTS, x, 4, 32, True, 4)
    np.testing.assert_array_equal(result[:4], expected[:4])
    assert_accurate(result[4:], expected[4:], TOLERANCES[tiles.DOTS])


def scaled_product(a, b, factor):
    with multiplying_with(tiles.HALVES) as device:
        a, b = vke.asarray(a, device=device), vke.asarray(b, device=device)
        return vke.compile(lambda a: (a[:, :75] @ b[:75]) * factor, precision="fp16")(a).numpy()


@pytest.mark.parametrize(
    ("rows", "scale", "factor"), [(35, 300, 2**-12), (36, 2e-4, 2**15)], ids=["over", "under"]
)
def test_short_sums_that_leave_the_range_of_float16(rng, rows, scale, factor):
    a, b = (np.float16(scale * random_array(rng, shape)) for shape in [(rows, 80), (80, 21)])
    expected = a[:, :75].astype(float) @ b[:75] * factor
    assert_accurate(scaled_product(a, b, factor), expected, PRODUCT_TOLERANCES[np.float16])


def test_pairs_keep_infinity_and_nan_and_sum_nothing_beside_a_slice(rng):
    a, b = (random_array(rng, shape, np.float16) for shape in [(37, 80), (80, 21)])
    a[0, 74], a[1, 3], a[:, 75:] = np.inf, np.nan, np.nan
    result, expected = scaled_product(a, b, 2), a[:, :75].astype(float) @ b[:75] * 2
    np.testing.assert_array_equal(result[:2], expected[:2])
    assert_accurate(result[2:], expected[2:], TOLERANCES[tiles.HALVES])


@pytest.mark.parametrize("shader", [tiles.OUTER, tiles.HALVES])
def test_a_convolution_writes_its_own_pixel_shuffle(rng, shader):
    x, weights = (random_array(rng, s, np.float16) for s in [(2, 5, 7, 8), (8, 4, 2, 3)])

    def enlarged(x):
        y = vke.nn.conv_transpose2d(vke.moveaxis(x, -1, 1), weights, stride=(2, 3))
        return vke.moveaxis(y, 1, -1)

    with multiplying_with(shader) as device:
        function, image = vke.compile(enlarged, "fp16"), vke.asarray(x, device=device)
        function(image)
        before = device.stats().dispatches
        result = function(image)
        assert device.stats().dispatches == before + 1
    expected = np.einsum("nhwc,cfij->nhiwjf", x.astype(float), weights).reshape(2, 10, 21, 4)
    assert_accurate(result, expected, TOLERANCES[tiles.HALVES])
