"""The Python side of `stencil.glsl`: windows within one channel, in tiles held in registers."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from vkengine.core.attributes import Window
from vkengine.core.integers import bucket, ceil_div
from vkengine.core.layout import Layout
from vkengine.core.symbolic import are_multiples, decide
from vkengine.kernels.common.batched_matrices import matrices_frame
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.formula import Formula
from vkengine.kernels.movement.copy import reshape
from vkengine.kernels.reduction.rows import AMPLE_REGISTERS
from vkengine.kernels.reduction.sliding import in_three_axes
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

_THREADS = 128
_LONGEST_UNROLLED_SPAN = 9  # Beyond this, a line of a window no longer fits in registers.
_TAPS_AT_A_TIME = 8  # of a longer line; a multiple of four keeps the quads of planes aligned
_MOST_UNROLLED_TAPS = 9
_LONGEST_SHARED_STRIDE = 2
_NARROWEST_PLANE = 16  # Narrower ones waste too much of each run, and are transposed instead.
# With fewer invocations than this on a compute unit, smaller tiles win despite reading more.
_BUSY_INVOCATIONS = 256
_PREFETCH = False
_ABREAST = (32, 16, 8)  # quads of channels that neighbouring invocations take


class Tile(NamedTuple):
    run: int  # quads along x
    rows: int


def suits_planes(x: Tensor, window: Window) -> bool:
    """Whether (batch, channels, *pixels) lies in planes that the shader can take as they are."""
    if x.strides[-1] != 1 or x.shape[-1] < _NARROWEST_PLANE:
        return False
    return window.strides[-1] <= 4 and _unrolled_taps(window) >= min(window.kernel[-1], 2)


def stencil(
    builder: KernelBuilder,
    shader: str,
    planar: bool,
    x: Tensor,
    window: Window,
    results: Sequence[Tensor],
    epilogue: Formula | None = None,
    weights: Layout | None = None,
) -> Dispatch:
    """A dispatch for the caller to complete and emit. Each tensor fits a binding.

    `results` are y, whose pixels step evenly, and the epilogue's extras. They and x are (batch,
    channels, *pixels) if `planar`, and otherwise (batch, *pixels, channels) with aligned quads in
    x. The `weights` of planes follow their first two axes.
    """
    y = results[0]
    spatial = slice(2, None) if planar else slice(1, -1)
    batch, plane = y.shape[: spatial.start], y.shape[spatial]
    shape = (*batch, prod(y.shape[spatial.start : -1]), y.shape[-1])
    flat = [reshape(builder, result, shape) for result in results]
    origins = [
        Layout(shape, (*each.strides[: len(batch)], 0, 0))
        for each in (x.layout, weights or x.layout)
    ]
    frame, tensors = matrices_frame(flat[0], epilogue, flat[1:], origins)

    def from_x(values: Sequence[int], filler: int) -> tuple[int, ...]:
        return in_three_axes(values, filler)[::-1]

    kernel, strides = from_x(window.kernel, 1), from_x(window.strides, 1)
    width, height, depth = from_x(plane, 1)
    builder.require_loop(3 * prod(kernel), f"a window of shape {window.kernel}")
    quads = 1 if planar else ceil_div(y.shape[-1], 4)
    run, rows = _tile(builder, planar, window, y, weights is not None)
    runs = ceil_div(width, 4 * run if planar else run)
    items = frame.batch * depth * ceil_div(height, rows) * runs * quads
    abreast = next((n for n in _ABREAST if are_multiples([quads], n)), quads)
    # An axis of size 1 has any stride.
    steps = [s * (n > 1) for n, s in zip(x.shape[spatial], x.strides[spatial], strict=True)]
    aligned = not planar or are_multiples(
        [x.layout.offset, x.shape[-1], *x.strides[:2], *steps[:-1]], 4
    )
    taps, lines = _unrolled_taps(window), (rows - 1) * strides[1] + kernel[1]
    constants = {
        "PLANAR": planar,
        "KERNEL": kernel,
        "RUN": run,
        "ROWS": rows,
        "STRIDE": (strides[0] if planar or run > 1 else 1, strides[1] if rows > 1 else 1),
        "DILATION": window.dilations[-1] if taps > 1 else 1,
        "UNROLLED_TAPS": taps,
        "UNROLLED_LINES": lines if prod(kernel) <= _MOST_UNROLLED_TAPS else 1,
        "ALIGNED": aligned,
        "PREFETCH": _PREFETCH,
        "SKEW": -window.pads_before[-1] % 4 if planar and aligned else 0,
    }
    params = {
        "in_size": from_x(x.shape[spatial], 1),
        "in_strides": from_x(steps, 0),
        "out_size": (width, height, depth),
        "stride": strides,
        "dilation": from_x(window.dilations, 1),
        "padding": from_x(window.pads_before, 0),
        "items": items,
        "abreast": abreast,
        "channel_blocks": quads // abreast,
    }
    return Dispatch(
        shader,
        ceil_div(items, _THREADS),
        tensors | {"x": x},
        frame.constants | constants,
        frame.params | params,
        y.size * prod(kernel),
    )


def _unrolled_taps(window: Window) -> int:
    if window.spans[-1] <= _LONGEST_UNROLLED_SPAN:
        return window.kernel[-1]
    return _TAPS_AT_A_TIME if window.dilations[-1] == 1 else 1


def _tile(builder: KernelBuilder, planar: bool, window: Window, y: Tensor, weighted: bool) -> Tile:
    """The largest that keeps the device busy. Every tile combines the taps in the same order."""
    kernel, strides, dilations = (in_three_axes(values, 1) for values in window[:3])
    large = prod(kernel) > _MOST_UNROLLED_TAPS
    if max(strides) > 1 or builder.info.limits.registers < AMPLE_REGISTERS:
        best = Tile(1, 2) if planar else Tile(4 if large and weighted else 2, 1)
    elif planar:  # Two quads of halves take no more registers to load than one of singles.
        wide = y.dtype.itemsize == 2 or (large and weighted)
        best = Tile(2 if wide else 1, 4 if large and not weighted else 2)
    elif large and builder.info.kind != "software":  # which compiles these slowly
        best = Tile(8, 1) if weighted else Tile(4, 4)
    else:
        best = Tile(4, 2)
    tiles = [best, Tile(1 if planar else 2, 1)]
    if strides[2] > _LONGEST_SHARED_STRIDE:
        tiles = [tile._replace(run=1) for tile in tiles]
    if kernel[1] == 1 or dilations[1] > 1 or strides[1] > _LONGEST_SHARED_STRIDE:
        tiles = [tile._replace(rows=1) for tile in tiles]
    busy = 4 * _BUSY_INVOCATIONS * builder.info.limits.compute_units
    # By its bucket, so that all layers of a model change their tiles at the same input sizes.
    tile: Tile = decide(_largest_within, tuple(tiles), bucket(y.size, builder.fixed_size) // busy)
    return tile


def _largest_within(tiles: Sequence[Tile], quads: int) -> Tile:
    return next((tile for tile in tiles if tile.run * tile.rows <= quads), Tile(1, 1))
