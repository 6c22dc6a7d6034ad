"""The fused attention of devices without matrix units."""

import functools

import numpy as np
import pytest

import vkengine as vke
from support import Tolerance, assert_accurate, device_posing_as, random_array, softmax
from vkengine import nn
from vkengine.kernels.attention import dense
from vkengine.ops.nn.attention import HeadAttention, key_spans

TOLERANCES = {np.float32: Tolerance(2e-6, 1e-5), np.float16: Tolerance(8e-4, 3e-3)}


@functools.cache
def small_device(kind=None, registers=255):
    """With one compute unit, a few dozen queries fill it."""
    if "subgroups" not in vke.default_device().info.features:
        pytest.skip("needs subgroups")
    return device_posing_as(kind, matrix_shape=None, compute_units=1, registers=registers)


def fused(function, *arrays, device=None):
    device = device or small_device()
    with vke.profile(device) as profile:
        result = function(*[vke.asarray(x, device=device) for x in arrays])
    assert "attention_tiled" in [kernel.name for kernel in profile.kernels]
    return result.numpy()


def reference(q, k, v, mask=0.0):
    k, v = (x.repeat(q.shape[-3] // k.shape[-3], -3) for x in (k, v))
    return softmax(q.astype(float) @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1]) + mask) @ v


@pytest.mark.parametrize(
    ("keys", "depths", "mask_shape", "dtype"),
    [(37, (64, 64), None, np.float16), (45, (22, 7), (2, 1, 35, 45), np.float32)],
)
def test_attention_matches_numpy(rng, keys, depths, mask_shape, dtype):
    q = 2 * random_array(rng, (2, 3, 35, depths[0]), dtype)
    k, v = (random_array(rng, (2, 3, keys, depth), dtype) for depth in depths)
    masks = [random_array(rng, mask_shape)] if mask_shape else []
    result = fused(nn.scaled_dot_product_attention, q, k, v, *masks)
    assert_accurate(result, reference(q, k, v, *masks), TOLERANCES[dtype])


@pytest.mark.parametrize("dtype", [np.bool_, np.float16, np.float32])
def test_masks_whose_rows_start_anywhere(rng, dtype):
    q, (k, v) = random_array(rng, (3, 35, 8)), random_array(rng, (2, 3, 42, 8))
    for pitch, first in (44, 0), (44, 1), (45, 0):
        wide, columns = random_array(rng, (3, 35, pitch), dtype), np.s_[..., first : first + 42]

        def attention(q, k, v, wide, columns=columns):
            return nn.scaled_dot_product_attention(q, k, v, wide[columns])

        added = np.where(wide, 0, -np.inf) if dtype == np.bool_ else wide
        expected = reference(q, k, v, added[columns])
        assert_accurate(fused(attention, q, k, v, wide), expected, TOLERANCES[np.float32])


def test_causal_heads_beyond_one_band(rng):
    q, k, v = random_array(rng, (3, 1, 35, 150, 8))

    def attention(q, k, v, places):
        return HeadAttention(q, k, v, None, spans=key_spans(places, right=0)).output()

    expected = reference(q, k, v, np.triu(np.full((150, 150), -np.inf), 1))
    result = fused(attention, q, k, v, np.arange(150)[None])
    assert_accurate(result, expected, TOLERANCES[np.float32])


def test_hidden_keys_may_be_nan_and_a_query_may_see_none(rng):
    q, k, v = random_array(rng, (3, 2, 41, 8))
    visible = rng.random((41, 41)) < 0.7
    visible[:, 5], visible[0] = False, False
    expected = reference(q[:, 1:], k, v, np.where(visible[1:], 0, -np.inf))
    k[:, 5] = np.nan
    result = fused(nn.scaled_dot_product_attention, q, k, v, visible)
    assert not result[:, 0].any()
    assert_accurate(result[:, 1:], expected, TOLERANCES[np.float32])


def test_weights_that_are_nan_can_become_zero(rng):
    def attention(q, k, v):
        weights = nn.softmax(q @ k.mT / 8**0.5)
        return vke.where(vke.isnan(weights), 0.0, weights) @ v

    q, k, v = random_array(rng, (3, 2, 41, 8))
    expected = reference(q, k, v)
    q[0, 3], q[1, 40, 0], expected[0, 3], expected[1, 40] = np.nan, np.inf, 0, 0
    assert_accurate(fused(vke.compile(attention), q, k, v), expected, TOLERANCES[np.float32])


@pytest.mark.parametrize(
    ("kind", "registers", "queries"),
    [
        (None, 64, 70),
        pytest.param("discrete", 255, 70, marks=pytest.mark.large),
        pytest.param("discrete", 255, 141, marks=pytest.mark.large),
    ],
)
def test_windows_on_a_cache_with_shared_heads(rng, kind, registers, queries):
    """Two sequences of different lengths, whose unused slots hold NaN."""
    q, (k, v) = random_array(rng, (2, 4, queries, 24)), random_array(rng, (2, 2, 2, 190, 24))
    lengths = np.int32([187, 150])
    places = lengths[:, None] - queries + np.arange(queries)
    behind = places[:, None, :, None] - np.arange(190)
    expected = reference(q, k, v, np.where((behind >= 0) & (behind <= 40), 0, -np.inf))
    k[1, :, 150:] = v[1, :, 150:] = np.nan

    def attention(q, k, v, places, lengths):
        return HeadAttention(q, k, v, None, spans=key_spans(places, 40, 0, lengths)).output()

    result = fused(attention, q, k, v, places, lengths, device=small_device(kind, registers))
    assert_accurate(result, expected, TOLERANCES[np.float32])


@pytest.mark.parametrize("compute_units", [1, 1000], ids=["filled", "mostly idle"])
def test_long_attention_stores_no_scores(rng, compute_units):
    device = device_posing_as(matrix_shape=None, compute_units=compute_units)
    q, k, v = random_array(rng, (3, 1, 3001, 4))
    before = device.stats().bytes_in_use
    compiled = vke.compile(nn.scaled_dot_product_attention)
    result = compiled(*[vke.asarray(x, device=device) for x in (q, k, v)]).numpy()
    assert device.stats().bytes_in_use - before < 3001**2
    assert_accurate(result[:, ::100], reference(q[:, ::100], k, v), TOLERANCES[np.float32])


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_heads_that_no_kernel_fuses_store_their_scores_in_parts(rng, monkeypatch, dtype):
    monkeypatch.setattr(dense, "_MOST_STORED_SCORES", 1000)
    monkeypatch.setattr(dense.rows, "suits", lambda *_: False)
    attention = vke.compile(
        nn.scaled_dot_product_attention, "fp16" if dtype == np.float16 else "fp32"
    )
    for queries in 37, 43, 3:
        q, k, v = (random_array(rng, (2, *x), dtype) for x in [(queries, 20), (45, 20), (45, 7)])
        mask = random_array(rng, (queries, 45), dtype)
        with vke.profile() as profile:
            result = attention(q, k, v, mask)
        parts = sum(kernel.name == "softmax" for kernel in profile.kernels)
        assert parts == (4 if queries > 3 else 1)
        assert_accurate(result, reference(q, k, v, mask), TOLERANCES[dtype])
