"""The attributes that ONNX's convolutions and pools share, as a `Window`."""

from math import prod
from typing import Literal, TypeAlias

from vkengine.core import symbolic
from vkengine.core.attributes import PoolMode, Statistic, Window
from vkengine.core.errors import ModelError
from vkengine.core.layout import Shape
from vkengine.ops import Array
from vkengine.ops.nn.window_statistics import pool

AutoPad: TypeAlias = Literal["", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]


def explicit_window(kernel: Shape, strides: Shape, dilations: Shape, pads: Shape) -> Window:
    """Attributes that are left out are empty."""
    rank = len(kernel)
    ones, pads = (1,) * rank, pads or (0, 0) * rank
    window = Window(kernel, strides or ones, dilations or ones, pads[:rank], pads[rank:])
    if any(len(sizes) != rank for sizes in window):
        raise ModelError(f"strides, dilations or pads do not match the kernel {kernel}.")
    return window


def auto_padded(window: Window, auto_pad: AutoPad, sizes: Shape) -> Window:
    """The window with the padding that `auto_pad` gives an input of these spatial sizes."""
    if auto_pad == "VALID":
        return with_total_padding(window, auto_pad, (0,) * len(sizes))
    if not auto_pad.startswith("SAME"):
        return window
    # With a stride of 1 the padding is the same for all sizes, and so need not be symbolic.
    totals = tuple(
        span - 1 if stride == 1 else symbolic.apply(max, span - 1 - (size - 1) % stride, 0)
        for size, span, stride in zip(sizes, window.spans, window.strides, strict=True)
    )
    return with_total_padding(window, auto_pad, totals)


def with_total_padding(window: Window, auto_pad: AutoPad, totals: Shape) -> Window:
    """Shares each axis's padding between its ends. Only SAME_UPPER puts an odd one last."""
    halves = tuple(total // 2 for total in totals), tuple(total - total // 2 for total in totals)
    before, after = halves if auto_pad == "SAME_UPPER" else halves[::-1]
    return window._replace(pads_before=before, pads_after=after)


def conv_window(
    input_shape: Shape,
    weight_shape: Shape,
    auto_pad: AutoPad,
    kernel_shape: Shape,
    strides: Shape,
    dilations: Shape,
    pads: Shape,
) -> Window:
    """The window that Conv's attributes give, with its automatic padding."""
    window = weight_window(weight_shape, kernel_shape, strides, dilations, pads)
    return auto_padded(window, auto_pad, input_shape[2:])


def weight_window(
    weight_shape: Shape, kernel_shape: Shape, strides: Shape, dilations: Shape, pads: Shape
) -> Window:
    """A convolution's window, whose `kernel_shape` may only repeat what the weights say."""
    if kernel_shape and kernel_shape != weight_shape[2:]:
        raise ModelError(f"kernel_shape {kernel_shape} contradicts weights of {weight_shape}.")
    return explicit_window(weight_shape[2:], strides, dilations, pads)


def padded_pool(
    x: Array, statistic: Statistic, window: Window, auto_pad: AutoPad, ceil_mode: bool
) -> Array:
    """Automatic padding fixes the result's size, whatever `ceil_mode` says.

    onnxruntime and ONNX's shape inference round sizes towards zero, so a window may be longer than
    the input. Speech models rely on that for short clips.
    """
    rounds_up = ceil_mode and auto_pad in ("", "NOTSET")
    return pool(
        x, statistic, auto_padded(window, auto_pad, x.shape[2:]), rounds_up, may_overhang=True
    )


def mean_statistic(count_include_pad: bool, window: Window, counts_overhang: bool) -> Statistic:
    """With `counts_overhang`, taps beyond the padding count as padding too."""
    if not count_include_pad:
        return Statistic(PoolMode.MEAN)
    return Statistic(PoolMode.PADDED_MEAN, divisor=prod(window.kernel) if counts_overhang else 0)
