import functools

import numpy as np

import vkengine as vke
from support import PRODUCT_TOLERANCES, assert_accurate, device_posing_as, random_array

CHANNELS, FILTERS = 128, 132


@functools.cache
def small_device():
    return device_posing_as(compute_units=1)


def convolved(x, weights, padding):
    """By Winograd's method with an epilogue, and directly in float64."""
    device = small_device()
    constant = vke.asarray(weights, device=device)
    layer = vke.compile(lambda x: vke.nn.conv2d(x, constant, padding=padding) + x[:, :1, :1, :1])
    with vke.profile(device) as profile:
        result = layer(vke.asarray(x, device=device)).numpy()
    assert "winograd_results" in [kernel.name for kernel in profile.kernels]
    padded = np.pad(x.astype(float), [(0, 0), (0, 0), *[(side, side) for side in padding]])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    with np.errstate(invalid="ignore"):
        expected = np.einsum("nchwij,mcij->nmhw", windows, weights, optimize=True)
    return result, expected + x[:, :1, :1, :1]


def operands(rng):
    return random_array(rng, (2, CHANNELS, 23, 25)), random_array(rng, (FILTERS, CHANNELS, 3, 3))


def test_odd_sides_and_uneven_padding(rng):
    assert_accurate(*convolved(*operands(rng), (2, 0)), PRODUCT_TOLERANCES[np.float32])


def test_infinity_nan_and_huge_values_reach_only_their_own_windows(rng):
    x, weights = operands(rng)
    x[0, 5, 4, 4], x[0, 7, 9, 24], x[1, 1, 13, 6] = np.inf, -np.inf, np.nan
    x[1, 3, 19, 18:20] = 3e38, -3e38  # Their difference overflows.
    result, expected = convolved(x, weights / 100, (2, 0))
    special, huge = ~np.isfinite(expected), np.abs(expected) > 1e20
    np.testing.assert_array_equal(result[special], expected[special])
    for part in huge & ~special, ~huge & ~special:
        assert_accurate(result[part], expected[part], PRODUCT_TOLERANCES[np.float32])
