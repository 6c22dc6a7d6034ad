"""Products in which each row chooses its matrix."""

import numpy as np
import pytest

import vkengine as vke
from support import PRODUCT_TOLERANCES, Tolerance, assert_accurate, random_array
from vkengine.ops.nn.experts import Experts, Routing, expert_linear

HALF_OPERANDS = Tolerance(5e-4, 2e-3)  # Each term has two roundings, which the sum does not undo.


def random_layer(rng, shape, bits, blocks, dtype):
    """The fields of `Experts`, and the weights that they stand for."""
    bias = random_array(rng, shape[:2], dtype)
    if not bits:
        weights = random_array(rng, shape, dtype)
        return (weights, bias, 0, None, None), weights.astype(float)
    codes = rng.integers(2**bits, size=shape, dtype=np.uint8)
    scales = random_array(rng, (*shape[:2], blocks), dtype) / 2**bits
    zeros = rng.integers(2**bits, size=scales.shape, dtype=np.uint8) if bits != 4 else None
    centred = codes.reshape(*scales.shape, -1) - (8.0 if zeros is None else 1.0 * zeros[..., None])
    shifted = codes.reshape(*shape[:2], -1, 8 // bits) << np.arange(0, 8, bits, dtype=np.uint8)
    fields = shifted.sum(-1, np.uint8), bias, bits, scales, zeros
    return fields, (centred * scales[..., None]).reshape(shape)


def check(rng, device, choices, shape, bits=0, blocks=1, dtype=np.float32, inputs=1, half=False):
    fields, weights = random_layer(rng, shape, bits, blocks, dtype)
    x = random_array(rng, (len(choices), inputs, shape[2]), dtype)
    rows = np.broadcast_to(x.astype(float), (*choices.shape, shape[2]))
    expected = np.zeros((*choices.shape, shape[1]))
    for expert in range(shape[0]):
        expected[choices == expert] = (
            rows[choices == expert] @ weights[expert].T + fields[1][expert]
        )
    for unused in set(range(shape[0])) - set(choices.flat):
        fields[3 if bits else 0][unused] = 1 if half else np.nan  # NaN would rule out float16.
    layer = Experts(*(vke.asarray(a, device=device) if np.ndim(a) else a for a in fields))

    def product(x, choices):
        return expert_linear(x, layer, Routing.of(choices, shape[0]))

    product = vke.compile(product, precision="fp16") if half else product
    y = product(vke.asarray(x, device=device), vke.asarray(choices, device=device))
    assert y.dtype == dtype
    assert_accurate(y.numpy(), expected, HALF_OPERANDS if half else PRODUCT_TOLERANCES[dtype])


@pytest.mark.parametrize("tokens", [2, 67])
@pytest.mark.parametrize(
    ("shape", "bits", "blocks", "dtype", "inputs"),
    [
        ((7, 131, 37), 0, 1, np.float32, 1),
        ((7, 19, 1120), 4, 35, np.float16, 3),
        ((7, 5, 48), 2, 3, np.float32, 3),
        ((7, 33, 23), 8, 1, np.float32, 1),
    ],
)
def test_rows_read_only_their_experts(rng, device, tokens, shape, bits, blocks, dtype, inputs):
    choices = rng.choice([1, 2, 3, 5], (tokens, 3), p=[0.6, 0.05, 0.2, 0.15])
    check(rng, device, choices, shape, bits, blocks, dtype, inputs)


@pytest.mark.parametrize(
    ("shape", "bits", "blocks"), [((5, 131, 37), 0, 1), ((5, 19, 224), 4, 7), ((5, 33, 80), 8, 5)]
)
def test_tiles_in_half_precision(rng, device, shape, bits, blocks):
    with vke.profile() as profile:
        check(rng, device, rng.choice([0, 1, 3], (41, 3)), shape, bits, blocks, half=True)
    assert ("experts_coopmat" in str(profile)) == ("coopmat" in device.info.features)


def test_experts_whose_rows_just_fill_their_tiles_or_not(rng, device):
    choices = rng.permutation(np.repeat(range(6), [32, 31, 1, 33, 64, 1]))
    check(rng, device, choices[:, None], (6, 3, 37))


@pytest.mark.parametrize("tokens", [3, 31])
@pytest.mark.parametrize("shape", [(5, 401, 64), (2, 401, 176)])
def test_weights_beyond_one_binding(rng, small_bindings, tokens, shape):
    check(rng, small_bindings, rng.integers(shape[0], size=(tokens, 2)), shape)
