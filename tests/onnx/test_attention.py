"""onnxruntime's attention operators. ONNX's node cases cover the standard's."""

import numpy as np
import onnxruntime
import pytest

import vkengine as vke
import vkengine.ort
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


@pytest.mark.parametrize("operator", ["MultiHeadAttention", "DecoderMaskedMultiHeadAttention"])
@pytest.mark.parametrize("width", [1, 3])
def test_a_step_of_a_beam_search_in_a_shared_buffer(rng, operator, width):
    batch, room = 2 * width, 9
    new, bias = arrays(rng, *[(batch, 1, WIDTH)] * 3), random_array(rng, 3 * WIDTH)
    buffers, used = arrays(rng, *[(batch, HEADS, room, DEPTH)] * 2), np.int32([PAST])
    beams = rng.integers(width, size=(2, width, room), dtype=np.int32)
    inputs, options = [*new, bias, None, None, *buffers, used, beams], {}
    if operator != "MultiHeadAttention":
        inputs = [*new, None, None, *buffers, used, np.int32([width]), beams, bias]
        options = {"past_present_share_buffer": 1}
    model, feeds = node_model(MS + operator, inputs, fed=11, outputs=3, num_heads=HEADS, **options)
    names = [name for name, x in feeds.items() if x.ndim == 4]
    actual, expected = (
        run_in_place(api, model, feeds, names) for api in (vkengine.ort, onnxruntime)
    )
    assert_close(actual, expected)


def run_in_place(api, model, feeds, buffers, device="cpu"):
    """The outputs, where those after the first are bound to copies of these inputs."""
    session = api.InferenceSession(model, providers=["CPUExecutionProvider"])
    values = {name: api.OrtValue.ortvalue_from_numpy(x.copy(), device) for name, x in feeds.items()}
    binding = session.io_binding()
    binding.bind_output("y0")
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    for number, name in enumerate(buffers, 1):
        binding.bind_ortvalue_output(f"y{number}", values[name])
    session.run_with_iobinding(binding)
    return [binding.copy_outputs_to_cpu()[0], *(values[name].numpy().copy() for name in buffers)]


def test_attention_in_a_shared_buffer_equals_attention_with_a_growing_cache(rng):
    shapes = (BATCH, QUERIES, 5), (5, 3 * WIDTH), 3 * WIDTH, (2, BATCH, HEADS, 9, DEPTH)
    *layer, buffer = arrays(rng, *shapes)
    options = {"num_heads": HEADS, "unidirectional": 1, "outputs": 2, "fed": 7}
    model, feeds = node_model(MS + "Attention", [*layer, None, buffer[..., :PAST, :]], **options)
    y, present = reference_session(model).run(None, feeds)
    inputs = [*layer, None, buffer, None, np.int32(PAST)]
    model, feeds = node_model(MS + "Attention", inputs, past_present_share_buffer=1, **options)
    session = vke.Session(model)
    assert_close(session.run(None, feeds), [y, np.concatenate([present, buffer[..., KEYS:, :]], 3)])
    with pytest.raises(vke.InputError, match="9 positions cannot take 3 more after 7"):
        session.run(None, feeds | {"x6": np.array(7, np.int32)})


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


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_group_query_attention_in_shared_buffers(rng, device):
    new = arrays(rng, (1, 2, WIDTH), *[(1, 2, DEPTH)] * 2, *[(1, 1, 9, DEPTH)] * 2)
    inputs, options = [*new, np.int32([4]), np.int32(5)], {"num_heads": HEADS, "kv_num_heads": 1}
    model, feeds = node_model(MS + "GroupQueryAttention", inputs, fed=7, outputs=3, **options)
    actual = run_in_place(vkengine.ort, model, feeds, ["x3", "x4"], device)
    assert_close(actual, run_in_place(onnxruntime, model, feeds, ["x3", "x4"]))


def sliding_step(rng, cache, lengths, count, **options):
    batch, tables = len(lengths), arrays(np.random.default_rng(0), *[(32, DEPTH // 2)] * 2)
    new = arrays(rng, (batch, count, WIDTH), *[(batch, count, DEPTH)] * 2)
    inputs = [*new, *cache, np.int32(lengths) - 1, np.int32(max(lengths)), *tables]
    options |= {"num_heads": HEADS, "kv_num_heads": 1, "do_rotary": 1, "local_window_size": 4}
    return node_model(MS + "GroupQueryAttention", inputs, fed=7, outputs=3, **options)


@pytest.mark.parametrize("capacity", [4, 6])
def test_a_sliding_cache_has_onnxruntime_s_layout(rng, capacity):
    cache, total, session = arrays(rng, *[(1, 1, capacity, DEPTH)] * 2), 0, None
    for count in (3, 1, 1, 1, 1, 9, 2, 1):
        total += count
        model, feeds = sliding_step(rng, cache, [total], count, sliding_window_cache=1)
        session = session or vke.Session(model)
        (y, *cache), expected = session.run(None, feeds), reference_session(model).run(None, feeds)
        held = total
        while held > capacity:
            held -= capacity - 3
        assert [x.shape for x in cache] == [x.shape for x in expected[1:]]
        assert_close([x[:, :, :held] for x in cache], [x[:, :, :held] for x in expected[1:]])
        assert_close([y], expected[:1])


def test_sliding_caches_of_different_lengths(rng):
    cache = arrays(rng, *[(3, 1, 6, DEPTH)] * 2)
    model, feeds = sliding_step(rng, cache, [2, 13, 9], 1, sliding_window_cache=1)
    actual, expected = (s.run(None, feeds) for s in (vke.Session(model), reference_session(model)))
    assert_close(actual[:1], expected[:1])
    for sequence, held in enumerate([2, 4, 6]):
        assert_close(*([x[sequence, :, :held] for x in run[1:]] for run in (actual, expected)))


@pytest.mark.parametrize("counts", [(2, 1, 1, 1, 1, 3), (7, 1, 1)])
def test_a_sliding_cache_may_start_empty(rng, counts):
    ours = whole = [np.zeros((1, 1, 0, DEPTH), np.float32)] * 2
    session = vke.Session(sliding_step(rng, ours, [1], 1, sliding_window_cache=1)[0])
    for count, total in zip(counts, np.cumsum(counts), strict=True):
        model, feeds = sliding_step(rng, whole, [total], count)
        expected, *whole = reference_session(model).run(None, feeds)
        y, *ours = session.run(None, feeds | {"x3": ours[0], "x4": ours[1]})
        assert_close([y], [expected])
    assert ours[0].shape[2] == max(4, counts[0])
    with pytest.raises(vke.InputError, match="neither the window of 4"):
        session.run(None, feeds | {"x3": ours[0][:, :, :3], "x4": ours[1][:, :, :3]})


@pytest.mark.parametrize("layout", [0, 1])
def test_rotary_embedding_with_three_positions(rng, layout):
    x, cos, sin = arrays(rng, (BATCH, QUERIES, WIDTH), (9, 7), (9, 7))
    inputs = [x, rng.integers(9, size=(3, BATCH, QUERIES)), cos, sin]
    options = {"mrope_section": [4, 2, 1], "num_heads": HEADS, "rotary_embedding_dim": 14}
    assert_matches_onnxruntime(
        MS + "MRotaryEmbedding", inputs, fed=2, mrope_layout=layout, **options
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


def test_any_number_but_zero_turns_a_flag_on(rng):
    x, cos, sin = arrays(rng, (1, 2, 8), (9, 4), (9, 4))
    results = []
    for flag in (1, -7):
        model, feeds = node_model(MS + "RotaryEmbedding", [x, [3], cos, sin], interleaved=flag)
        results.append(vke.Session(model).run(None, feeds))
    assert_close(*results, tolerance=0)


def test_a_mode_that_is_not_implemented_is_refused_at_load(rng):
    model, _ = node_model(
        MS + "Attention", arrays(rng, (1, 2, 4), (4, 12)), num_heads=1, do_rotary=1
    )
    with pytest.raises(vke.UnsupportedError, match="do_rotary"):
        vke.Session(model)
