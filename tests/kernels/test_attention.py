import numpy as np
import pytest

import vkengine as vke
from support import Tolerance, assert_accurate, device_without, random_array, softmax
from vkengine.kernels.common import fragment_layout
from vkengine.nn import scaled_dot_product_attention as attention
from vkengine.ops.nn.attention import HeadAttention, key_spans

TOLERANCES = {np.float32: Tolerance(2e-6, 1e-5), np.float16: Tolerance(8e-4, 3e-3)}


def reference(q, k, v, mask=0.0):
    scores = q.astype(float) @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1]) + mask
    return softmax(scores) @ v


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(
    ("queries", "keys", "depth", "mask_shape"),
    [(71, 133, 64, None), (1, 70, 24, (2, 1, 1, 70)), (33, 36, 32, (33, 36)), (5, 3, 7, None)],
)
def test_attention_matches_numpy(rng, queries, keys, depth, mask_shape, dtype):
    q = 2 * random_array(rng, (2, 3, queries, depth), dtype)
    k, v = random_array(rng, (2, 2, 3, keys, depth), dtype)
    mask = random_array(rng, mask_shape) if mask_shape else None
    expected = reference(q, k, v, 0.0 if mask is None else mask)
    assert_accurate(attention(q, k, v, mask), expected, TOLERANCES[dtype])


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_causal_with_shared_key_heads(rng, dtype):
    q, (k, v) = (
        random_array(rng, (2, 4, 77, 32), dtype),
        random_array(rng, (2, 2, 2, 77, 32), dtype),
    )
    mask = np.triu(np.full((77, 77), -np.inf), 1)
    expected = reference(q, k.repeat(2, 1), v.repeat(2, 1), mask)
    result = attention(q, k, v, is_causal=True, enable_gqa=True)
    assert_accurate(result, expected, TOLERANCES[dtype])


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_a_query_that_sees_no_key_gives_zeros(rng, dtype):
    q, k, v = random_array(rng, (3, 100, 32), dtype)
    visible = np.ones((100, 100), bool)
    visible[0], visible[1, :-1] = False, False
    result = attention(q, k, v, visible).numpy()
    assert not result[0].any()
    assert_accurate(result[1], v[-1], TOLERANCES[dtype])


@pytest.mark.parametrize("change", [lambda found: found._replace(sums_lie_as_left=False), None])
def test_other_arrangements_of_matrix_elements(rng, monkeypatch, change):
    describe = fragment_layout.describe
    monkeypatch.setattr(
        fragment_layout, "describe", lambda *facts: change and change(describe(*facts))
    )
    q, k, v = random_array(rng, (3, 2, 37, 16), np.float16)
    on_new_device = vke.asarray(q, device=vke.Device(vke.default_device().info.index))
    result = attention(on_new_device, k, v)
    assert_accurate(result, reference(q, k, v), TOLERANCES[np.float16])


@pytest.mark.parametrize(
    ("queries", "keys", "heads", "depths", "window", "dtypes", "disabled"),
    [
        (1, 700, (6, 2), (64, 64), -1, "ee", ""),
        (1, 333, (5, 1), (256, 256), 100, "ef", ""),
        (3, 290, (2, 2), (36, 10), 7, "ff", "subgroups"),
        (1, 9, (4, 2), (96, 96), -1, "ee", "coopmat"),
        (70, 150, (2, 1), (32, 32), 40, "ee", ""),
        (21, 30, (2, 2), (32, 32), 4, "ee", "coopmat"),
        (2, 11, (1, 1), (520, 8), 3, "ff", ""),
    ],
)
def test_spans_of_keys(rng, queries, keys, heads, depths, window, dtypes, disabled):
    """Two sequences of different lengths in a cache, whose unused slots hold NaN."""
    q = 2 * random_array(rng, (2, heads[0], queries, depths[0]), dtypes[0])
    k, v = (random_array(rng, (2, heads[1], keys + 3, depth), dtypes[1]) for depth in depths)
    lengths = np.int32([keys, max(keys // 3, queries)])
    places = lengths[:, None] - queries + np.arange(queries)
    behind = places[:, None, :, None] - np.arange(keys)
    mask = np.where((behind >= 0) & ((behind <= window) | (window < 0)), 0, -np.inf)
    expected = reference(q, *(x[:, :, :keys].repeat(heads[0] // heads[1], 1) for x in (k, v)), mask)
    k[1, :, lengths[1] :] = np.nan
    if depths[0] <= 512:  # Deeper heads take a plain product, where 0 times NaN is NaN.
        v[1, :, lengths[1] :] = np.nan

    device = device_without(disabled) if disabled else None
    q, k, v, places, lengths = (vke.asarray(x, device=device) for x in (q, k, v, places, lengths))
    spans = key_spans(places, window, 0, lengths)
    result = HeadAttention(q, k[:, :, :keys], v[:, :, :keys], None, spans=spans).output()
    assert_accurate(result, expected, TOLERANCES[result.dtype.type])


def test_masks_when_keys_are_split(rng):
    q, (k, v) = random_array(rng, (3, 16)), random_array(rng, (2, 900, 16))
    mask = 30 * random_array(rng, (3, 900))
    mask[1, :800], mask[2] = -np.inf, -np.inf
    result = attention(q, k, v, mask).numpy()
    assert_accurate(result[:2], reference(q[:2], k, v, mask[:2]), TOLERANCES[np.float32])
    assert not result[2].any()


def test_few_queries_as_a_gpu_divides_them(rng, gpu_like):
    q, (k, v) = random_array(rng, (1, 4, 1, 40)), random_array(rng, (2, 1, 2, 1100, 40))
    result = attention(vke.asarray(q, device=gpu_like), k, v, enable_gqa=True)
    assert_accurate(result, reference(q, k.repeat(2, 1), v.repeat(2, 1)), TOLERANCES[np.float32])
