"""onnxruntime's attention operators. ONNX's node cases cover the standard's."""

import numpy as np
import pytest

import vkengine as vke
from layer_support import assert_close, assert_matches_onnxruntime, node_model, reference_session
from support import random_array

MS = "com.microsoft:"
BATCH, QUERIES, PAST, HEADS, DEPTH = 2, 3, 4, 4, 16
WIDTH, KEYS = HEADS * DEPTH, PAST + QUERIES
MASKS = {
    "ends": np.int32([5, 7]),
    "ends and starts": np.int32([6, 7, 2, 0]),
    "keys": np.int32([[0, 1, 1, 0, 1, 1, 1], [1, 1, 1, 1, 1, 0, 0]]),
    "queries and keys": np.stack([np.tri(QUERIES, KEYS, k, np.int32) for k in (1, 3)]),
}


def arrays(rng, *shapes):
    return [None if shape is None else random_array(rng, shape) for shape in shapes]


@pytest.mark.parametrize("mask", MASKS)
def test_attention(rng, mask):
    x, weight, bias, past = arrays(
        rng, (BATCH, QUERIES, 5), (5, 3 * WIDTH), 3 * WIDTH, (2, BATCH, HEADS, PAST, DEPTH)
    )
    inputs = [x, weight / 4, bias, MASKS[mask], past]
    options = {"num_heads": HEADS, "unidirectional": int(mask == "keys"), "outputs": 2}
    assert_matches_onnxruntime(MS + "Attention", inputs, **options)


def test_attention_with_narrower_values_and_a_bias(rng):
    inputs = arrays(rng, (BATCH, 3, 5), (5, 20), 20, None, None, (1, 2, 3, 3))
    options = {"num_heads": 2, "qkv_hidden_sizes": [8, 8, 4], "scale": 0.1}
    assert_matches_onnxruntime(MS + "Attention", inputs, **options)


def test_multi_head_attention_with_a_cache(rng):
    inputs = [
        *arrays(rng, *[(BATCH, QUERIES, WIDTH)] * 3, 3 * WIDTH),
        MASKS["keys"],
        *arrays(rng, (BATCH, 1, QUERIES, KEYS), *[(BATCH, HEADS, PAST, DEPTH)] * 2),
    ]
    options = {"num_heads": HEADS, "unidirectional": 1, "outputs": 3}
    assert_matches_onnxruntime(MS + "MultiHeadAttention", inputs, fed=8, **options)


def test_multi_head_attention_to_heads_that_are_apart(rng):
    inputs = arrays(rng, (BATCH, QUERIES, WIDTH), *[(BATCH, HEADS, KEYS, DEPTH)] * 2, 3 * WIDTH)
    assert_matches_onnxruntime(MS + "MultiHeadAttention", inputs, fed=3, num_heads=HEADS)


def test_multi_head_attention_packed(rng):
    packed = random_array(rng, (BATCH, QUERIES, HEADS, 3, DEPTH))
    apart = [part.reshape(BATCH, QUERIES, WIDTH) for part in np.moveaxis(packed, 3, 0)]
    model, feeds = node_model(MS + "MultiHeadAttention", apart, fed=3, num_heads=HEADS)
    expected = reference_session(model).run(None, feeds)
    for inputs in ([packed], [apart[0], packed[:, :, :, 1:]]):
        model, feeds = node_model(MS + "MultiHeadAttention", inputs, fed=2, num_heads=HEADS)
        assert_close(vke.Session(model).run(None, feeds), expected)


@pytest.mark.parametrize(
    ("packed", "options"),
    [
        (False, {"do_rotary": 1}),
        (True, {"do_rotary": 1, "rotary_interleaved": 1, "local_window_size": 2}),
        (False, {"softcap": 2.0, "scale": 0.5, "smooth_softmax": 1}),
    ],
)
def test_group_query_attention_over_a_prompt_and_later_steps(rng, packed, options):
    tables = arrays(rng, *[(9, DEPTH // 2)] * 2) if "do_rotary" in options else []
    cache = [np.zeros((1, 2, 0, DEPTH), np.float32)] * 2
    session = None
    for count in (3, 1, 2):
        new = arrays(rng, (1, count, WIDTH), *[(1, count, 2 * DEPTH)] * 2)
        new = [np.concatenate(new, -1), None, None] if packed else new
        total = cache[0].shape[2] + count
        inputs = [*new, *cache, np.int32([total - 1]), np.int32(total), *tables]
        model, feeds = node_model(
            MS + "GroupQueryAttention",
            inputs,
            fed=7,
            outputs=3,
            num_heads=HEADS,
            kv_num_heads=2,
            **options,
        )
        session = session or vke.Session(model)
        expected = reference_session(model).run(None, feeds)
        assert_close(session.run(None, feeds), expected)
        cache = expected[1:]


def test_group_query_attention_with_sequences_of_different_lengths(rng):
    new = arrays(rng, (BATCH, 1, WIDTH), *[(BATCH, 1, DEPTH)] * 2, *[(BATCH, 1, PAST, DEPTH)] * 2)
    extras = arrays(rng, *[(9, DEPTH // 2)] * 2, None, (1, HEADS, 1, PAST + 1), HEADS)
    inputs = [*new, np.int32([2, PAST]), np.int32(PAST + 1), *extras]
    options = {"num_heads": HEADS, "kv_num_heads": 1, "do_rotary": 1, "outputs": 3}
    model, feeds = node_model(MS + "GroupQueryAttention", inputs, fed=7, **options)
    y, keys, _ = vke.Session(model).run(None, feeds)
    expected_y, expected_keys, _ = reference_session(model).run(None, feeds)
    # What a cache holds beyond a sequence's end is not specified.
    assert_close(
        [y, keys[0, :, :3], keys[1]], [expected_y, expected_keys[0, :, :3], expected_keys[1]]
    )


@pytest.mark.parametrize(
    ("shape", "position_ids", "options"),
    [
        ((BATCH, QUERIES, 32), [[4, 0, 2], [1, 2, 3]], {"interleaved": 1}),
        ((BATCH, HEADS, QUERIES, DEPTH), [2], {"rotary_embedding_dim": 8, "num_heads": HEADS}),
    ],
)
def test_rotary_embedding(rng, shape, position_ids, options):
    x, cos, sin = arrays(rng, shape, (9, 4), (9, 4))
    inputs = [x, np.int64(position_ids), cos, sin]
    assert_matches_onnxruntime(MS + "RotaryEmbedding", inputs, fed=2, **options)


def test_a_mode_that_is_not_implemented_is_refused_at_load(rng):
    model, _ = node_model(
        MS + "Attention", arrays(rng, (1, 2, 4), (4, 12)), num_heads=1, do_rotary=1
    )
    with pytest.raises(vke.UnsupportedError, match="do_rotary"):
        vke.Session(model)
