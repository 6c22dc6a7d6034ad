"""Operators that read feature maps at positions which other tensors give."""

from math import prod
from typing import Literal

from vkengine import ops
from vkengine.array.array import Array
from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.warps import GridSample
from vkengine.core import dtypes
from vkengine.core.attributes import Border
from vkengine.core.errors import InputError
from vkengine.kernels.image.warp import Sampler
from vkengine.onnx.converters.registry import Ints, converts
from vkengine.ops.nn.sampling import affine_grid, grid_sample
from vkengine.ops.resampling import SAMPLING_TAPS, check_samplable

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
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    offset_group: int = 1,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Array:
    """Samples every tap of every window, which leaves a matrix product."""
    check_samplable("DeformConv", x)
    (images, channels, *sizes), (filters, _, *kernel) = x.shape, weight.shape
    rank, taps = len(sizes), prod(kernel)
    dilations, strides, pads = (
        dilations or (1,) * rank,
        strides or (1,) * rank,
        pads or (0, 0) * rank,
    )
    if {len(kernel), len(dilations), len(strides), len(pads) / 2} != {rank}:
        raise InputError(f"the weight, dilations, strides and pads must cover {rank} axes.")
    if kernel_shape not in (None, tuple(kernel)) or channels != group * weight.shape[1]:
        raise InputError(f"weight {weight.shape} does not fit input {x.shape} and the attributes.")
    outputs = [
        (size + before + after - dilation * (k - 1) - 1) // stride + 1
        for size, k, dilation, stride, before, after in zip(
            sizes, kernel, dilations, strides, pads, pads[rank:], strict=False
        )
    ]
    if offset.shape != (expected := (images, offset_group * taps * rank, *outputs)):
        raise InputError(f"offset has shape {offset.shape}; it should be {expected}.")

    fields = images * offset_group
    shifts = ops.unstack(offset.reshape(fields, *kernel, rank, *outputs), axis=1 + rank)
    positions = [
        shift.astype(dtypes.FLOAT32, copy=False)
        + _ramp(kernel[axis], dilations[axis], 2 * rank - axis - 1)
        + (_ramp(outputs[axis], strides[axis], rank - axis - 1) - pads[axis])
        for axis, shift in enumerate(shifts)
    ]
    patches = apply(
        GridSample(Sampler(SAMPLING_TAPS["bilinear"], Border.CONSTANT), align_corners=None),
        x.reshape(fields, channels // offset_group, *sizes),
        ops.stack(positions[::-1], axis=-1),
    )
    if mask is not None:
        patches = patches * mask.reshape(fields, 1, *kernel, *outputs)
    depth = channels // group * taps
    columns = patches.reshape(images, group, depth, prod(outputs))
    result = (weight.reshape(group, -1, depth) @ columns).reshape(images, filters, *outputs)
    return result if bias is None else result + bias.reshape(filters, *[1] * rank)


def _ramp(length: int, step: int, axes_after: int) -> Array:
    ramp = ops.arange(0, length * step, step, dtypes.FLOAT32)
    return ramp.reshape(length, *[1] * axes_after)
