"""What onnxruntime's tools write for channels-last networks, and for 16-bit quantization."""

import numpy as np
import pytest

import vkengine as vke
from layer_support import assert_close, assert_matches_onnxruntime, node_model, reference_session
from support import random_array

MS = "com.microsoft:"


def ours(operator, inputs, **options):
    model, feeds = node_model(MS + operator, inputs, **options)
    return vke.Session(model).run(None, feeds)


def standard(operator, inputs, **options):
    """onnxruntime has the operators under test only on GPUs."""
    model, feeds = node_model(operator, inputs, **options)
    return reference_session(model).run(None, feeds)[0]


def last(x):
    return np.moveaxis(x, 1, -1)


def test_a_convolution_with_channels_last(rng):
    x, weight, bias = (random_array(rng, shape) for shape in ((2, 4, 9, 7), (6, 2, 3, 2), (6,)))
    options = {"group": 2, "pads": [1, 0, 2, 1], "strides": [2, 1]}
    expected = standard("Conv", [x, weight, bias], **options)
    assert_close(ours("NhwcConv", [last(x), last(weight), bias], **options), [last(expected)])


@pytest.mark.parametrize("channels_last", [0, 1])
def test_a_group_norm(rng, channels_last):
    x, (scale, shift) = random_array(rng, (2, 6, 5, 3)), random_array(rng, (2, 6))
    laid_out = last if channels_last else np.asarray
    expected = standard("GroupNormalization", [x, scale, shift], num_groups=3)
    options = {"groups": 3, "activation": 0, "channels_last": channels_last}
    assert_close(ours("GroupNorm", [laid_out(x), scale, shift], **options), [laid_out(expected)])


@pytest.mark.parametrize("skip_shape", [(2, 5, 3, 6), (2, 1, 1, 6), (2, 6)])
def test_a_group_norm_of_a_sum(rng, skip_shape):
    x, skip = random_array(rng, (2, 5, 3, 6)), random_array(rng, skip_shape)
    scale, shift, bias = random_array(rng, (3, 6))
    total = x + skip.reshape(2, *(skip_shape[1:3] if skip.ndim == 4 else (1, 1)), 6) + bias
    y = last(
        standard("GroupNormalization", [np.moveaxis(total, -1, 1), scale, shift], num_groups=2)
    )
    results = ours(
        "SkipGroupNorm", [x, scale, shift, skip, bias], groups=2, activation=1, outputs=2
    )
    assert_close(results, [y / (1 + np.exp(-y)), total])


def test_a_bias_and_a_residual(rng):
    (x, skip), bias = random_array(rng, (2, 3, 5, 7)), random_array(rng, 7)
    assert_close(ours("BiasAdd", [x, bias, skip]), [x + bias + skip])


@pytest.mark.parametrize("dtype", [np.int16, np.uint16, np.int8])
def test_quantizing_along_an_axis(rng, dtype):
    scale, zero = np.float32([1e-5, 1e-3, 0.1]), np.array([3, 0, 100], dtype)
    assert_matches_onnxruntime(MS + "QuantizeLinear", [random_array(rng, (4, 3, 5)), scale, zero])
    codes = random_array(rng, (4, 5, 3), dtype)
    assert_matches_onnxruntime(MS + "DequantizeLinear", [codes, scale, zero], axis=2)


def test_a_quantized_convolution_with_channels_last(rng):
    x, weight = (random_array(rng, shape, np.uint8) for shape in ((2, 7, 6, 3), (5, 3, 3, 2)))
    scale, zero = np.float32(1 / 64), np.uint8(127)
    inputs = [x, scale, zero, weight, scale, zero, np.float32(0.25), zero]
    assert_matches_onnxruntime(MS + "QLinearConv", inputs, channels_last=1, pads=[1, 0, 1, 1])


def test_a_quantized_pool_with_channels_last(rng):
    x = random_array(rng, (2, 7, 6, 3), np.int8)
    options = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1]}
    assert_matches_onnxruntime(MS + "NhwcMaxPool", [x], **options)


def test_a_file_for_one_cpu_is_refused_with_advice():
    model, _ = node_model("com.microsoft.nchwc:ReorderInput", [np.ones((1, 8, 2, 2), np.float32)])
    with pytest.raises(vke.UnsupportedError, match="Load the original"):
        vke.Session(model)
