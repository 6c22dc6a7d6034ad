"""Convolutions on matrix units whose taps share one copy of their pixels."""

import numpy as np
import pytest

import vkengine as vke
from support import PRODUCT_TOLERANCES, assert_accurate, device_posing_as, random_array
from vkengine.kernels.matmul import patches


def convolved(x, weights, padding, groups):
    padded = np.pad(x.astype(float), [(0, 0), (0, 0), (padding,) * 2, (padding,) * 2])
    windows = np.lib.stride_tricks.sliding_window_view(padded, weights.shape[2:], (2, 3))
    parts = zip(np.split(windows, groups, 1), np.split(weights, groups), strict=True)
    return np.concatenate([np.einsum("nchwij,mcij->nmhw", *x, optimize=True) for x in parts], 1)


def check(rng, monkeypatch, patch, shape, weight_shape, padding=1):
    device = device_posing_as()
    if "coopmat" not in device.info.features or not patches.suit(device.info.limits):
        pytest.skip("needs matrix units with a chunk of weights for each invocation")
    monkeypatch.setattr(patches, "_fastest", lambda *_: patch)
    x, weights = (random_array(rng, each, np.float16) for each in (shape, weight_shape))
    groups = shape[1] // weight_shape[1]
    expected = convolved(x, weights, padding, groups)
    residual = random_array(rng, expected.shape, np.float16)
    layer = vke.compile(lambda x, w, r: vke.nn.conv2d(x, w, padding=padding, groups=groups) + r)
    with vke.profile(device) as profile:
        result = layer(vke.asarray(x, device=device), weights, residual)
    assert any(kernel.name.startswith(patches.PATCHES) for kernel in profile.kernels)
    assert_accurate(result, expected + residual, PRODUCT_TOLERANCES[np.float16])


@pytest.mark.parametrize(
    ("shape", "weight_shape", "padding"),
    [
        ((2, 32, 9, 19), (37, 32, 3, 3), 1),
        ((1, 32, 5, 18), (6, 16, 2, 3), 0),
        ((3, 16, 1, 5), (16, 16, 3, 1), 2),
    ],
)
def test_windows_edges_and_groups(rng, monkeypatch, shape, weight_shape, padding):
    check(rng, monkeypatch, patches._SOFTWARE_PATCH, shape, weight_shape, padding)


@pytest.mark.large
@pytest.mark.parametrize("patch", patches._GPU_PATCHES, ids=lambda x: "-".join(map(str, x)))
def test_every_patch_of_a_gpu(rng, monkeypatch, patch):
    shape = (2, 32 * patch.slices, patch.lines + 3, 19)
    check(rng, monkeypatch, patch, shape, (16 * patch.columns + 5, shape[1], 3, 3))
