import numpy as np
import pytest

import vkengine as vke
from support import PRODUCT_TOLERANCES, assert_accurate, device_posing_as, random_array


def scattered(x, weight, stride, padding, output_padding, groups, dilation):
    """The definition: each input element adds its weighted kernel to the result."""
    sizes, kernel = np.array(x.shape[2:]), np.array(weight.shape[2:])
    whole = (sizes - 1) * stride + (kernel - 1) * dilation + 1 + output_padding
    result = np.zeros((len(x), groups, weight.shape[1], *whole))
    x = x.reshape(len(x), groups, -1, *sizes).astype(np.float64)
    weight = weight.reshape(groups, -1, *weight.shape[1:])
    for tap in np.ndindex(*kernel):
        starts = np.multiply(tap, dilation)
        places = map(slice, starts, starts + (sizes - 1) * stride + 1, sizes * 0 + stride)
        result[..., *places] += np.einsum("ngc...,gcm->ngm...", x, weight[..., *tap])
    return result.reshape(len(x), -1, *whole)[
        ..., *map(slice, whole * 0 + padding, whole - padding)
    ]


@pytest.mark.parametrize(
    ("shape", "weight_shape", "dtype", "arguments"),
    [
        ((2, 5, 7, 6), (5, 8, 4, 3), np.float32, (2, 1, 1, 1, 1)),
        ((1, 6, 5, 3), (6, 4, 2, 2), np.float16, (2, 0, 0, 1, 1)),
        ((2, 6, 11), (6, 3, 5), np.float32, (3, 4, 2, 2, 2)),
        ((1, 5, 9), (5, 1, 3), np.float32, (5, 0, 0, 5, 1)),
        ((1, 2, 3, 4, 2), (2, 3, 2, 3, 2), np.float32, ((1, 2, 3), (0, 1, 0), 0, 1, (2, 1, 1))),
    ],
)
def test_matches_the_definition(rng, shape, weight_shape, dtype, arguments):
    x, weight = random_array(rng, shape, dtype), random_array(rng, weight_shape, dtype)
    expected = scattered(x, weight, *arguments)
    bias = random_array(rng, expected.shape[1], dtype)
    expected += bias.reshape(-1, *[1] * (x.ndim - 2))
    actual = getattr(vke.nn, f"conv_transpose{x.ndim - 2}d")(x, weight, bias, *arguments)
    assert actual.dtype == dtype
    assert_accurate(actual, expected, PRODUCT_TOLERANCES[dtype])


def test_patches_larger_than_one_binding(rng):
    x, weight = random_array(rng, (1, 3, 23, 9)), random_array(rng, (3, 4, 3, 3))
    on_device = vke.asarray(x, device=device_posing_as(binding_bytes=7024))
    actual = vke.nn.conv_transpose2d(on_device, weight, stride=2, padding=1)
    assert_accurate(actual, scattered(x, weight, 2, 1, 0, 1, 1), PRODUCT_TOLERANCES[np.float32])


def test_rows_of_patches_larger_than_one_binding(rng, small_bindings):
    x, weight = random_array(rng, (1, 3, 3, 2001)), random_array(rng, (3, 4, 3, 3))
    actual = vke.nn.conv_transpose2d(vke.asarray(x, device=small_bindings), weight, stride=2)
    assert_accurate(actual, scattered(x, weight, 2, 0, 0, 1, 1), PRODUCT_TOLERANCES[np.float32])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": 3}, "in 3 groups"),
        ({"output_padding": 1}, "below the stride"),
        ({"padding": 3}, "leaves a result"),
        ({"bias": np.float32([1, 2])}, "bias has shape"),
    ],
)
def test_bad_arguments(options, message):
    x, weight = np.ones((1, 2, 3, 3), np.float32), np.ones((2, 3, 2, 2), np.float32)
    with pytest.raises(vke.InputError, match=message):
        vke.nn.conv_transpose2d(x, weight, **options)
