"""Pooling, and folding, which adds overlapping patches back together."""

from math import prod

from vkengine.core.attributes import PoolMode, Statistic, Window
from vkengine.core.integers import ceil_div
from vkengine.core.layout import Layout
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.reduction.sliding import THREADS, Span, in_three_axes, slide
from vkengine.runtime.memory.tensor import Tensor

_MOST_UNROLLED_TAPS = 27
# Beyond this an invocation would outrun the loop limit of software drivers.
_MOST_TAPS_EACH = 2**14
_TEAMS = (1, 16, THREADS)
# Enough resident work to hide the latency of loads.
_GROUPS_PER_COMPUTE_UNIT = 2


def pool(
    builder: KernelBuilder, statistic: Statistic, window: Window, x: Tensor, y: Tensor
) -> None:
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
