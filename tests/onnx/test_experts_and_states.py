"""What onnxruntime's model builder writes for mixtures of experts and for hybrid decoders."""

import numpy as np
import pytest

import vkengine as vke
from layer_support import assert_close, assert_matches_onnxruntime, node_model, reference_session
from support import counting, random_array, softmax

MS = "com.microsoft:"
EXPERTS, HIDDEN, INNER = 5, 64, 32
SWIGLU = {
    "activation_type": "swiglu",
    "swiglu_fusion": 1,
    "activation_alpha": 1.702,
    "activation_beta": 1.0,
    "swiglu_limit": 1.5,
}


def arrays(rng, *shapes):
    return [None if shape is None else random_array(rng, shape) for shape in shapes]


def tokens(rng, count):
    return [random_array(rng, (1, count, HIDDEN)) / 8, random_array(rng, (count, EXPERTS))]


def float_layers(rng, width):
    first, second = (EXPERTS, width, HIDDEN), (EXPERTS, HIDDEN, INNER)
    return arrays(rng, first, first[:2], second, second[:2])


def assert_matches_at_lengths(rng, model, precision="fp32", tolerance=1e-5):
    session, reference = vke.Session(model, precision), reference_session(model)
    for count in (1, 37):
        feeds = dict(zip(("x0", "x1"), tokens(rng, count), strict=True))
        assert_close(session.run(None, feeds), reference.run(None, feeds), tolerance)


@pytest.mark.parametrize(
    "options",
    [
        {"k": 1, "activation_type": "relu"},
        {"k": 3, "activation_type": "gelu", "normalize_routing_weights": 1},
        {"k": 2, "activation_type": "silu"},
        {"k": 2, "normalize_routing_weights": 1, **SWIGLU},
    ],
)
def test_float_experts(rng, options):
    layers = float_layers(rng, INNER * (2 if "swiglu_fusion" in options else 1))
    model, _ = node_model(MS + "MoE", [*tokens(rng, 1), *layers], fed=2, **options)
    assert_matches_at_lengths(rng, model)


def quantized_layers(rng, bits, block, has_zeros):
    layers, zeros = [], []
    for rows, depth in ((2 * INNER, HIDDEN), (HIDDEN, INNER)):
        shape = (EXPERTS, rows, depth // block) if block else (EXPERTS, rows)
        codes = random_array(rng, (EXPERTS, rows, depth * bits // 8), np.uint8)
        layers += [codes, random_array(rng, shape) / 2**bits, random_array(rng, shape[:2])]
        zeros.append(random_array(rng, (*shape[:-1], -(-shape[-1] * bits // 8)), np.uint8))
    return layers + [None] * 3 + (zeros if has_zeros else [None] * 2)


@pytest.mark.parametrize(
    ("bits", "block", "has_zeros", "precision"),
    [
        (4, 32, False, "fp16"),
        (4, 16, True, "fp32"),
        (8, 0, True, "fp32"),
        (4, 0, True, "fp32"),
        (2, 16, True, "fp32"),
    ],
)
def test_quantized_experts(rng, bits, block, has_zeros, precision):
    inputs = [*tokens(rng, 1), *quantized_layers(rng, bits, block, has_zeros)]
    options = {"k": 2, "expert_weight_bits": bits, "normalize_routing_weights": 1, **SWIGLU}
    model, _ = node_model(MS + "QMoE", inputs, fed=2, block_size=block or None, **options)
    assert_matches_at_lengths(rng, model, precision, 1e-5 if precision == "fp32" else 2e-3)


@pytest.mark.parametrize("normalize", [0, 1])
def test_experts_chosen_by_one_tensor_and_weighted_by_another(rng, normalize):
    shares = rng.random((3, EXPERTS), np.float32)
    inputs = [*tokens(rng, 3), *quantized_layers(rng, 4, 32, False), None, shares]
    options = {"k": 2, "block_size": 32, "normalize_routing_weights": normalize, **SWIGLU}
    assert_matches_onnxruntime(MS + "QMoE", inputs, fed=2, **options)


def test_the_forms_that_onnxruntime_runs_only_on_cuda(rng):
    """Gates and values apart or in halves, under the sparse mixer."""
    (x, logits), (both, _, down, _) = tokens(rng, 4), float_layers(rng, 2 * INNER)
    logits = 3 + logits / 20  # Some rivals are within the margin.
    expected = np.zeros((4, HIDDEN))
    for token, (row, scores) in enumerate(zip(x[0], logits.copy(), strict=True)):
        for _ in range(2):
            best = scores.argmax()
            share = softmax(scores[scores >= 0.98 * scores[best]]).max()
            gate, value = np.split(both[best] @ row, 2)
            expected[token] += share * down[best] @ (gate / (1 + np.exp(-gate)) * value)
            scores[best] = -np.inf
    gates, values = np.split(both, 2, 1)
    for layers, options in [
        ([gates, None, down, None, values], {"activation_type": "silu"}),
        ([both, None, down], {"activation_type": "swiglu", "swiglu_fusion": 2}),
    ]:
        inputs = [x, logits, *layers]
        model, feeds = node_model(MS + "MoE", inputs, fed=2, k=2, use_sparse_mixer=1, **options)
        assert_close(vke.Session(model).run(None, feeds), [np.float32(expected[None])])


def test_weights_that_were_packed_for_cuda_are_refused(rng):
    layers = quantized_layers(rng, 4, 32, False)
    layers[3] = layers[3].reshape(EXPERTS, INNER, HIDDEN // 2)
    model, feeds = node_model(MS + "QMoE", [*tokens(rng, 1), *layers], fed=2, **SWIGLU)
    with pytest.raises(vke.UnsupportedError, match="packed for CUDA"):
        vke.Session(model).run(None, feeds)


@pytest.mark.parametrize(
    ("rule", "query_heads", "key_heads", "decays"),
    [("gated_delta", 2, 2, 4), ("gated", 8, 4, 32), ("delta", 4, 4, None), ("linear", 4, 2, None)],
)
def test_linear_attention_over_a_prompt_and_later_steps(rng, rule, query_heads, key_heads, decays):
    state, session = random_array(rng, (2, 4, 8, 5)), None
    for length in (5, 1, 3):
        widths = 8 * query_heads, 8 * key_heads, 20, decays, 4 if "delta" in rule else None
        q, k, v, decay, beta = arrays(rng, *(w and (2, length, w) for w in widths))
        inputs = [q, k / 4, v, state, decays and -abs(decay), beta]
        options = {"q_num_heads": query_heads, "kv_num_heads": 4, "update_rule": rule}
        model, feeds = node_model(MS + "LinearAttention", inputs, fed=6, outputs=2, **options)
        session = session or vke.Session(model)
        expected = reference_session(model).run(None, feeds)
        assert_close(session.run(None, feeds), expected)
        state = expected[1]


def test_longer_sequences_take_no_more_dispatches(rng):
    counts = []
    for length in (3, 200):
        options = {"q_num_heads": 2, "kv_num_heads": 2, "update_rule": "linear", "version": 27}
        inputs = arrays(rng, *[(1, length, 16)] * 3)
        model, feeds = node_model("LinearAttention", inputs, fed=3, outputs=2, **options)
        with counting() as rise:
            vke.Session(model).run(None, feeds)
        counts.append(rise.dispatches)
    assert counts[0] == counts[1] > 0


@pytest.mark.parametrize(
    ("operator", "shapes", "options"),
    [
        ("CausalConvWithState", [(2, 5, 1), (5, 1, 4), 5, (2, 5, 3)], {"activation": "silu"}),
        ("CausalConvWithState", [(2, 5, 7), (5, 1, 3)], {"dilation": 2}),
        ("CausalConvWithState", [(2, 7, 2, 3), (6, 1, 3), 6, (2, 2, 2, 3)], {"channels_last": 1}),
        ("LinearAttentionGate", [(2, 3, 5), 5, 5, (2, 3, 5)], {}),
        ("GatedRMSNorm", [(2, 3, 10), 5, (2, 3, 10)], {"outputs": 1}),
        ("GatedAdd", [(2, 3, 5), (2, 3, 5), (2, 3, 1)], {"outputs": 1}),
    ],
)
def test_the_layers_around_linear_attention(rng, operator, shapes, options):
    assert_matches_onnxruntime(MS + operator, arrays(rng, *shapes), **{"outputs": 2, **options})


def test_a_norm_that_is_gated_by_a_sigmoid(rng):
    x, scale, gate = inputs = arrays(rng, (3, 5), 5, (3, 5))
    model, feeds = node_model(MS + "GatedRMSNorm", inputs, activation="sigmoid")
    expected = x / np.sqrt(np.mean(x * x, 1, keepdims=True) + 1e-5) * scale / (1 + np.exp(-gate))
    assert_close(vke.Session(model).run(None, feeds), [expected])
