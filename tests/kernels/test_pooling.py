import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import vkengine as vke
from support import assert_same, channels_last, device_posing_as, random_array
from vkengine.ops.nn import pooling as nn


def windows(x, size, kernel, stride, padding, dilation=1):
    """Each position, its window as (batch, channels, taps), and the taps' places in a plane."""
    places = np.arange(math.prod(x.shape[2:])).reshape(x.shape[2:])
    for position in np.ndindex(size):
        axes = [
            [at for tap in range(kernel) if 0 <= (at := p * stride - padding + tap * dilation) < n]
            for p, n in zip(position, x.shape[2:], strict=True)
        ]
        taps = places[np.ix_(*axes)].ravel()
        yield (..., *position), x.reshape(*x.shape[:2], -1)[..., taps], taps


@pytest.mark.parametrize(
    ("shape", "dtype", "place", "arguments", "size"),
    [
        ((2, 8, 9, 7), np.float16, channels_last, (3, 2, 1, 1, False), (5, 4)),
        ((2, 5, 8, 7), np.float32, channels_last, (3, 2, 0, 2, True), (3, 2)),
        ((1, 3, 5, 4, 7), np.int8, vke.asarray, (2, 2, 1, 1, True), (3, 3, 4)),
        ((2, 3, 700), np.float16, vke.asarray, (300, 170, 20, 1, False), (3,)),
    ],
)
def test_max_pool_and_its_indices(rng, shape, dtype, place, arguments, size):
    x = random_array(rng, shape, dtype)
    x = np.round(x) if dtype == np.float16 else x  # so that there are ties
    function = getattr(nn, f"max_pool{len(size)}d")
    values, indices = function(place(x), *arguments, return_indices=True)
    expected_values = np.empty((*shape[:2], *size), dtype)
    expected_indices = np.empty(expected_values.shape, np.int64)
    for position, window, taps in windows(x, size, *arguments[:4]):
        expected_values[position] = window.max(-1)
        expected_indices[position] = taps[window.argmax(-1)]
    assert_same(values, expected_values)
    assert_same(indices, expected_indices)


@pytest.mark.parametrize("layout", [vke.asarray, channels_last])
@pytest.mark.parametrize(
    ("width", "dtype", "window"), [(20, np.float16, (3, 2, 1)), (19, np.float32, (5, 1, 2))]
)
def test_small_windows_in_either_layout_on_a_busy_device(rng, width, dtype, window, layout):
    x = random_array(rng, (4, 64, 17, width), dtype) - 2
    x[0, :4, 5, 6], x[1, 0] = [np.nan, -np.nan, np.inf, -np.inf], -np.inf
    image = layout(x, device=device_posing_as(compute_units=1))
    maxima, means = nn.max_pool2d(image, *window), nn.avg_pool2d(image, *window, False, False)
    expected_maxima, expected_means = np.empty((2, *maxima.shape), dtype)
    for position, values, _ in windows(x, maxima.shape[2:], *window):
        expected_maxima[position] = values.max(-1)
        expected_means[position] = values.astype(float).mean(-1)
    assert_same(maxima, expected_maxima)
    assert_allclose(means, expected_means, rtol=8 * np.finfo(dtype).eps)


def test_a_window_far_larger_than_the_image_visits_only_the_image(rng):
    """Software drivers would cut a loop over all 25 million taps short."""
    x = random_array(rng, (2, 6, 7, 5))
    actual = nn.avg_pool2d(x, 5001, padding=2500, count_include_pad=False)
    assert_allclose(actual, x.mean((2, 3), keepdims=True), atol=1e-6)


@pytest.mark.parametrize("count_include_pad", [False, True])
def test_avg_pool(rng, count_include_pad):
    x = random_array(rng, (2, 6, 7, 5))
    expected = np.empty((2, 6, 4, 3))
    for position, window, taps in windows(x, (4, 3), 3, 2, 1):
        expected[position] = window.sum(-1) / (9 if count_include_pad else len(taps))
    actual = nn.avg_pool2d(channels_last(x), 3, 2, 1, count_include_pad=count_include_pad)
    assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "size"),
    [((2, 8, 7, 7), (1, 1)), ((1, 3, 5, 11), (7, 3)), ((1, 2, 3, 70001), (1, 2))],
)
def test_adaptive_avg_pool(rng, shape, size):
    x = random_array(rng, shape) + 1
    expected = np.empty((*shape[:2], *size))
    bounds = [
        [slice(i * n // count, math.ceil((i + 1) * n / count)) for i in range(count)]
        for n, count in zip(shape[2:], size, strict=True)
    ]
    for position, box in zip(np.ndindex(size), itertools.product(*bounds), strict=True):
        expected[..., *position] = x[..., *box].mean((2, 3), dtype=np.float64)
    assert_allclose(nn.adaptive_avg_pool2d(channels_last(x), size), expected, atol=1e-5)


def test_a_window_past_the_edge_counts_only_elements_and_padding():
    x = np.float32([[1, 2, 3, 4, 5]])
    assert_same(nn.avg_pool1d(x, 2, ceil_mode=True), np.float32([[1.5, 3.5, 5]]))
    assert_same(nn.max_pool1d(-x, 2, ceil_mode=True), np.float32([[-1, -3, -5]]))


def test_max_pool_keeps_nan_and_infinity():
    x = np.float32([[np.nan, 1, 2, np.nan, -np.inf, -np.inf]])
    assert_same(nn.max_pool1d(x, 2), np.float32([[np.nan, np.nan, -np.inf]]))


def test_the_result_keeps_channels_last(rng):
    pooled = nn.max_pool2d(channels_last(random_array(rng, (2, 8, 9, 7), np.float16)), 3, 2)
    assert pooled.content.layout.order() == (0, 2, 3, 1)


def test_an_input_larger_than_one_binding(rng, small_bindings):
    x = random_array(rng, (1, 8, 211, 197), np.float16)
    on_device = vke.asarray(x.transpose(0, 2, 3, 1), device=small_bindings).transpose(0, 3, 1, 2)
    assert_same(nn.max_pool2d(on_device, 3, 2, 1), nn.max_pool2d(channels_last(x), 3, 2, 1).numpy())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: nn.max_pool2d(x, 5), "does not fit"),
        (lambda x: nn.max_pool2d(x, 2, padding=2), "more than half"),
        (lambda x: nn.max_pool2d(x, (2, 2, 2)), "one integer or 2"),
        (lambda x: nn.avg_pool2d(x, 2, stride=0), "must be positive"),
        (lambda x: nn.avg_pool1d(x, 2), "2 or 3 axes"),
        (lambda x: nn.avg_pool2d(x.astype(np.int32), 2), "not int32"),
        (lambda x: nn.adaptive_avg_pool2d(x, 0), "must be positive"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(vke.InputError, match=message):
        call(np.zeros((1, 2, 4, 4), np.float32))
