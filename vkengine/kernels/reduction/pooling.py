"""Pooling, and folding, which adds overlapping patches back together."""

from math import prod

from vkengine.core.attributes import PoolMode, Statistic, Window
from vkengine.core.integers import ceil_div
from vkengine.core.layout import Layout
from vkengine.core.symbolic import apply
from vkengine.kernels.common.binding_splits import fits
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.movement.chunks import is_chunked
from vkengine.kernels.reduction.sliding import THREADS, Span, in_three_axes, memory_order, slide
from vkengine.kernels.reduction.stencil import stencil, suits_planes
from vkengine.runtime.memory.tensor import Tensor

_MOST_UNROLLED_TAPS = 27
_MOST_TAPS_IN_RUNS = 169
# Beyond this an invocation would outrun the loop limit of software drivers.
_MOST_TAPS_EACH = 2**14
_TEAMS = (1, 16, THREADS)
# Enough resident work to hide the latency of loads.
_GROUPS_PER_COMPUTE_UNIT = 2


def pool(
    builder: KernelBuilder, statistic: Statistic, window: Window, x: Tensor, y: Tensor
) -> None:
    if _pool_in_runs(builder, statistic, window, x, y):
        return
    adaptive = statistic.mode == PoolMode.ADAPTIVE_MEAN
    sizes = x.shape[2:]

    def reach(axis: int, part: Span) -> Span:
        if adaptive:
            size, count = sizes[axis], y.shape[2 + axis]
            return Span(part.start * size // count, ceil_div(part.stop * size, count))
        stride, before = window.strides[axis], window.pads_before[axis]
        return Span(
            part.start * stride - before, (part.stop - 1) * stride - before + window.spans[axis]
        )

    taps = prod(window.kernel)
    # A kernel as large as the input may have come from its shape, which must not select pipelines.
    unrolled = taps <= _MOST_UNROLLED_TAPS and not adaptive and window.kernel != sizes
    if not unrolled:
        taps = prod(apply(min, *pair) for pair in zip(window.kernel, sizes, strict=True)) or 1
    team = 1 if unrolled else _team(builder, ceil_div(y.size, 4), taps)
    order = range(len(sizes))[::-1] if statistic.column_major else None
    for dispatch, _ in slide(builder, "pool", window, reach, x, y, team):
        dispatch.constants |= {"MODE": statistic.mode, "TEAM": team}
        if unrolled:
            dispatch.constants["KERNEL"] = in_three_axes(window.kernel, 1)
        dispatch.params |= {
            "index_strides": in_three_axes(Layout.dense(sizes, order).strides, 0),
            "power": statistic.power,
            "divisor": statistic.divisor,
        }
        dispatch.flops = taps * dispatch.tensors["y"].size
        builder.emit(dispatch)


def _pool_in_runs(
    builder: KernelBuilder, statistic: Statistic, window: Window, x: Tensor, y: Tensor
) -> bool:
    """Use the shader for the usual small windows of floats, if it applies."""
    averages = statistic.mode in (PoolMode.MEAN, PoolMode.PADDED_MEAN)
    if not (statistic.mode == PoolMode.MAX or (averages and max(window.dilations) == 1)):
        return False
    # A kernel as large as the input may have come from its shape, which must not select pipelines.
    if (
        x.dtype.kind in "iu"
        or prod(window.kernel) > _MOST_TAPS_IN_RUNS
        or window.kernel == x.shape[2:]
    ):
        return False
    order = memory_order(x, x.ndim)
    image, result = (x, y) if order is None else (x.permute(order), y.permute(order))
    suits = suits_planes(x, window) if order is None else is_chunked(image, 4)
    if not (suits and fits(builder, x) and fits(builder, y)):
        return False
    dispatch = stencil(builder, "pool_runs", order is None, image, window, [result])
    low, high = [0] * len(window.kernel), list(x.shape[2:])
    if statistic.mode == PoolMode.PADDED_MEAN:
        low = [-pad for pad in window.pads_before]
        high = [size + pad for size, pad in zip(high, window.pads_after, strict=True)]
    dispatch.constants["AVERAGES"] = averages
    dispatch.params |= {
        "counted_from": in_three_axes(low, 0)[::-1],
        "counted_to": in_three_axes(high, 1)[::-1],
        "divisor": statistic.divisor,
    }
    builder.emit(dispatch)
    return True


def _team(builder: KernelBuilder, items: int, taps: int) -> int:
    """The fewest invocations to a window that keep the device busy."""
    busy = builder.info.limits.compute_units * _GROUPS_PER_COMPUTE_UNIT * THREADS
    useful = [team for team in _TEAMS if team <= taps]
    return next(
        (t for t in useful if items * t >= busy and taps <= t * _MOST_TAPS_EACH), useful[-1]
    )


def fold(
    builder: KernelBuilder, window: Window, patches: Tensor, bias: Tensor | None, y: Tensor
) -> None:
    """Add up `patches`, of shape (batch, channels, *positions, taps), where each covers `y`."""

    def reach(axis: int, part: Span) -> Span:
        stride, before = window.strides[axis], window.pads_before[axis]
        first = ceil_div(part.start + before - window.spans[axis] + 1, stride)
        return Span(first, (part.stop - 1 + before) // stride + 1)

    for dispatch, channels in slide(builder, "fold", window, reach, patches, y):
        dispatch.params["x_tap_stride"] = dispatch.tensors["x"].strides[-1]
        dispatch.params["bias_stride"] = 0 if bias is None else bias.strides[0]
        if bias is not None:
            dispatch.tensors["bias"] = bias.slice(0, channels.start, channels.length)
        dispatch.flops = dispatch.tensors["x"].size
        builder.emit(dispatch)
