"""The paths that kernels choose by a device's kind and size, taken on whichever device is at hand.

Software drivers need up to a minute to compile one tile of a GPU, so those tests are `large`.
"""

import cv2
import numpy as np
import pytest

import vkengine as vke
from image_support import assert_close
from layer_support import node_model, reference_session
from support import (
    PRODUCT_TOLERANCES,
    Tolerance,
    assert_accurate,
    assert_same,
    device_posing_as,
    random_array,
    softmax,
)
from vkengine.core.integers import round_up
from vkengine.kernels.matmul import packed_weights, tiles, tuning

GPU_FRAGMENT = 16  # The side of the cooperative matrices that the tiles of GPUs are made of.


def require_matrix_units(device):
    if "coopmat" not in device.info.features:
        pytest.skip("needs cooperative matrices")


def check_tile(rng, device, tile):
    """Pin `tile` as tuning would, for a product that ends inside a tile along every axis."""
    on_matrix_units = tile.shader == tiles.COOPMAT
    dtype = np.float16 if on_matrix_units else np.float32
    rows, columns, depth = tile.rows + 9, tile.columns + 7, 2 * tile.depth + 11
    a, b = random_array(rng, (rows, depth), dtype), random_array(rng, (depth, columns), dtype)
    problem = tiles.Problem(1, rows, columns, round_up(depth, tile.chunk), on_matrix_units)
    store = tuning.of(device.info)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(store, "tiles", {problem: tile})
        patch.setattr(store, "seen", {})
        result = vke.asarray(a, device=device) @ b
        assert problem in store.seen
    assert_accurate(result, a.astype(float) @ b, PRODUCT_TOLERANCES[dtype])


def test_every_tile_that_this_device_may_choose(rng, device):
    for on_matrix_units in {False, "coopmat" in device.info.features}:
        for tile in tiles.candidates(device.info, on_matrix_units):
            # A new device, because two tiles may give the same product, whose lowering is kept.
            check_tile(rng, device_posing_as(), tile)


def in_fragments_of(shape, tile):
    """The tile with as many fragments, subgroups and steps, for fragments of another shape."""
    down, across, deep = (GPU_FRAGMENT // side for side in shape)
    return tile._replace(
        rows=tile.rows // down,
        columns=tile.columns // across,
        depth=tile.depth // deep,
        part_rows=tile.part_rows // down,
        part_columns=tile.part_columns // across,
    )


# The others need operands of their own, and are in test_outer_products.py.
USUAL_TILES = [tile for tile in tiles._GPU_TILES if tile.shader not in (tiles.HALVES, tiles.DOTS)]


@pytest.mark.large
@pytest.mark.parametrize("tile", USUAL_TILES, ids=lambda tile: "-".join(map(str, tile)))
def test_every_tile_of_a_gpu(rng, tile):
    device = device_posing_as("discrete")
    if tile.shader == tiles.COOPMAT:
        require_matrix_units(device)
        tile = in_fragments_of(device.info.limits.matrix_shape, tile)
    assert tile.fits(device.info.limits)
    check_tile(rng, device, tile)


@pytest.mark.large
@pytest.mark.parametrize("tile", tiles._LEAN_TILES, ids=lambda tile: "-".join(map(str, tile)))
def test_every_tile_of_a_gpu_with_few_registers(rng, monkeypatch, tile):
    device = device_posing_as("discrete", registers=128)
    require_matrix_units(device)
    constants = tiles.strip_constants
    for module in (tiles, packed_weights):  # Such a GPU loads whole fragments.
        monkeypatch.setattr(
            module, "strip_constants", lambda limits: constants(limits) | {"CHUNK_FOR_EACH": False}
        )
    check_tile(rng, device, in_fragments_of(device.info.limits.matrix_shape, tile))


@pytest.mark.large
def test_a_layer_whose_tile_follows_its_size(rng, gpu_like):
    weights, bias = random_array(rng, (67, 131)), random_array(rng, 131)
    constants = [vke.asarray(each, device=gpu_like) for each in (weights, bias)]
    layer = vke.compile(lambda x: vke.nn.relu(x @ constants[0] + constants[1]))
    for rows in (1, 3, 37, 1201, 9001, 37):
        x = random_array(rng, (rows, 67))
        expected = np.maximum(x.astype(float) @ weights + bias, 0)
        result = layer(vke.asarray(x, device=gpu_like))
        assert_accurate(result, expected, PRODUCT_TOLERANCES[np.float32])


@pytest.mark.large
@pytest.mark.parametrize("side", [7, 75])
def test_a_convolution_in_the_tile_of_a_gpu(rng, gpu_like, side):
    x, weights = random_array(rng, (2, 13, side, side + 4)), random_array(rng, (37, 13, 3, 2))
    windows = np.lib.stride_tricks.sliding_window_view(x.astype(float), (3, 2), (2, 3))
    expected = np.einsum("nchwij,mcij->nmhw", windows, weights, optimize=True)
    result = vke.nn.conv2d(vke.asarray(x, device=gpu_like), weights)
    assert_accurate(result, expected, PRODUCT_TOLERANCES[np.float32])


@pytest.mark.large
def test_fused_attention_in_the_key_blocks_of_a_gpu(rng, gpu_like):
    require_matrix_units(gpu_like)
    q, (k, v) = (random_array(rng, shape, np.float16) for shape in [(2, 71, 16), (2, 2, 77, 16)])
    mask = random_array(rng, (71, 77))
    expected = softmax(q.astype(float) @ k.swapaxes(-1, -2) / 4 + mask) @ v
    attention = vke.compile(vke.nn.scaled_dot_product_attention, precision="fp16")
    with vke.profile(gpu_like) as profile:
        result = attention(vke.asarray(q, device=gpu_like), k, v, mask)
    assert "attention" in [kernel.name for kernel in profile.kernels]
    assert_accurate(result, expected, Tolerance(8e-4, 3e-3))


@pytest.mark.large
@pytest.mark.parametrize(
    ("queries", "keys", "depth", "causal"),
    [(1, 93, 64, False), (2, 1301, 64, False), (75, 75, 36, True)],
)
def test_attention_by_rows_in_the_workgroups_of_a_gpu(rng, gpu_like, queries, keys, depth, causal):
    q, (k, v) = random_array(rng, (3, queries, depth)), random_array(rng, (2, 3, keys, depth))
    mask = np.triu(np.full((queries, keys), -np.inf), 1) if causal else 0
    expected = softmax(q.astype(float) @ k.swapaxes(-1, -2) / np.sqrt(depth) + mask) @ v
    q = vke.asarray(q, device=gpu_like)
    with vke.profile(gpu_like) as profile:
        result = vke.nn.scaled_dot_product_attention(q, k, v, is_causal=causal)
    assert "attention_rows" in [kernel.name for kernel in profile.kernels]
    assert_accurate(result, expected, Tolerance(2e-6, 1e-5))


# In float16, the input, the weights and the result are each rounded once.
BY_PRECISION = {"fp32": Tolerance(1e-6, 5e-6), "fp16": Tolerance(8e-4, 3e-3)}


@pytest.mark.large
@pytest.mark.parametrize("precision", BY_PRECISION)
@pytest.mark.parametrize(("rows", "bits"), [(1, None), (3, None), (1, 4), (11, 8)])
def test_few_rows_times_weights_in_the_workgroups_of_a_gpu(rng, gpu_like, rows, bits, precision):
    depth, columns = 67 * 32, 37
    x = random_array(rng, (rows, depth))
    if bits is None:
        model, feeds = node_model("MatMul", [x, random_array(rng, (depth, columns))])
    else:
        codes = random_array(rng, (columns, 67, 4 * bits), np.uint8)
        scales = rng.uniform(0.01, 0.03, columns * 67).astype(np.float32)
        sizes = {"K": depth, "N": columns, "bits": bits, "block_size": 32}
        model, feeds = node_model("com.microsoft:MatMulNBits", [x, codes, scales], **sizes)
    with vke.profile(gpu_like) as profile:
        (result,) = vke.Session(model, precision, gpu_like).run(None, feeds)
    assert any(kernel.name.startswith("matmul_vector") for kernel in profile.kernels)
    assert_accurate(result, reference_session(model).run(None, feeds)[0], BY_PRECISION[precision])


@pytest.mark.large
@pytest.mark.parametrize("precision", BY_PRECISION)
def test_a_gated_layer_in_the_workgroups_of_a_gpu(rng, gpu_like, precision):
    x, weights = random_array(rng, (1, 1064)), random_array(rng, (2, 1064, 48)) / 32
    gate, up = (vke.asarray(each, device=gpu_like) for each in weights)

    def layer(x):
        x = vke.nn.rms_norm(x, 1064, eps=1e-5)
        return vke.nn.relu(x @ gate) * (x @ up)

    result = vke.compile(layer, precision=precision)(vke.asarray(x, device=gpu_like))
    opened, values = x.astype(float) / np.sqrt(np.mean(x * x, dtype=float) + 1e-5) @ weights
    twice = Tolerance(*(2 * bound for bound in BY_PRECISION[precision]))
    assert_accurate(result, np.maximum(opened, 0) * values, twice)


@pytest.fixture(scope="module", params=[1, 132], ids=["saturated", "mostly idle"])
def sized(request):
    """With one compute unit, small work is divided as a GPU divides large work."""
    return device_posing_as(compute_units=request.param)


@pytest.mark.parametrize(("shape", "axis"), [((3, 70_001), 1), ((9001, 23), 0), ((301, 499), None)])
def test_reductions(rng, sized, shape, axis):
    x = rng.integers(-99, 100, shape).astype(np.float32)  # Any order of summing is exact.
    assert_same(vke.sum(vke.asarray(x, device=sized), axis), x.sum(axis))


@pytest.mark.parametrize("side", [5, 17])
def test_pooling(rng, sized, side):
    x = random_array(rng, (2, 3, 7 * side, 15 * side))
    expected = x.reshape(2, 3, 7, side, 15, side).max((3, 5))
    assert_same(vke.nn.max_pool2d(vke.asarray(x, device=sized), side), expected)


def test_resizing(rng, sized):
    image = random_array(rng, (75, 67, 3))
    result = vke.image.resize(vke.asarray(image, device=sized), (211, 199))
    assert_close(result, cv2.resize(image, (199, 211)), atol=1e-4)


def test_the_range_for_dynamic_quantization(rng, sized):
    model, feeds = node_model("DynamicQuantizeLinear", [random_array(rng, 300_007)], outputs=3)
    _, scale, zero = vke.Session(model, device=sized).run(None, feeds)
    _, expected_scale, expected_zero = reference_session(model).run(None, feeds)
    assert (scale, zero) == (pytest.approx(expected_scale, rel=3e-7), expected_zero)


def test_integer_products(rng, sized):
    a, b = random_array(rng, (71, 45), np.uint8), random_array(rng, (45, 67), np.int8)
    model, feeds = node_model("MatMulInteger", [a, b])
    (result,) = vke.Session(model, device=sized).run(None, feeds)
    assert_same(result, a.astype(np.int32) @ b)
