"""What ONNX's node cases leave out of convolutions, pools and norms, and the fused layers."""

import numpy as np
import pytest

import vkengine as vke
from layer_support import assert_close, assert_matches_onnxruntime, node_model, reference_session
from support import assert_same, random_array

MS = "com.microsoft:"


@pytest.mark.parametrize(
    ("operator", "shapes", "options"),
    [
        ("Conv", [(1, 4, 8, 7), (6, 2, 2, 4)], {"auto_pad": "SAME_LOWER", "group": 2}),
        ("Conv", [(2, 3, 10), (5, 3, 4), (5,)], {"auto_pad": "SAME_UPPER", "strides": [3]}),
        ("ConvTranspose", [(1, 2, 5), (2, 3, 5)], {"auto_pad": "SAME_LOWER", "strides": [2]}),
        ("ConvTranspose", [(1, 2, 5), (2, 3, 4)], {"output_shape": [9], "strides": [2]}),
        ("ConvTranspose", [(1, 2, 5), (2, 3, 4)], {"pads": [2, 0], "dilations": [2]}),
        ("MaxPool", [(2, 3, 5, 6)], {"kernel_shape": [2, 3], "storage_order": 1, "outputs": 2}),
        ("AveragePool", [(1, 5, 9)], {"kernel_shape": [3], "pads": [0, 2], "dilations": [2]}),
        ("LRN", [(2, 7, 3, 2)], {"size": 5, "alpha": 0.5}),
        ("Softmax", [(2, 3, 5)], {"version": 11}),
        ("Hardmax", [(2, 3, 5)], {"version": 11}),
        ("SimplifiedLayerNormalization", [(2, 3, 7), (7,)], {"epsilon": 0.1}),
        (MS + "BiasGelu", [(2, 7), (7,)], {}),
        (MS + "FastGelu", [(2, 7), (7,)], {}),
        (MS + "QuickGelu", [(2, 7)], {"alpha": 1.0}),
        (MS + "FusedMatMul", [(3, 2, 5), (2, 7, 5)], {"alpha": 0.5, "transBatchA": 1, "transB": 1}),
        (
            MS + "FusedGemm",
            [(5, 3), (5, 4), (4,)],
            {"transA": 1, "beta": 2.0, "activation": "LeakyRelu", "activation_alpha": 0.3},
        ),
        (
            MS + "FusedConv",
            [(1, 2, 5, 4), (3, 2, 3, 3), (3,), (1, 3, 3, 2)],
            {"activation": "Clip", "activation_params": [-1.0, 2.0]},
        ),
        (MS + "SkipLayerNormalization", [(2, 3, 7), (3, 7), (7,), (7,), (7,)], {"outputs": 4}),
        (MS + "SkipSimplifiedLayerNormalization", [(2, 3, 7), (2, 3, 7), (7,)], {"outputs": 4}),
    ],
)
def test_matches_onnxruntime(rng, operator, shapes, options):
    assert_matches_onnxruntime(operator, [random_array(rng, shape) for shape in shapes], **options)


def test_batch_normalization_with_statistics_for_each_element(rng):
    x, *statistics = (random_array(rng, shape) for shape in [(2, 3, 4), *[(3, 4)] * 4])
    assert_matches_onnxruntime(
        "BatchNormalization", [x, *map(abs, statistics)], version=7, spatial=0
    )


def test_embed_layer_normalization(rng):
    words, segments = rng.integers(11, size=(2, 5), dtype=np.int32), np.eye(2, 5, dtype=np.int32)
    weights = [random_array(rng, shape) for shape in [(11, 8), (9, 8), (2, 8), (8,), (8,)]]
    inputs = [words, segments, *weights, np.tri(2, 5, 2, np.int32)]
    assert_matches_onnxruntime(MS + "EmbedLayerNormalization", inputs, fed=2, outputs=3)


def test_bias_split_gelu(rng):
    x, bias = random_array(rng, (1, 3, 8)), random_array(rng, 8)
    values, gates = np.split(x + bias, 2, -1)
    gelu, feeds = node_model("Gelu", [gates])
    expected = values * reference_session(gelu).run(None, feeds)[0]
    model, feeds = node_model(MS + "BiasSplitGelu", [x, bias])
    assert_close(vke.Session(model).run(None, feeds), [expected])


def test_automatic_padding_follows_the_size_of_each_input(rng):
    options = {"auto_pad": "SAME_UPPER", "kernel_shape": [3], "strides": [2]}
    model, _ = node_model("MaxPool", [np.float32(0)], **options)
    session, reference = vke.Session(model), reference_session(model)
    for length in (7, 8, 1):
        feeds = {"x0": random_array(rng, (1, 2, length))}
        assert_close(session.run(None, feeds), reference.run(None, feeds))


@pytest.mark.parametrize(
    ("operator", "sign", "options", "expected"),
    [
        ("AveragePool", 1, {"count_include_pad": 1}, [1.5, 3.5, 5]),
        ("MaxPool", -1, {}, [-1, -3, -5]),
    ],
)
def test_a_window_past_the_edge(operator, sign, options, expected):
    x = sign * np.float32([[[1, 2, 3, 4, 5]]])
    model, feeds = node_model(operator, [x], kernel_shape=[2], strides=[2], ceil_mode=1, **options)
    assert_same(vke.Session(model).run(None, feeds)[0], np.float32([[expected]]))


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_softmax_of_a_fully_masked_row(precision):
    model, feeds = node_model("Softmax", [np.full((1, 2), np.finfo(np.float32).min)])
    assert_same(vke.Session(model, precision).run(None, feeds)[0], np.float32([[0.5, 0.5]]))
