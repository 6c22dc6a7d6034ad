"""Products of bfloat16, which take its matrix units on a device that has them."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import vkengine as vke
from support import random_array, worst_error

ONE_ROUNDING = 2.0**-8
# Far beyond float16's range on either side, so that no detour through it could go unnoticed.
HUGE, TINY = 2.0**60, 2.0**-70


def operands(rng, left, right):
    return [
        (random_array(rng, shape) * scale).astype(bfloat16)
        for shape, scale in [(left, HUGE), (right, TINY)]
    ]


def check(device, function, arguments, expected, shader):
    function(*arguments)  # The first use of matrix units also checks them.
    with vke.profile() as profile:
        result = function(*arguments)
    assert result.dtype == bfloat16
    assert worst_error(result, expected) <= ONE_ROUNDING
    on_units = f"{shader}.bfloat16" in [kernel.name for kernel in profile.kernels]
    assert on_units == ("coopmat_bf16" in device.info.features)


@pytest.mark.parametrize(("left", "right"), [((37, 53), (53, 29)), ((3, 70, 136), (3, 136, 48))])
def test_matmul(rng, device, left, right):
    a, b = operands(rng, left, right)
    expected = a.astype(float) @ b.astype(float)
    check(device, vke.matmul, [vke.asarray(a), vke.asarray(b)], expected, "matmul_coopmat")


@pytest.mark.parametrize(("rows", "shader"), [(2, "matmul_vector_strips"), (41, "matmul_coopmat")])
def test_packed_weights(rng, device, rows, shader):
    x, weights = operands(rng, (rows, 72), (72, 50))
    expected = np.maximum(x.astype(float) @ weights.astype(float), 0)
    layer = vke.compile(lambda x: vke.maximum(x @ weights, 0))
    check(device, layer, [vke.asarray(x)], expected, shader)


def test_convolution(rng, device):
    x, weights = operands(rng, (2, 12, 9, 11), (20, 12, 3, 3))
    windows = np.lib.stride_tricks.sliding_window_view(x.astype(float), (3, 3), (2, 3))
    expected = np.einsum("nchwij,fcij->nfhw", windows, weights.astype(float))
    check(device, vke.nn.conv2d, [vke.asarray(x), vke.asarray(weights)], expected, "matmul_coopmat")
