"""Deformable convolution: sampling every tap of every window leaves a matrix product."""

from math import prod

from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.warps import GridSample
from vkengine.core import dtypes
from vkengine.core.attributes import Border, Window
from vkengine.core.errors import InputError
from vkengine.kernels.image.warp import Sampler
from vkengine.ops import Array, arange, stack, unstack
from vkengine.ops.nn.window_statistics import pooled_size
from vkengine.ops.resampling import SAMPLING_TAPS, check_samplable


def convolve_deformed(
    x: Array,
    weight: Array,
    offset: Array,
    bias: Array | None,
    mask: Array | None,
    window: Window,
    groups: int,
    offset_groups: int,
) -> Array:
    """A convolution whose taps are each moved by `offset` and weighted by `mask`.

    `offset` is (batch, offset_groups * taps * axes, *positions); `mask` lacks the factor of axes.
    """
    check_samplable("DeformConv", x)
    (images, channels, *sizes), filters = x.shape, weight.shape[0]
    kernel, strides, dilations, pads, _ = window
    rank, taps = len(sizes), prod(kernel)
    if len(kernel) != rank or channels != groups * weight.shape[1]:
        raise InputError(f"weight {weight.shape} does not fit input {x.shape} in {groups} groups.")
    outputs = pooled_size(x.shape[2:], window)
    if offset.shape != (expected := (images, offset_groups * taps * rank, *outputs)):
        raise InputError(f"offset has shape {offset.shape}; it should be {expected}.")

    def ramp(length: int, step: int, axes_after: int) -> Array:
        steps = arange(0, length * step, step, dtypes.FLOAT32, device=x.device)
        return steps.reshape(length, *[1] * axes_after)

    fields = images * offset_groups
    shifts = unstack(offset.reshape(fields, *kernel, rank, *outputs), axis=1 + rank)
    positions = [
        shift.astype(dtypes.FLOAT32, copy=False)
        + ramp(kernel[axis], dilations[axis], 2 * rank - axis - 1)
        + (ramp(outputs[axis], strides[axis], rank - axis - 1) - pads[axis])
        for axis, shift in enumerate(shifts)
    ]
    patches = apply(
        GridSample(Sampler(SAMPLING_TAPS["bilinear"], Border.CONSTANT), align_corners=None),
        x.reshape(fields, channels // offset_groups, *sizes),
        stack(positions[::-1], axis=-1),
    )
    if mask is not None:
        patches = patches * mask.reshape(fields, 1, *kernel, *outputs)
    depth = channels // groups * taps
    columns = patches.reshape(images, groups, depth, prod(outputs))
    result = (weight.reshape(groups, -1, depth) @ columns).reshape(images, filters, *outputs)
    return result if bias is None else result + bias.reshape(filters, *[1] * rank)
