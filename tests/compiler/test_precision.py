"""What the graph shows that half precision would harm stays in float32, and nothing else does."""

import numpy as np
import pytest

import vkengine as vke
from support import assert_same, random_array, relative_error
from vkengine import nn

EYE = np.eye(16, dtype=np.float32)
FREQUENCIES = (1e4 ** -(np.arange(16) / 16)).astype(np.float32)[None]


def half(function, *arrays):
    return vke.compile(function, "fp16")(*arrays).numpy()


@pytest.mark.parametrize("dtype", [np.int64, np.float32])
def test_angles_from_a_product_are_exact(dtype):
    def rotary(xp, positions):
        return xp.cos(positions.astype(np.float32)[:, None] @ FREQUENCIES) @ EYE

    positions = np.arange(7000, 7016).astype(dtype)
    result = half(lambda x: rotary(vke, x), positions)
    np.testing.assert_allclose(result, rotary(np, positions), atol=2e-3)


def test_counts_are_exact_in_a_product():
    counts = np.arange(5001, 5257).reshape(16, 16)
    result = half(lambda x: (x.astype(np.float32) + 1) @ EYE, counts)
    assert_same(result, np.float32(counts + 1))


@pytest.mark.parametrize(
    "magnify",
    [
        lambda xp, x: xp.log(xp.maximum(x, 1e-20)),
        lambda xp, x: xp.log10(x + 1e-20),
        lambda xp, x: xp.sqrt(x),
        lambda xp, x: x**0.3,
        lambda xp, x: 1 / (x + 1e-20),
    ],
)
def test_quiet_frames_among_loud_ones_survive(rng, magnify):
    def front_end(xp, frames):
        spectrum = frames @ fourier
        return magnify(xp, (spectrum * spectrum) @ filters)

    fourier, filters = random_array(rng, (16, 16)), rng.random((16, 16), np.float32)
    frames = random_array(rng, (16, 16)) * np.logspace(-6, 1, 16, dtype=np.float32)[:, None]
    result = half(lambda x: front_end(vke, x), frames)
    np.testing.assert_allclose(result, front_end(np, frames), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "step",
    [
        lambda x: vke.log(nn.softmax(x)),
        nn.softplus,
        lambda x: x / (1 + vke.exp(-x)),
        lambda x: x / (1 + abs(x)),
        lambda x: x / vke.sqrt(vke.sum(x * x, axis=1, keepdims=True)),
        lambda x: x * (vke.arange(x.shape[0])[:, None] < 9).astype(np.int64).astype(np.float32),
        lambda x: x * vke.cos(vke.arange(x.shape[0], dtype=np.float32))[:, None],
    ],
)
def test_ordinary_layers_stay_in_half_precision(rng, step):
    def network(weights):
        return lambda pixels: step(pixels.astype(np.float32) / 255 @ weights) @ weights

    weights = (random_array(rng, (16, 16), np.float16) / 4).astype(np.float32)
    pixels = random_array(rng, (16, 16), np.uint8)
    result = half(network(weights), pixels)
    assert relative_error(result, network(weights)(vke.asarray(pixels))) < 3e-3
    # Rounding to float16 undoes this change, so it shows only if a product is kept in float32.
    assert_same(half(network(weights * np.float32(1 + 2**-13)), pixels), result)
