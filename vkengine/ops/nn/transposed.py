"""Transposed convolution: one matrix product makes a patch for each position, and these overlap."""

from math import prod

from vkengine.array.array import Array, ArrayLike
from vkengine.array.conversion import as_arrays
from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.pooling import Fold
from vkengine.core.attributes import Window
from vkengine.core.errors import InputError
from vkengine.core.layout import Shape
from vkengine.ops.manipulation import broadcast_to, moveaxis, permute_dims
from vkengine.ops.nn.layers import conv2d
from vkengine.ops.nn.sliding import (
    PerAxis,
    batched,
    check_float,
    check_window,
    per_axis,
    symmetric_window,
)
from vkengine.ops.nn.window_statistics import pooled_size

__all__ = ["conv_transpose1d", "conv_transpose2d", "conv_transpose3d"]


def convolve_transposed(
    x: Array, weight: Array, bias: Array | None, window: Window, groups: int
) -> Array:
    """For a batch. The window's pads are cut off the result, and negative ones extend it."""
    check_window(window, x, "conv_transpose")
    check_float(x, "conv_transpose")
    batch, channels, *sizes = x.shape
    if groups < 1 or weight.shape[0] != channels or channels % groups:
        raise InputError(
            f"conv_transpose: weights of shape {weight.shape} in {groups} groups "
            f"do not fit an input of shape {x.shape}."
        )
    features, taps = weight.shape[1], prod(window.kernel)
    if bias is not None and bias.shape != (groups * features,):
        raise InputError(
            f"conv_transpose: bias has shape {bias.shape}, not ({groups * features},)."
        )
    size = unfolded_size(x.shape[2:], window)
    if any(length < 1 for length in size):
        raise InputError(f"conv_transpose: the padding leaves a result of size {size}.")

    pads = window.pads_before + window.pads_after
    abut = window.kernel == window.strides == window.spans and not any(pads)
    if abut and len(sizes) == 2 and groups == 1 and features % 4 == 0 and weight.size:
        return _as_blocks(x, weight, bias)

    # Features come last, so that the result is channels-last.
    depth = channels // groups
    rows = moveaxis(x, 1, -1).reshape(batch * prod(sizes), groups, depth).swapaxes(0, 1)
    columns = moveaxis(weight, 1, -1).reshape(groups, depth, taps * features)
    if groups == 1:
        products = rows.squeeze(0) @ columns.squeeze(0)
    else:
        products = rows * columns if depth == 1 else rows @ columns
    patches = moveaxis(products.reshape(groups, batch, *sizes, taps, features), 0, -2)
    patches = moveaxis(patches.reshape(batch, *sizes, taps, groups * features), -1, 1)
    return apply(Fold(window, size), patches, *([] if bias is None else [bias]))


def _as_blocks(x: Array, weight: Array, bias: Array | None) -> Array:
    """Patches that abut are a pixel shuffle, which a compiled convolution does as it writes."""
    (batch, _, height, width), (channels, features, down, across) = x.shape, weight.shape
    count = down * across * features
    filters = permute_dims(weight, (2, 3, 1, 0)).reshape(count, channels, 1, 1)
    biases = None if bias is None else broadcast_to(bias, (down * across, features)).reshape(count)
    blocks = conv2d(x, filters, biases).reshape(batch, down, across, features, height, width)
    pixels = permute_dims(blocks, (0, 4, 1, 5, 2, 3))
    return moveaxis(pixels.reshape(batch, height * down, width * across, features), -1, 1)


def fold(x: Array, size: Shape, window: Window) -> Array:
    """Images of `size` from (batch, channels * taps, positions). Overlapping blocks add up."""
    check_float(x, "fold")
    positions, taps = pooled_size(size, window), prod(window.kernel)
    batch, rows, columns = x.shape
    if rows % taps or columns != prod(positions):
        raise InputError(f"{x.shape} does not hold {positions} blocks of shape {window.kernel}.")
    patches = moveaxis(x.reshape(batch, rows // taps, taps, *positions), 2, -1)
    return apply(Fold(window, size), patches)


def unfolded_size(sizes: Shape, window: Window) -> Shape:
    """The size that a window covers when it takes `sizes` positions."""
    axes = zip(
        sizes, window.strides, window.spans, window.pads_before, window.pads_after, strict=True
    )
    return tuple((size - 1) * stride + span - sum(pads) for size, stride, span, *pads in axes)


def extended(window: Window, output_padding: Shape) -> Window:
    """The window of a transposed convolution whose result is longer at its far ends."""
    pairs = zip(window.pads_after, output_padding, strict=True)
    return window._replace(pads_after=tuple(pad - extra for pad, extra in pairs))


def conv_transpose1d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> Array:
    """The adjoint of `conv1d`. `weight` is (in channels, out channels / groups, length).

    The other arguments are as for `conv_transpose2d`.

    >>> vke.nn.conv_transpose1d([[1.0, 2.0]], [[[1.0, 10.0]]], stride=2).tolist()
    [[1.0, 10.0, 2.0, 20.0]]
    """
    return _transposed(1, input, weight, bias, stride, padding, output_padding, groups, dilation)


def conv_transpose2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> Array:
    """The adjoint of `conv2d`. `weight` is (in channels, out channels / groups, height, width).

    `input` is ([batch,] channels, height, width), in float16 or float32. `padding` is cut from both
    ends of the result, and `output_padding` lengthens its far end. Each size is one integer or one
    for each spatial axis.

    >>> vke.nn.conv_transpose2d([[[1.0, 2.0]]], vke.ones((1, 1, 2, 2)), stride=2).tolist()
    [[[1.0, 1.0, 2.0, 2.0], [1.0, 1.0, 2.0, 2.0]]]
    """
    return _transposed(2, input, weight, bias, stride, padding, output_padding, groups, dilation)


def conv_transpose3d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> Array:
    """The adjoint of `conv3d`. `weight` is (in channels, out channels / groups, *kernel).

    The other arguments are as for `conv_transpose2d`.

    >>> vke.nn.conv_transpose3d(vke.ones((1, 1, 2, 3)), vke.ones((1, 1, 2, 2, 2)), stride=2).shape
    (1, 2, 4, 6)
    """
    return _transposed(3, input, weight, bias, stride, padding, output_padding, groups, dilation)


def _transposed(
    rank: int,
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None,
    stride: PerAxis,
    padding: PerAxis,
    output_padding: PerAxis,
    groups: int,
    dilation: PerAxis,
) -> Array:
    x, kernels, *biases = as_arrays(input, weight, *([] if bias is None else [bias]))
    if kernels.ndim != rank + 2:
        raise InputError(f"conv_transpose{rank}d: weights cannot have the shape {kernels.shape}.")
    window = symmetric_window(rank, kernels.shape[2:], stride, padding, dilation)
    extras = per_axis(output_padding, rank, "output_padding")
    limits = map(max, window.strides, window.dilations)
    if not all(0 <= extra < limit for extra, limit in zip(extras, limits, strict=True)):
        raise InputError(f"output_padding {output_padding} must be below the stride or dilation.")

    def convolved(batch: Array) -> Array:
        return convolve_transposed(
            batch, kernels, next(iter(biases), None), extended(window, extras), groups
        )

    return batched(convolved, x, rank, "conv_transpose")
