"""Convolution, its transpose, and Col2Im."""

from math import prod
from typing import Literal

from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.pooling import Fold
from vkengine.core.errors import InputError
from vkengine.onnx.converters.registry import Ints, converts
from vkengine.onnx.tracing.sliding import (
    AutoPad,
    auto_padded,
    explicit_window,
    weight_window,
    with_total_padding,
)
from vkengine.ops import Array, concat, moveaxis, sigmoid, zeros
from vkengine.ops.manipulation import narrow
from vkengine.ops.nn.layers import convolve
from vkengine.ops.nn.pooling import pooled_size
from vkengine.ops.nn.sliding import check_float
from vkengine.ops.nn.transposed import convolve_transposed, extended, unfolded_size


@converts("Conv")
def _(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Array:
    window = weight_window(weight.shape, kernel_shape, strides, dilations, pads)
    return convolve(x, weight, bias, auto_padded(window, auto_pad, x.shape[2:]), group)


@converts("ConvTranspose")
def _(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Array:
    sizes = x.shape[2:]
    wanted = output_shape[-len(sizes) :]
    is_padded = not wanted and auto_pad in ("", "NOTSET")
    window = weight_window(
        weight.shape, kernel_shape, strides, dilations, pads if is_padded else ()
    )
    extras = output_padding or (0,) * len(sizes)
    if not wanted and auto_pad.startswith("SAME"):
        wanted = tuple(size * stride for size, stride in zip(sizes, window.strides, strict=True))
    if wanted:
        whole = unfolded_size(sizes, extended(window, extras))
        totals = tuple(size - length for size, length in zip(whole, wanted, strict=True))
        # A result that is too short grows only at its far end.
        window = with_total_padding(window, auto_pad, tuple(max(total, 0) for total in totals))
        extras = tuple(extra - min(total, 0) for extra, total in zip(extras, totals, strict=True))
    return convolve_transposed(x, weight, bias, extended(window, extras), group)


@converts("Col2Im", since=18)
def _(
    x: Array,
    image_shape: Ints,
    block_shape: Ints,
    *,
    dilations: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Array:
    check_float(x, "Col2Im")
    window = explicit_window(block_shape, strides, dilations, pads)
    positions, taps = pooled_size(image_shape, window), prod(block_shape)
    batch, rows, columns = x.shape
    if rows % taps or columns != prod(positions):
        raise InputError(f"{x.shape} does not hold {positions} blocks of shape {block_shape}.")
    patches = moveaxis(x.reshape(batch, rows // taps, taps, *positions), 2, -1)
    return apply(Fold(window, image_shape), patches)


@converts("CausalConvWithState", since=27)
def _(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    past: Array | None = None,
    *,
    activation: Literal["none", "silu", "swish"] = "none",
    dilation: int = 1,
) -> tuple[Array, Array]:
    window = explicit_window(weight.shape[2:], (), (dilation,), ())
    batch, channels, length = x.shape
    remembered = window.spans[0] - 1
    if past is None:
        past = zeros((batch, channels, remembered), x.dtype)
    history = concat([past, x], 2)
    y = x if length == 0 else convolve(history, weight, bias, window, channels)
    return y if activation == "none" else y * sigmoid(y), narrow(history, 2, length, remembered)
