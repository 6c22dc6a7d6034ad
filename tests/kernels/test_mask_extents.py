"""Attention passes over parts of a spelled-out mask only where that cannot change the answer."""

import numpy as np
import pytest

import vkengine as vke
from support import random_array, relative_error

QUERIES, KEYS, DEPTH = 70, 531, 16
AHEAD = np.arange(KEYS) - np.arange(QUERIES)[:, None]


@pytest.fixture(scope="module")
def attend():
    def spelled_out(q, k, v, mask):
        return vke.nn.softmax(q @ k.mT * 0.25 + mask) @ v

    return vke.compile(spelled_out, "fp16")


def check(attend, q, k, v, mask):
    q, k, v = (x.astype(np.float16).astype(np.float32) for x in (q, k, v))
    with np.errstate(invalid="ignore"):
        scores = (q @ k.swapaxes(-1, -2) * np.float32(0.25) + mask).astype(float)
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        expected = weights / weights.sum(-1, keepdims=True) @ v
    actual = attend(q, k, v, mask.astype(np.float32)).numpy()
    np.testing.assert_array_equal(np.isnan(actual), np.isnan(expected))
    assert relative_error(np.nan_to_num(actual), np.nan_to_num(expected)) < 1e-3


@pytest.fixture
def operands(rng):
    return [random_array(rng, (2, length, DEPTH)) for length in (QUERIES, KEYS, KEYS)]


@pytest.mark.parametrize("penalty", [-np.inf, np.finfo(np.float32).min, -1e4, -3.0])
@pytest.mark.parametrize("first", [-QUERIES, 150], ids=["causal", "window"])
def test_a_band_of_keys(attend, operands, penalty, first):
    check(attend, *operands, np.where((first <= AHEAD) & (AHEAD <= 301), 0, np.float32(penalty)))


def test_holes_biases_and_rows_that_see_nothing(attend, operands, rng):
    mask = np.where(AHEAD <= 200, 0, -np.inf).astype(np.float32)
    mask[3, 77], mask[20, 5], mask[40, 500] = -np.inf, 4, 0
    mask[66] = np.finfo(np.float32).min
    mask[67], mask[68, 400] = -np.inf, np.nan
    check(attend, *operands, mask)


@pytest.mark.parametrize("which", [1, 2], ids=["key", "value"])
def test_nan_under_the_mask_still_spreads(attend, operands, which):
    operands[which][1, -1, 3] = np.nan
    check(attend, *operands, np.where(AHEAD <= 0, 0, np.float32(-np.inf)))


def test_a_score_may_outweigh_a_finite_mask(attend, operands):
    q, k, _ = operands
    q[0, :, 0], k[0, :, 0], k[0, -1, 0] = 300, 0, 300
    check(attend, *operands, np.where(AHEAD <= 0, 0, np.float32(-1e4)))
