"""The Python side of `sliding.glsl`: a window that slides over one to three spatial axes."""

from collections.abc import Callable, Iterator, Sequence
from math import prod
from operator import mul
from typing import Any, NamedTuple, TypeAlias

from vkengine.core.attributes import Window
from vkengine.core.integers import ceil_div
from vkengine.core.layout import Layout, Shape
from vkengine.core.symbolic import apply
from vkengine.kernels.common.binding_splits import axis_to_cut
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.strided_iteration import access
from vkengine.kernels.movement.copy import within_reach
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

MAX_SPATIAL_AXES = 3
THREADS = 256


class Span(NamedTuple):
    """Like a `range`, whose ends could not be symbolic."""

    start: int
    stop: int

    @property
    def length(self) -> int:
        return self.stop - self.start


# For a spatial axis and a span of the result along it, the span of the input that is read.
Reach: TypeAlias = Callable[[int, Span], Span]


def memory_order(x: Tensor, rank: int) -> Shape | None:
    """The order for a result with `rank` axes that is channels-last if `x` is."""
    return (0, *range(2, rank), 1) if x.shape[1] > 1 and x.strides[1] == 1 else None


def in_three_axes(values: Sequence[int], filler: int) -> Shape:
    return (filler,) * (MAX_SPATIAL_AXES - len(values)) + tuple(values)


def slide(
    builder: KernelBuilder,
    shader: str,
    window: Window,
    reach: Reach,
    x: Tensor,
    y: Tensor,
    team: int = 1,
) -> Iterator[tuple[Dispatch, Span]]:
    """Dispatches for the caller to complete and emit, each with the channels that it covers.

    Axes of `x` beyond those of `y` are left to the shader.
    """
    spatial = slice(2, y.ndim)
    shared: dict[str, Any] = {
        "kernel": in_three_axes(window.kernel, 1),
        "steps": in_three_axes(window.strides, 1),
        "dilations": in_three_axes(window.dilations, 1),
        "pads_before": in_three_axes(window.pads_before, 0),
        "pads_after": in_three_axes(window.pads_after, 0),
        "x_size": in_three_axes(x.shape[spatial], 1),
        "y_size": in_three_axes(y.shape[spatial], 1),
    }
    for box, read, source, target in _pieces(builder, reach, x, y, [Span(0, n) for n in y.shape]):
        for name, tensor in (("x", source), ("y", target)):
            shared[f"{name}_strides"] = in_three_axes(tensor.strides[spatial], 0)
            shared[f"{name}_batch_stride"], shared[f"{name}_channel_stride"] = tensor.strides[:2]
        items = box[0].length * ceil_div(box[1].length, 4) * prod(target.shape[spatial])
        constants = {
            "CHANNELS_LAST": y.strides[1] == 1,
            "X_ACCESS": _channel_access(source.layout),
            "Y_ACCESS": _channel_access(target.layout),
        }
        params = {
            "piece_start": in_three_axes([part.start for part in box[spatial]], 0),
            "piece_size": in_three_axes(target.shape[spatial], 1),
            "x_shift": sum(map(mul, read[spatial], source.strides[spatial])),
            "channels": box[1].length,
            "items": items,
        }
        groups = ceil_div(items, THREADS // team)
        tensors = {"y": target, "x": source}
        yield Dispatch(shader, groups, tensors, constants, shared | params), box[1]


def _channel_access(layout: Layout) -> int:
    shape, strides, offset = layout
    others = [strides[axis] for axis, size in enumerate(shape) if axis != 1 and size > 1]
    return access(offset, [*others, strides[1]])


def _pieces(
    builder: KernelBuilder, reach: Reach, x: Tensor, y: Tensor, box: list[Span]
) -> Iterator[tuple[list[Span], list[int], Tensor, Tensor]]:
    """Boxes of `y`, halved until each and what it reads of `x` fit one binding.

    Each comes with the index at which it starts to read `x`, and its parts of `x` and `y`.
    """
    read, source, target = [], x, y
    for axis, part in enumerate(box):
        wanted = part if axis < 2 else reach(axis - 2, part)
        start = max(min(wanted.start, x.shape[axis] - 1), 0)
        read.append(start)
        stop = apply(min, max(wanted.stop, start + 1), x.shape[axis])
        source = source.slice(axis, start, stop - start)
        target = target.slice(axis, part.start, part.length)
    if (cut := axis_to_cut(builder, target, source)) is None:
        yield box, read, within_reach(builder, source), target
        return
    start, stop = box[cut]
    middle = (start + stop) // 2
    for half in (Span(start, middle), Span(middle, stop)):
        yield from _pieces(builder, reach, x, y, [*box[:cut], half, *box[cut + 1 :]])
