"""Products with weights of floats and of blocks, and what is fused into them for a few rows."""

from typing import NamedTuple

import numpy as np
import pytest

import vkengine as vke
from support import Tolerance, assert_accurate, device_without, random_array
from vkengine.kernels.matmul import blocks, packed_weights, tiles, vectors
from vkengine.ops.quantized.blocks import block_matmul

# In float16, the input, the weights and the result are each rounded once.
TOLERANCES = {"fp32": Tolerance(1e-6, 5e-6), "fp16": Tolerance(8e-4, 3e-3)}


class Form(NamedTuple):
    bits: int = 0  # floats
    block: int = 32
    zeros: bool = False


class Layer:
    """Random weights, as the function that multiplies by them and as an exact matrix."""

    def __init__(self, rng, depth, columns, form, device=None):
        self.form, self.shape = form, (columns, depth)
        if not form.bits:
            self.matrix = random_array(rng, (depth, columns)) / np.float32(depth**0.5)
            self.stored = [vke.asarray(self.matrix, device=device)]
            return
        bits, count = form.bits, -(-depth // form.block)
        codes = rng.integers(2**bits, size=(columns, count, form.block))
        zeros = rng.integers(2**bits, size=(columns, count)).astype(np.float32)
        scales = rng.uniform(1, 3, zeros.shape) / 2**bits / depth**0.5
        scales = scales.astype(np.float16).astype(np.float32)
        centred = codes - (zeros[..., None] if form.zeros else 2 ** (bits - 1))
        self.matrix = (centred * scales[..., None]).reshape(columns, -1)[:, :depth].T
        packed = (codes.reshape(columns, -1, 8 // bits) << np.arange(0, 8, bits)).sum(-1)
        stored = [packed.astype(np.uint8), scales, zeros][: 2 + form.zeros]
        self.stored = [vke.asarray(x, device=device) for x in stored]

    def __call__(self, x):
        if not self.form.bits:
            return x @ self.stored[0]
        codes, scales, zeros = [*self.stored, None][:3]
        return block_matmul(x, codes, scales, zeros, None, None, self.shape, *self.form[:2])


def run(function, *arguments, precision, device=None):
    """The result, and the names of the kernels that made it."""
    compiled = vke.compile(function, precision=precision)
    arguments = [vke.asarray(x, device=device) for x in arguments]
    compiled(*arguments)
    with vke.profile(device) as profile:
        result = compiled(*arguments)
    return result, [kernel.name for kernel in profile.kernels]


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize(
    ("rows", "depth", "columns", "form"),
    [
        (1, 1064, 37, Form()),
        (11, 72, 16, Form()),
        (1, 1056, 37, Form(4)),
        (2, 41, 13, Form(4, 16, zeros=True)),
        (7, 384, 20, Form(8, 128, zeros=True)),
        (3, 96, 9, Form(2, 48)),
        (37, 160, 45, Form(4, 32, zeros=True)),
        (19, 48, 33, Form(8, 16)),
        (18, 64, 17, Form(2, 32, zeros=True)),
    ],
)
def test_products_with_a_residual(rng, rows, depth, columns, form, precision):
    layer = Layer(rng, depth, columns, form)
    x, skip = random_array(rng, (rows, depth)), random_array(rng, (rows, columns))
    result, kernels = run(lambda x, skip: layer(x) + skip, x, skip, precision=precision)
    assert_accurate(result, x @ layer.matrix.astype(float) + skip, TOLERANCES[precision])
    assert "unpack_blocks" not in kernels or form.bits == 2 or not reads_blocks_on_matrix_units()


def reads_blocks_on_matrix_units():
    limits = vke.default_device().info.limits
    return limits.matrix_shape and np.prod(limits.matrix_shape[1:]) == 8 * limits.subgroup_size


def normalised(x, centred):
    x = x.astype(float) - centred * x.astype(float).mean(-1, keepdims=True)
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5)


@pytest.mark.parametrize(
    ("rows", "form", "centred", "precision", "disabled"),
    [
        (1, Form(), False, "fp16", ""),
        (1, Form(4), False, "fp16", "coopmat"),
        (3, Form(4, zeros=True), True, "fp16", ""),
        (2, Form(), True, "fp32", "subgroups"),
        (6, Form(8), False, "fp16", ""),
        (21, Form(4), False, "fp16", ""),
        (21, Form(), False, "fp32", ""),
    ],
)
def test_a_gated_layer_after_a_norm(rng, rows, form, centred, precision, disabled):
    device = device_without(disabled) if disabled else None
    gate, up = (Layer(rng, 352, 48, form, device) for _ in range(2))
    gain, shift = random_array(rng, (2, 352))
    # Large enough that only the normalised rows fit in float16.
    x = 1e5 * (random_array(rng, (1, rows, 352)) + 2 * centred)

    def layer(x):
        if centred:
            x = vke.nn.layer_norm(x, 352, gain, shift)
        else:
            x = vke.nn.rms_norm(x, 352, gain, 1e-5)
        return vke.nn.silu(gate(x)) * up(x)

    result, kernels = run(layer, x, precision=precision, device=device)
    inputs = normalised(x, centred) * gain + centred * shift
    opened = inputs @ gate.matrix
    expected = opened / (1 + np.exp(-opened)) * (inputs @ up.matrix)
    assert_accurate(result, expected, Tolerance(*[2 * bound for bound in TOLERANCES[precision]]))
    most_gated = 16 if "matmul_vector_strips" in kernels else 2
    assert len(kernels) == (3 if rows > most_gated else 2 if rows > 4 else 1)


def test_block_products_of_one_input_are_merged(rng):
    layers = [Layer(rng, 64, columns, Form(4)) for columns in (32, 16, 24)]
    x = random_array(rng, (1, 64))
    results, kernels = run(lambda x: [f(x).reshape(-1, 8) for f in layers], x, precision="fp32")
    for result, layer in zip(results, layers, strict=True):
        assert_accurate(result, (x @ layer.matrix).reshape(-1, 8), TOLERANCES["fp32"])
    assert kernels.count("matmul_vectors") == 1


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("rows", [1, 17])
def test_blocks_larger_than_one_binding(rng, small_bindings, rows, precision):
    layer, x = Layer(rng, 1024, 530, Form(4), small_bindings), random_array(rng, (rows, 1024))
    result, _ = run(layer, x, precision=precision, device=small_bindings)
    assert_accurate(result, x @ layer.matrix, TOLERANCES[precision])


@pytest.mark.parametrize("precision", TOLERANCES)
def test_infinity_and_nan_pass_through_a_block_product(rng, precision):
    layer, x = Layer(rng, 64, 16, Form(4)), random_array(rng, (3, 64))
    x[0, 5], x[1, 60] = np.inf, np.nan
    result, _ = run(layer, x, precision=precision)
    with np.errstate(invalid="ignore"):
        expected = (x[:, :, None] * layer.matrix).sum(1)
    np.testing.assert_allclose(result, expected, atol=1e-2)


@pytest.mark.parametrize(
    ("rows", "form", "precision"), [(1, Form(4), "fp16"), (1, Form(), "fp32"), (3, Form(), "fp32")]
)
def test_the_division_of_work_for_a_gpu(rng, gpu_like, rows, form, precision):
    layer, x = Layer(rng, 1120, 19, form, gpu_like), random_array(rng, (rows, 1120))
    result, _ = run(
        lambda x: layer(vke.nn.rms_norm(x, 1120, eps=1e-5)), x, precision=precision, device=gpu_like
    )
    assert_accurate(result, normalised(x, False) @ layer.matrix, TOLERANCES[precision])


@pytest.mark.parametrize(("rows", "form"), [(1, Form()), (2, Form(4)), (19, Form(4))])
def test_fragments_of_which_invocations_hold_other_shares(rng, monkeypatch, rows, form):
    constants = tiles.strip_constants
    for module in (tiles, packed_weights, vectors, blocks):
        monkeypatch.setattr(
            module, "strip_constants", lambda limits: constants(limits) | {"CHUNK_FOR_EACH": False}
        )
    layer, x = Layer(rng, 160, 21, form), random_array(rng, (rows, 160))
    assert_accurate(run(layer, x, precision="fp16")[0], x @ layer.matrix, TOLERANCES["fp16"])
