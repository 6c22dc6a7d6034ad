"""Convolution, its transpose, and Col2Im."""

from vkengine.onnx.converters.registry import Ints, converts
from vkengine.onnx.tracing.sliding import (
    AutoPad,
    conv_window,
    explicit_window,
    weight_window,
    with_total_padding,
)
from vkengine.ops import Array
from vkengine.ops.nn.layers import convolve
from vkengine.ops.nn.transposed import convolve_transposed, extended, fold, unfolded_size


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
    window = conv_window(x.shape, weight.shape, auto_pad, kernel_shape, strides, dilations, pads)
    return convolve(x, weight, bias, window, group)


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
    return fold(x, image_shape, explicit_window(block_shape, strides, dilations, pads))
