import numpy as np
import pytest

import vkengine as vke
from support import (
    PRODUCT_TOLERANCES,
    assert_accurate,
    channels_last,
    device_posing_as,
    random_array,
)
from vkengine import nn


def reference(x, weights, stride=1, padding=0, dilation=1, groups=1):
    rank = x.ndim - 2
    strides, pads, dilations = (np.broadcast_to(v, rank) for v in (stride, padding, dilation))
    padded = np.pad(x.astype(float), [(0, 0), (0, 0), *((pad, pad) for pad in pads)])
    spans = (np.array(weights.shape[2:]) - 1) * dilations + 1
    windows = np.lib.stride_tricks.sliding_window_view(padded, spans, range(2, x.ndim))
    windows = windows[:, :, *(slice(None, None, step) for step in (*strides, *dilations))]
    summed = [1, *range(2 + rank, 2 + 2 * rank)], range(1, x.ndim)
    parts = zip(np.split(windows, groups, 1), np.split(weights, groups), strict=True)
    return np.moveaxis(np.concatenate([np.tensordot(*part, summed) for part in parts], -1), -1, 1)


def check_conv(rng, x_shape, weight_shape, options, dtype, device=None):
    x, weights = random_array(rng, x_shape, dtype), random_array(rng, weight_shape, dtype)
    conv = {3: nn.conv1d, 4: nn.conv2d, 5: nn.conv3d}[x.ndim]
    result = conv(vke.asarray(x, device=device), weights, **options)
    assert_accurate(result, reference(x, weights, **options), PRODUCT_TOLERANCES[dtype])


@pytest.mark.parametrize("dtype", PRODUCT_TOLERANCES)
@pytest.mark.parametrize(
    ("x_shape", "weight_shape", "options"),
    [
        ((2, 3, 17, 19), (13, 3, 3, 3), {"padding": 1}),
        ((1, 16, 11, 13), (24, 16, 3, 2), {"stride": (2, 1), "padding": (3, 0), "dilation": 2}),
        ((5, 8, 1, 1), (8, 8, 3, 3), {"padding": 1}),
        ((2, 19, 5, 7), (10, 19, 1, 1), {}),
        ((3, 6, 31), (9, 2, 5), {"groups": 3, "stride": 3}),
        ((1, 2, 5, 6, 7), (5, 2, 2, 3, 2), {"padding": 1}),
        ((2, 10, 9, 11), (10, 1, 3, 3), {"groups": 10, "padding": 1, "stride": 2}),
        ((1, 8, 45), (8, 1, 11), {"groups": 8, "padding": 7, "dilation": 2}),
    ],
)
def test_conv_matches_numpy(rng, x_shape, weight_shape, options, dtype):
    check_conv(rng, x_shape, weight_shape, options, dtype)


@pytest.mark.parametrize("layout", [vke.asarray, channels_last])
@pytest.mark.parametrize(
    ("shape", "kernel", "options"),
    [
        ((2, 10, 31, 37), (3, 3), {"stride": 2, "padding": 2}),
        ((2, 10, 31, 36), (3, 2), {"dilation": 2, "padding": 2}),
        ((2, 32, 17, 28), (5, 11), {"padding": (2, 5)}),
        ((1, 5, 4, 9, 20), (2, 3, 3), {"stride": (1, 1, 3), "padding": 1}),
    ],
)
def test_depthwise_in_either_layout_on_a_busy_device(rng, shape, kernel, options, layout):
    x, weights = random_array(rng, shape), random_array(rng, (shape[1], 1, *kernel))
    bias, options = random_array(rng, shape[1]), options | {"groups": shape[1]}
    convolved = reference(x, weights, **options)
    residual = random_array(rng, convolved.shape)
    conv = {4: nn.conv2d, 5: nn.conv3d}[x.ndim]
    layer = vke.compile(lambda x, *rest: conv(x, *rest[:2], **options) + rest[2])
    result = layer(layout(x, device=device_posing_as(compute_units=1)), weights, bias, residual)
    expected = (convolved.T + bias[:, None]).T + residual
    assert_accurate(result, expected, PRODUCT_TOLERANCES[np.float32])


def check_constant_filters(rng, x_shape, weight_shape, options, precision, device=None):
    dtype = {"fp32": np.float32, "fp16": np.float16}[precision]
    x, weights = random_array(rng, x_shape, dtype), random_array(rng, weight_shape, dtype)
    conv, filters = {3: nn.conv1d, 4: nn.conv2d}[x.ndim], vke.asarray(weights, device=device)
    compiled = vke.compile(lambda x: conv(x, filters, **options), precision=precision)
    result = compiled(vke.asarray(x, device=device))
    assert_accurate(result, reference(x, weights, **options), PRODUCT_TOLERANCES[dtype])


@pytest.mark.parametrize(
    ("x_shape", "weight_shape", "options", "precision"),
    [
        ((2, 3, 17, 19), (23, 3, 5, 7), {"padding": 3, "stride": 2}, "fp16"),
        ((2, 1, 45), (11, 1, 9), {"padding": 13, "dilation": 2}, "fp32"),
        ((1, 18, 5, 7), (32, 9, 3, 2), {"groups": 2}, "fp16"),
        ((1, 18, 5, 7), (10, 9, 3, 2), {"groups": 2}, "fp16"),
    ],
)
def test_constant_filters(rng, x_shape, weight_shape, options, precision):
    check_constant_filters(rng, x_shape, weight_shape, options, precision)


def test_first_layer_larger_than_one_binding(rng, small_bindings):
    options = {"padding": 2, "stride": 2}
    check_constant_filters(rng, (1, 3, 151, 157), (16, 3, 3, 5), options, "fp32", small_bindings)
    check_constant_filters(rng, (1, 1, 70_001), (8, 1, 7), options, "fp32", small_bindings)


def test_image_larger_than_one_binding(rng, small_bindings):
    options = {"padding": 2, "stride": 2}
    check_conv(rng, (2, 8, 101, 97), (8, 8, 5, 3), options, np.float32, small_bindings)


@pytest.mark.parametrize("dtype", PRODUCT_TOLERANCES)
def test_groups_and_weights_larger_than_one_binding(rng, small_bindings, dtype):
    check_conv(rng, (1, 6, 149, 131), (4, 3, 3, 3), {"groups": 2}, dtype, small_bindings)
    check_conv(rng, (1, 176, 4, 3), (93, 176, 3, 3), {}, dtype, small_bindings)


@pytest.mark.parametrize("dtype", PRODUCT_TOLERANCES)
def test_a_window_spread_over_more_than_one_binding(rng, small_bindings, dtype):
    check_conv(rng, (1, 8, 3, 97, 101), (2, 8, 3, 2, 1), {}, dtype, small_bindings)


def test_same_padding_of_an_even_kernel_is_longer_at_the_end(rng):
    x, weights, bias = (random_array(rng, shape) for shape in [(2, 9), (3, 2, 4), 3])
    expected = reference(np.pad(x, [(0, 0), (1, 2)])[None], weights)[0] + bias[:, None]
    assert_accurate(
        nn.conv1d(x, weights, bias, padding="same"), expected, PRODUCT_TOLERANCES[np.float32]
    )


@pytest.mark.parametrize(
    ("weight_shape", "options", "message"),
    [
        ((4, 2, 3, 3), {}, "do not fit an input of shape"),
        ((4, 3, 9, 9), {}, "larger than the padded input"),
        ((4, 3, 3, 3), {"stride": 0}, "must be positive"),
        ((4, 3, 3, 3), {"stride": 2, "padding": "same"}, "'same' at stride 1"),
        ((4, 3, 3, 3), {"bias": np.ones(3, np.float32)}, "one value for each channel"),
    ],
)
def test_bad_arguments_are_named(weight_shape, options, message):
    with pytest.raises(vke.InputError, match=message):
        nn.conv2d(np.ones((1, 3, 5, 5), np.float32), np.ones(weight_shape, np.float32), **options)
