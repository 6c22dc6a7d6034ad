"""Each rewrite must happen, which the profile shows, and must leave the answer as NumPy has it."""

import numpy as np
import pytest

import vkengine as vke
from support import assert_same, random_array, relative_error, softmax
from vkengine import nn


def run(function, *arrays, precision="fp32"):
    """The result of the compiled function, and the families of the kernels that one run takes."""
    compiled = vke.compile(function, precision)
    compiled(*arrays)
    with vke.profile() as profile:
        result = compiled(*arrays)
    return result, [kernel.name.split("_")[0] for kernel in profile.kernels]


def test_a_chain_with_a_shared_term_is_one_kernel(rng):
    def chain(xp, x, y):
        shared = x * y + 1
        return xp.where(shared < 0, xp.tanh(shared), shared * shared) - y

    x, y = random_array(rng, (33, 7)), random_array(rng, 7)
    result, kernels = run(lambda *arrays: chain(vke, *arrays), x, y)
    assert kernels == ["elementwise"]
    assert relative_error(result, chain(np, x, y)) < 1e-6


def test_a_chain_too_long_for_one_kernel_is_cut(rng):
    def chain(x):
        for step in range(20):
            x = x * 0.9 + step
        return x

    x = random_array(rng, 9)
    result, kernels = run(chain, x)
    assert len(kernels) == 4
    assert relative_error(result, chain(x)) < 1e-6


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-6), ("fp16", 2e-3)])
def test_bias_residual_and_activation_join_a_product_through_a_reshape(rng, precision, tolerance):
    weights, bias = random_array(rng, (16, 16)), random_array(rng, 16)

    def layer(xp, x):
        return xp.maximum((x.reshape(-1, 16) @ weights + bias).reshape(x.shape) + x, 0)

    x = random_array(rng, (3, 5, 16))
    result, kernels = run(lambda x: layer(vke, x), x, precision=precision)
    assert kernels[-1] == "matmul"
    assert len(kernels) <= 2  # The input may have to be halved first.
    assert result.dtype == np.float32
    assert relative_error(result, layer(np, x)) < tolerance


def test_a_product_that_is_also_returned_keeps_its_own_value(rng):
    x = random_array(rng, (8, 8))
    (product, shifted), _ = run(lambda x: (y := x @ x.T, y + 1), x)
    assert relative_error(product, x @ x.T) < 1e-6
    assert relative_error(shifted, x @ x.T + 1) < 1e-6


def test_projections_of_one_input_are_one_product(rng):
    weights, biases = random_array(rng, (3, 12, 8)), random_array(rng, (3, 8))

    def heads(x):
        return [(x @ w + b).reshape(-1, 2, 4) for w, b in zip(weights, biases, strict=True)]

    x = random_array(rng, (5, 12))
    results, kernels = run(heads, x)
    assert kernels.count("matmul") == 1
    assert relative_error(np.stack([r.numpy() for r in results]), heads(x)) < 1e-6


def layer_norm(xp, x):
    centred = x - xp.mean(x, axis=-1, keepdims=True)
    return centred / xp.sqrt(xp.mean(centred**2, axis=-1, keepdims=True) + 1e-5) * 2 + 1


def rms_norm(xp, x):
    return x * (1 / xp.sqrt(1e-5 + xp.mean(x * x, axis=-1, keepdims=True)))


@pytest.mark.parametrize("norm", [layer_norm, rms_norm])
def test_spelled_out_norms_are_one_kernel(rng, norm):
    x = random_array(rng, (3, 50)) + 1
    result, kernels = run(lambda x: norm(vke, x), x)
    assert kernels == ["normalize"]
    assert relative_error(result, norm(np, x)) < 1e-6


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-5), ("fp16", 2e-3)])
def test_a_group_norm_as_exporters_write_it_is_one_kernel_with_its_activation(
    rng, precision, tolerance
):
    x, filters = random_array(rng, (2, 5, 7, 8)), random_array(rng, (12, 8, 1, 1))
    scale, shift = random_array(rng, (2, 3))
    weight, bias = random_array(rng, (2, 12, 1, 1))

    def block(x):
        maps = nn.conv2d(vke.moveaxis(x, -1, 1), filters)
        groups = nn.group_norm(maps.reshape(2, 3, -1), 3, scale, shift)
        return vke.moveaxis(nn.silu(groups.reshape(maps.shape) * weight + bias), 1, -1)

    groups = np.einsum("nhwc,oc->nohw", x.astype(float), filters[..., 0, 0]).reshape(2, 3, -1)
    groups = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    maps = (groups * scale[:, None] + shift[:, None]).reshape(2, 12, 5, 7) * weight + bias
    result, kernels = run(block, x, precision=precision)
    assert kernels[kernels.index("matmul") + 1] == "normalize"
    assert kernels.count("normalize") == 1
    assert "elementwise" not in kernels[1:]
    assert relative_error(result, np.moveaxis(maps / (1 + np.exp(-maps)), 1, -1)) < tolerance


def test_means_along_different_axes_are_not_a_norm(rng):
    def lookalike(xp, x):
        centred = x - xp.mean(x, axis=0, keepdims=True)
        return centred / xp.sqrt(xp.mean(centred**2, axis=1, keepdims=True) + 1e-5)

    x = random_array(rng, (6, 6))
    assert relative_error(run(lambda x: lookalike(vke, x), x)[0], lookalike(np, x)) < 1e-6


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_squares_of_halves_do_not_overflow(precision):
    result, _ = run(lambda x: layer_norm(vke, x), np.float16([[-800, 800]]), precision=precision)
    assert_same(result, np.float16([[-1, 3]]))


LOWEST = float(np.finfo(np.float32).min)
SCORES = {
    "added mask": lambda xp, q, k, keep: q @ k.mT / 4 + xp.where(keep, 0.0, LOWEST),
    "chosen mask": lambda xp, q, k, keep: xp.where(keep, (q * 0.5) @ (k.mT * 0.5), LOWEST),
}


@pytest.mark.parametrize("spelling", SCORES)
def test_spelled_out_attention_is_fused(rng, device, spelling):
    q, k, v = random_array(rng, (3, 2, 9, 16))
    keep = rng.random((9, 9)) < 0.7
    keep[0] = False  # Such a row is uniform, not NaN.
    result, kernels = run(
        lambda q, k, v, keep: nn.softmax(SCORES[spelling](vke, q, k, keep)) @ v,
        *(q, k, v, keep),
        precision="fp16",
    )
    assert ("attention" in kernels) == ("coopmat" in device.info.features)
    assert relative_error(result, softmax(SCORES[spelling](np, q, k, keep)) @ v) < 3e-3


def test_fp32_widens_float16_intermediates_but_rounds_at_casts():
    x = np.float16([2048])
    assert_same(run(lambda x: vke.sum(x + 1) - 2048, x)[0], np.float16(1))
    assert_same(run(lambda x: (x.astype("f4") + 1).astype("f2") - 2048, x)[0], np.float16([0]))


def test_fp16_leaves_what_follows_the_last_product_in_float32():
    identity, x = np.eye(8, dtype=np.float32), np.ones((8, 8), np.float32)
    result, _ = run(lambda x: vke.concat([x @ identity + 4096.25, x]), x, precision="fp16")
    assert_same(result, np.concatenate([x + 4096.25, x]))


def test_fp16_leaves_what_decides_a_step_in_float32():
    identity, x = np.eye(8, dtype=np.float32), np.full((8, 8), 3.0001, np.float32)
    result, _ = run(lambda x: vke.ceil(x @ identity) @ identity, x, precision="fp16")
    assert_same(result, np.ceil(x))


def test_squeezing_a_channel_packed_tensor_repacks_it(rng):
    x, weights = random_array(rng, (1, 8, 3, 1)), random_array(rng, (10, 8, 1, 1))
    result, kernels = run(lambda x: vke.squeeze(nn.conv2d(x, weights)), x)
    assert kernels[-1] == "squeeze"
    assert relative_error(result, weights[:, :, 0, 0] @ x[0, :, :, 0]) < 1e-6


@pytest.mark.parametrize(
    "number",
    [
        lambda p, q: p & q,
        lambda p, q: p | q,
        lambda p, q: (p ^ q).astype(np.int32),
        lambda p, q: p.astype(np.int32) & q.astype(np.int32),
    ],
)
def test_fused_logic_becomes_numbers(rng, number):
    """NVIDIA's compiler gets these wrong when it can see through them."""

    def chain(x, y):
        return number(x > 0, y < 1).astype(np.float32) + y

    x, y = random_array(rng, (2, 16, 24))
    result, kernels = run(chain, x, y)
    assert len(kernels) == 1
    assert_same(result, chain(x, y))


def test_growing_concatenations_copy_their_old_parts_together(rng):
    def dense_block(xp, x):
        parts = [x]
        for _ in range(6):
            parts.append(xp.tanh(xp.concat(parts, axis=1)[:, -5:] + 1))
        return xp.concat(parts, axis=1)

    x = random_array(rng, (3, 7))
    result, kernels = run(lambda x: dense_block(vke, x), x)
    assert kernels.count("squeeze") <= 1 + 2 * 6
    assert relative_error(result, dense_block(np, x)) < 1e-6


def test_an_infinite_product_minus_itself_is_nan():
    x, weights = np.float32([[np.inf, 1], [1, 1]]), np.ones((2, 2), np.float32)
    result, kernels = run(lambda x: (y := x @ weights) - y, x)
    assert kernels[-1] == "matmul"
    assert_same(result, np.float32([[np.nan, np.nan], [0, 0]]))
