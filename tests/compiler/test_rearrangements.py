"""Concatenations, shuffles and windows cost no copy, and give what eager operations give."""

import numpy as np
import pytest

import vkengine as vke
from support import random_array, relative_error
from vkengine import nn

COPIES = {"squeeze", "transpose", "gather", "fold"}
PRECISIONS = [("fp32", 2e-6), ("fp16", 2e-3)]


def check(function, inputs, precision="fp32", tolerance=2e-6):
    """Compare with eager operations on each input. Returns the kernels of the last run."""
    compiled = vke.compile(function, precision)
    for x in inputs:
        assert relative_error(compiled(x), function(x)) < tolerance
    with vke.profile() as profile:
        compiled(x)
    return [kernel.name for kernel in profile.kernels]


def pictures(rng, *shapes, device=None):
    return [vke.asarray(random_array(rng, shape), device=device) for shape in shapes]


def filters(rng, *shape, device=None):
    return vke.asarray(
        random_array(rng, shape) / np.sqrt(np.prod(shape[1:])).astype("f"), device=device
    )


def channels_first(x):
    return vke.permute_dims(x, (0, 3, 1, 2))


def channels_last(x):
    return vke.permute_dims(x, (0, 2, 3, 1))


@pytest.mark.parametrize(("precision", "tolerance"), PRECISIONS)
def test_a_dense_block_grows_in_place(rng, precision, tolerance):
    first, *layers, last = (filters(rng, 8, depth, 1, 1) for depth in (8, 8, 16, 24))

    def block(x):
        parts = [nn.conv2d(channels_first(x), first)]
        for weights in layers:
            parts.append(nn.relu(nn.conv2d(vke.concat(parts, axis=1), weights)))
        return channels_last(nn.conv2d(vke.concat(parts, axis=1), last) + parts[1])

    inputs = pictures(rng, (1, 5, 7, 8), (2, 3, 9, 8))
    assert not COPIES.intersection(check(block, inputs, precision, tolerance))


@pytest.mark.parametrize("splits", [False, True])
def test_each_kind_of_producer_writes_its_own_part(rng, small_bindings, splits):
    device = small_bindings if splits else None
    wide, each = filters(rng, 16, 8, 1, 1, device=device), filters(rng, 8, 1, 3, 3, device=device)
    enlarging = filters(rng, 8, 8, 3, 3, device=device)

    def joined(x):
        x = nn.conv2d(channels_first(x), wide[:8])
        whole, small = nn.conv2d(x, wide), x[:, :, ::2, ::2]
        parts = [
            nn.interpolate(small, scale_factor=2, mode="bilinear"),
            whole[:, :8],
            whole[:, 8:],
            nn.max_pool2d(x, 3, 1, 1),
            nn.conv2d(x, each, padding=1, groups=8),
            nn.conv_transpose2d(small, enlarging, stride=2, padding=1, output_padding=1),
            x * 2,
        ]
        return channels_last(vke.concat(parts, axis=1))

    shape = (2, 34, 30, 8) if splits else (2, 6, 10, 8)
    kernels = check(joined, pictures(rng, shape, device=device))
    assert splits or kernels.count("squeeze") <= 1  # the rows of the transposed convolution


@pytest.mark.parametrize("axis", [0, 1, 2, 3])
def test_parts_that_repeat_differ_in_layout_or_serve_twice(rng, axis):
    weights = filters(rng, 8, 8, 1, 1)

    def joined(x):
        plain, convolved = x + 1, nn.conv2d(x, weights)
        first = vke.concat([plain, convolved, plain, x], axis=axis)
        second = vke.concat([convolved, vke.concat([x * 3, plain], axis=axis), x], axis=axis)
        return vke.concat([first, second, convolved], axis=axis)

    check(joined, pictures(rng, (8, 8, 8, 8)))


def test_a_returned_part_survives_a_write_to_the_whole(rng):
    def both(x):
        part = x * 2
        whole = vke.concat([part, x + 1])
        whole[:4] = 0
        return part, whole

    x = random_array(rng, (8, 3))
    part, whole = vke.compile(both)(x)
    assert np.array_equal(part, x * 2)
    assert np.array_equal(whole, np.concatenate([0 * x[:4], x[4:] * 2, x + 1]))


@pytest.mark.parametrize(("precision", "tolerance"), PRECISIONS)
@pytest.mark.parametrize("features", [3, 8])
def test_a_convolution_shuffles_its_own_pixels(rng, precision, tolerance, features):
    weights, bias = (
        filters(rng, 4 * features, 8, 3, 3),
        vke.asarray(random_array(rng, 4 * features)),
    )

    def enlarged(x):
        blocks = nn.conv2d(channels_first(x), weights, bias, padding=1)
        return channels_last(nn.leaky_relu(nn.pixel_shuffle(blocks, 2), 0.25))

    kernels = check(enlarged, pictures(rng, (1, 5, 7, 8), (2, 3, 9, 8)), precision, tolerance)
    assert features == 3 or (len(kernels) <= 2 and not COPIES.intersection(kernels))


def test_a_shuffle_that_needs_a_copy_still_widens_what_overflows(rng):
    weights, after = 300 * filters(rng, 12, 8, 1, 1), filters(rng, 8, 3, 1, 1)

    def enlarged(x):
        return nn.conv2d(nn.pixel_shuffle(nn.conv2d(channels_first(x), weights), 2), after)

    check(enlarged, [1000 * x for x in pictures(rng, (1, 5, 7, 8))], "fp16", 2e-3)


def test_a_transposed_convolution_whose_patches_abut_is_one_kernel(rng):
    weights, bias = random_array(rng, (8, 4, 2, 3)), random_array(rng, 4)

    def enlarged(x):
        return channels_last(nn.conv_transpose2d(channels_first(x), weights, bias, stride=(2, 3)))

    (x,) = pictures(rng, (2, 5, 7, 8))
    expected = np.einsum("nhwc,cfij->nhiwjf", x.numpy(), weights).reshape(2, 10, 21, 4) + bias
    assert relative_error(enlarged(x), expected) < 1e-6
    assert len(check(enlarged, [x])) == 1


@pytest.mark.parametrize(("precision", "tolerance"), PRECISIONS)
def test_products_read_shifted_windows_where_they_lie(rng, device, precision, tolerance):
    first, second, third = (filters(rng, 16, 16) for _ in range(3))
    bias = vke.asarray(random_array(rng, 16))

    def block(x):
        x = x @ first
        batch, height, width, depth = x.shape
        shifted = vke.roll(x, (-1, -1), (1, 2)).reshape(batch, height // 2, 2, width // 2, 2, depth)
        windows = shifted.swapaxes(2, 3).reshape(-1, 4, depth)
        mixed = vke.tanh(windows @ second) @ third + bias
        back = mixed.reshape(batch, height // 2, width // 2, 2, 2, depth).swapaxes(2, 3)
        return vke.roll(back.reshape(x.shape), (1, 1), (1, 2)) + x

    compiled = vke.compile(block, precision)
    for x in pictures(rng, (1, 4, 6, 16), (2, 6, 10, 16)):
        assert relative_error(compiled(x), block(x)) < tolerance
    if precision == "fp16" and "coopmat" in device.info.features:
        (x,) = pictures(rng, (2, 6, 10, 16))
        with vke.profile() as profile:
            compiled(x)
        copied = [kernel.bytes for kernel in profile.kernels if kernel.name in COPIES]
        assert max(copied) <= 2 * 4 * 120  # only row numbers


@pytest.mark.parametrize("value", [0, 1])
def test_a_convolution_takes_over_a_border_of_zeros_alone(rng, value):
    weights = filters(rng, 8, 8, 3, 3)

    def strided(x):
        padded = vke.pad(channels_first(x), [(0, 0), (0, 0), (0, 1), (4, 2)], "constant", value)
        return channels_last(nn.conv2d(padded, weights, stride=2, padding=(1, 0)))

    kernels = check(strided, pictures(rng, (1, 5, 7, 8), (2, 4, 2, 8)))
    assert (len(kernels) == 1) == (value == 0)


def test_a_residual_joins_a_product_through_a_permutation(rng):
    weights, gain = filters(rng, 8, 8), vke.asarray(random_array(rng, (8, 1, 1)))

    def block(x):
        return channels_last(channels_first(x) + gain * channels_first(x @ weights))

    assert len(check(block, pictures(rng, (2, 5, 7, 8)))) == 1


def test_halves_that_gate_each_other_need_no_kernel_for_it(rng):
    weights, bias = filters(rng, 8, 32), vke.asarray(random_array(rng, 32))

    def gated(x):
        both = x @ weights + bias
        return both[..., :16] * nn.silu(both[..., 16:])

    assert "elementwise" not in check(gated, pictures(rng, (3, 37, 8), (1, 1, 8)))


def test_projections_merge_although_one_has_no_bias_and_one_is_scaled(rng):
    weights, bias = [filters(rng, 16, 16) for _ in range(3)], vke.asarray(random_array(rng, 16))

    def layer(x):
        parts = (x @ weights[0] + bias) * 0.25, x @ weights[1], x @ weights[2] + bias
        q, k, v = (part.reshape(2, -1, 2, 8).swapaxes(1, 2) for part in parts)
        return (nn.softmax(q @ k.mT) @ v).swapaxes(1, 2)

    assert len(check(layer, pictures(rng, (2, 5, 16)))) == 2
