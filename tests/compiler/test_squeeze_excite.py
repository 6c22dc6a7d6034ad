import numpy as np
import pytest

import vkengine as vke
from support import random_array, relative_error
from vkengine import nn

pytestmark = pytest.mark.portable


def check_block(rng, shape, hidden, spelling, precision="fp32", device=None):
    """Compares with NumPy, and returns the names of the kernels."""
    batch, channels = shape[:2]
    x, residual = random_array(rng, (2, *shape)) + random_array(rng, (batch, channels, 1, 1))
    first, second = random_array(rng, (2, hidden, channels)) / np.float32(channels**0.5)
    first_bias, second_bias = random_array(rng, hidden), random_array(rng, channels)

    def convolutions(x, residual):
        means = nn.adaptive_avg_pool2d(x, 1)
        inner = nn.silu(nn.conv2d(means, first[..., None, None], first_bias))
        return nn.relu(
            nn.sigmoid(nn.conv2d(inner, second.T[..., None, None], second_bias)) * x + residual
        )

    def products(x, residual):
        inner = nn.silu(vke.mean(x, (2, 3)) @ first.T + first_bias)
        return nn.relu(x * nn.sigmoid(inner @ second + second_bias)[..., None, None] + residual)

    inner = x.astype(float).mean((2, 3)) @ first.T + first_bias
    gate = 1 / (1 + np.exp(-(inner / (1 + np.exp(-inner)) @ second + second_bias)))
    block = vke.compile({"conv": convolutions, "matmul": products}[spelling], precision)
    arrays = [vke.asarray(each, device=device) for each in (x, residual)]
    with vke.profile(device) as report:
        result = block(*arrays)
    expected = np.maximum(x * gate[..., None, None] + residual, 0)
    assert relative_error(result, expected) < (1e-5 if precision == "fp32" else 1e-3)
    return [kernel.name for kernel in report.kernels]


@pytest.mark.parametrize(
    ("shape", "hidden", "spelling", "precision"),
    [((2, 22, 37, 31), 5, "conv", "fp32"), ((3, 300, 3, 5), 262, "matmul", "fp16")],
)
def test_a_block_is_two_kernels(rng, shape, hidden, spelling, precision):
    kernels = check_block(rng, shape, hidden, spelling, precision)
    assert kernels.count("squeeze_excite") == 2
    assert not [name for name in kernels if name.startswith("matmul")]


def test_a_block_beyond_one_binding(rng, small_bindings):
    kernels = check_block(rng, (2, 8, 101, 97), 4, "conv", device=small_bindings)
    assert kernels.count("squeeze_excite") == 8


def test_layers_that_mix_the_images_are_not_a_block(rng):
    x, weights = random_array(rng, (4, 4, 3, 5)), random_array(rng, (4, 4))

    def lookalike(xp, x):
        return x * ((xp.mean(x, (2, 3)) @ weights).T @ weights)[..., None, None]

    result = vke.compile(lambda x: lookalike(vke, x))(x)
    assert relative_error(result, lookalike(np, x)) < 1e-5
