import numpy as np
import pytest

import vkengine as vke
from support import PRODUCT_TOLERANCES, assert_accurate, assert_same, device_without, random_array
from vkengine.kernels.matmul import packed_weights, tiles


def check_product(rng, a_shape, b_shape, dtype, device=None):
    a, b = random_array(rng, a_shape, dtype), random_array(rng, b_shape, dtype)
    result = vke.matmul(vke.asarray(a, device=device), b)
    assert result.dtype == dtype
    assert_accurate(result, a.astype(float) @ b.astype(float), PRODUCT_TOLERANCES[dtype])


@pytest.mark.parametrize("dtype", PRODUCT_TOLERANCES)
@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((1, 1), (1, 1)),
        ((131,), (131, 67)),
        ((67, 131), (131,)),
        ((3, 37, 53), (53, 41)),
        ((2, 1, 19, 40), (3, 40, 24)),
        ((5, 1, 16), (5, 16, 9)),
    ],
)
def test_matmul_matches_numpy(rng, a_shape, b_shape, dtype):
    check_product(rng, a_shape, b_shape, dtype)


def check_constant_weights(rng, a_shape, b_shape, device=None):
    a, b = random_array(rng, a_shape, np.float16), random_array(rng, b_shape, np.float16)
    weights = vke.asarray(b, device=device)
    result = vke.compile(lambda x: x @ weights, precision="fp16")(vke.asarray(a, device=device))
    assert_accurate(result, a.astype(float) @ b, PRODUCT_TOLERANCES[np.float16])


@pytest.mark.parametrize(
    ("a_shape", "b_shape"), [((1, 75), (75, 41)), ((2, 3, 9, 8), (3, 8, 1)), ((20, 1), (1, 16))]
)
def test_packed_weights(rng, a_shape, b_shape):
    check_constant_weights(rng, a_shape, b_shape)


def test_strips_where_invocations_hold_other_shares(rng, monkeypatch):
    constants = tiles.strip_constants
    for module in (tiles, packed_weights):
        monkeypatch.setattr(
            module, "strip_constants", lambda limits: constants(limits) | {"CHUNK_FOR_EACH": False}
        )
    check_product(rng, (45, 70), (70, 40), np.float16)


def test_half_without_matrix_units(rng):
    check_product(rng, (45, 70), (70, 33), np.float16, device_without("coopmat,narrow"))


@pytest.mark.parametrize("dtype", PRODUCT_TOLERANCES)
def test_what_lies_beside_a_slice_is_not_summed(rng, dtype):
    a, b = np.full((2, 40, 16), np.nan, dtype)
    a[:, :13], b[:, :13] = random_array(rng, (2, 40, 13), dtype)
    result = vke.matmul(vke.asarray(a)[:, :13], vke.asarray(b)[:, :13].T)
    assert_accurate(result, a[:, :13].astype(float) @ b[:, :13].T, PRODUCT_TOLERANCES[dtype])


def test_more_matrices_than_workgroups():
    ones = vke.asarray(np.ones((70000, 2, 2), np.float32))
    assert_same(ones @ ones, np.full((70000, 2, 2), 2, np.float32))


def test_a_sum_longer_than_a_software_driver_loops():
    a = vke.ones((4, 300_000))
    assert_same(a @ a.T, np.full((4, 4), 300_000, np.float32))


def test_weights_larger_than_one_binding(rng, small_bindings):
    check_product(rng, (3, 200), (200, 700), np.float32, small_bindings)
    check_product(rng, (700, 200), (200, 3), np.float32, small_bindings)
    check_product(rng, (11, 200), (200, 1401), np.float16, small_bindings)
    check_constant_weights(rng, (3, 3500), (3500, 75), small_bindings)


@pytest.mark.parametrize("dtype", PRODUCT_TOLERANCES)
def test_a_sum_longer_than_one_binding(rng, small_bindings, dtype):
    a, b, bias = (rng.integers(-2, 3, s).astype(dtype) for s in [(2, 3, 140_001), (140_001, 5), 5])
    layer = vke.compile(lambda x, weights, bias: vke.maximum(x @ weights + bias, 0))
    operands = [vke.asarray(x, device=small_bindings) for x in (a, b, bias)]
    exact = a.astype(float) @ b
    assert_same(operands[0] @ operands[1], exact.astype(dtype))
    assert_same(layer(*operands), np.maximum(exact + bias, 0).astype(dtype))


@pytest.mark.parametrize(("rows", "depth"), [(0, 4), (3, 0)])
def test_empty_operands(rows, depth):
    a, b = np.ones((rows, depth), np.float32), np.ones((depth, 5), np.float32)
    assert_same(vke.matmul(a, b), a @ b)


def test_integers_are_exact(rng):
    a, b = random_array(rng, (2, 5, 7), np.int64), random_array(rng, (7, 3), np.int64)
    assert_same(vke.matmul(a, b), a @ b)


def test_mismatched_sizes_are_named():
    with pytest.raises(vke.InputError, match=r"\(2, 3\) and \(4, 5\) differ"):
        vke.matmul(np.ones((2, 3), np.float32), np.ones((4, 5), np.float32))
