"""Attention that is spelled out must keep its meaning when it becomes one primitive."""

import numpy as np
import pytest

import vkengine as vke
from support import random_array, softmax
from vkengine import nn

LOWEST = float(np.finfo(np.float32).min)
TOLERANCES = {"fp32": 1e-5, "fp16": 1e-2}
MASKINGS = {
    "where": lambda xp, s, keep, pad: xp.where(keep, s, -np.inf),
    "fill": lambda xp, s, keep, pad: xp.where(~keep, -1e4, s),
    "add": lambda xp, s, keep, pad: s + xp.where(keep, 0.0, -np.inf).astype("f"),
    "add, where": lambda xp, s, keep, pad: xp.where(keep, s + pad, LOWEST),
    "where, add": lambda xp, s, keep, pad: xp.where(keep, s, LOWEST) + pad,
    "where, where": lambda xp, s, keep, pad: xp.where(pad < -9, LOWEST, xp.where(keep, s, -1e9)),
}


def check(attention, arrays, precision):
    """Compares with NumPy, NaN included, and returns the names of the kernels that ran."""
    with np.errstate(all="ignore"):
        expected = attention(np, softmax, *arrays)
    with vke.profile() as profile:
        result = vke.compile(lambda *xs: attention(vke, nn.softmax, *xs), precision)(*arrays)
    np.testing.assert_allclose(result.numpy(), expected, atol=TOLERANCES[precision])
    return [kernel.name for kernel in profile.kernels]


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("masking", MASKINGS)
def test_masks_hide_exactly_what_they_hid(rng, device, masking, precision):
    def attention(xp, softmax, q, k, v, keep, pad):
        return softmax(MASKINGS[masking](xp, q @ k.mT / 4, keep, pad)) @ v

    q, k, v = random_array(rng, (3, 2, 9, 16))
    keep, pad = rng.random((9, 9)) < 0.7, np.float32([LOWEST, 0, 0, 1, 0, 0, 0, 0, 0])
    k[0, 2], k[0, 3, 0], keep[:7, 2:4], keep[0] = np.nan, np.inf, False, False
    kernels = check(attention, (q, k, v, keep, pad), precision)
    assert ("attention" in kernels) == (precision == "fp16" and "coopmat" in device.info.features)


@pytest.mark.parametrize("precision", TOLERANCES)
def test_weights_that_are_nan_become_zero_whatever_the_cause(rng, precision):
    def attention(xp, softmax, q, k, v, mask):
        weights = softmax(q @ k.mT + mask)
        return xp.where(xp.isnan(weights), 0.0, weights) @ v

    q, k, v = random_array(rng, (3, 2, 37, 16)) / 2
    mask = np.zeros((37, 37), np.float32)
    q[:, 0], mask[1], mask[2, 5], mask[3, 20], v[1, 4, 7] = np.nan, -np.inf, np.inf, np.nan, np.nan
    check(attention, (q, k, v, mask), precision)


@pytest.mark.parametrize(
    ("precision", "size", "factor"),
    [("fp16", 1e5, 3e-6), ("fp16", 1e-7, 3e6), ("fp32", 1e25, 3e-26), ("fp32", 1e19, 0.1)],
)
def test_factors_stay_ahead_of_the_product(rng, precision, size, factor):
    def attention(xp, softmax, x, v):
        return softmax((x * factor) @ (x * factor).mT) @ v

    x, v = random_array(rng, (2, 9, 16))
    check(attention, (x * size, v), precision)


@pytest.mark.parametrize("precision", TOLERANCES)
def test_no_keys_give_zeros_after_a_larger_shape(rng, precision):
    attention = vke.compile(lambda q, x: nn.softmax(q @ x.mT) @ x, precision)
    attention(random_array(rng, (1, 3, 1, 65)), random_array(rng, (2, 3, 65, 65)))
    result = attention(random_array(rng, (1, 3, 1, 17)), random_array(rng, (1, 3, 0, 17)))
    np.testing.assert_array_equal(result.numpy(), np.zeros((1, 3, 1, 17)))


def test_a_query_of_nan_is_not_taken_for_a_masked_one(rng):
    q, k, v = random_array(rng, (3, 5, 7))
    q[0] = np.nan
    result = nn.scaled_dot_product_attention(q, k, v).numpy()
    assert np.isnan(result).all(axis=1).tolist() == [True, False, False, False, False]


@pytest.mark.parametrize("precision", TOLERANCES)
def test_weights_of_zero_give_positive_zeros(rng, precision):
    def attention(q, v):
        weights = nn.softmax(q @ v.mT)
        return vke.where(vke.isnan(weights), 0.0, weights) @ v

    q, v = np.full((9, 16), np.nan, np.float32), -1 - rng.random((9, 16), np.float32)
    assert vke.compile(attention, precision)(q, v).numpy().tobytes() == bytes(q.nbytes)
