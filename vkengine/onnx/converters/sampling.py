"""Operators that read feature maps at positions which other tensors give."""

from typing import Literal

from vkengine.array.array import Array
from vkengine.onnx.converters.registry import Ints, converts
from vkengine.onnx.tracing.sliding import weight_window
from vkengine.ops.nn.deformable import convolve_deformed
from vkengine.ops.nn.sampling import affine_grid, grid_sample

Padding = Literal["zeros", "border", "reflection"]


@converts("GridSample", since=16)
def _(
    x: Array,
    grid: Array,
    *,
    align_corners: bool = False,
    mode: Literal["nearest", "bilinear", "bicubic"] = "bilinear",
    padding_mode: Padding = "zeros",
) -> Array:
    return grid_sample(x, grid, mode, padding_mode, align_corners)


@converts("GridSample", since=20)
def _(
    x: Array,
    grid: Array,
    *,
    align_corners: bool = False,
    mode: Literal["nearest", "linear", "cubic"] = "linear",
    padding_mode: Padding = "zeros",
) -> Array:
    name = {"nearest": "nearest", "linear": "bilinear", "cubic": "bicubic"}[mode]
    return grid_sample(x, grid, name, padding_mode, align_corners)


@converts("AffineGrid", since=20)
def _(theta: Array, size: Ints, *, align_corners: bool = False) -> Array:
    return affine_grid(theta, size, align_corners)


@converts("DeformConv", since=19)
def _(
    x: Array,
    weight: Array,
    offset: Array,
    bias: Array | None = None,
    mask: Array | None = None,
    *,
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    offset_group: int = 1,
    pads: Ints = (),
    strides: Ints = (),
) -> Array:
    window = weight_window(weight.shape, kernel_shape, strides, dilations, pads)
    return convolve_deformed(x, weight, offset, bias, mask, window, group, offset_group)
