"""Resizing along any axes, one or two to a pass."""

from collections.abc import Iterator, Mapping
from math import prod
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from vkengine.core import dtypes
from vkengine.core.dtypes import DType
from vkengine.core.integers import ceil_div
from vkengine.core.symbolic import apply
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.strided_iteration import Access
from vkengine.kernels.image.scanlines import (
    COLUMN,
    ROW,
    Piece,
    around,
    has_aligned_lines,
    has_aligned_pixels,
    pieces,
)
from vkengine.kernels.image.taps import Taps
from vkengine.kernels.movement.copy import reshape
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

_MANY, _MOST_UNROLLED, _NEAREST_BAND = 0, 4, 4  # as in interp.comp
_LONGEST_BAND = 16
# Longer bands reuse more source rows, but only pay once the device has this much to do.
_GROUPS_PER_UNIT = 8
# Longer sums would leave most of the device idle, and lavapipe cuts very long loops short.
_MOST_TAPS = 256
_WIDTH = attrgetter("width")


def resample(builder: KernelBuilder, x: Tensor, axes: Mapping[int, Taps], dtype: DType) -> Tensor:
    """`x` with each of `axes` resized. Channels that lie innermost in memory stay there.

    Taps may be symbolic.
    """
    if not axes:
        return x
    outer, inner = around(x, sorted(axes))
    order = (*outer, *sorted(axes), *inner)
    passes = list(_passes({order.index(axis): axes[axis] for axis in sorted(axes)}))
    blends = any(_width(taps) > 1 for taps in axes.values())
    sizes = [apply(_length, axes[a]) if a in axes else size for a, size in enumerate(x.shape)]
    # The shader can leave gaps between pixels, so only then may the result be a part of another.
    new = builder.result if len(inner) == 1 and len(passes[-1][1]) == 2 else builder.empty
    x, y = x.permute(order), new(tuple(sizes), dtype, order).permute(order)
    for number, (axis, tables) in enumerate(passes, 1):
        shape = (
            *x.shape[:axis],
            *[apply(_length, t) for t in tables],
            *x.shape[axis + len(tables) :],
        )
        between = dtypes.FLOAT32 if blends else dtype
        result = y if number == len(passes) else builder.empty(shape, between)
        _run_pass(builder, x, axis, tables, result)
        x = result
    return x.permute([order.index(axis) for axis in range(x.ndim)])


def _passes(axes: dict[int, Taps]) -> Iterator[tuple[int, list[Taps]]]:
    """The first axis of each pass, with the taps of that axis and perhaps of the next.

    Outer axes go first, because their passes read whole lines.
    """
    while axes:
        axis = min(axes)
        taps, following = axes.pop(axis), axes.get(axis + 1)
        if following is not None and max(_width(taps), _width(following)) <= _MOST_UNROLLED:
            yield axis, [taps, axes.pop(axis + 1)]
        else:
            yield from ((axis, [stage]) for stage in _in_stages(taps))


def _in_stages(taps: Taps) -> Iterator[Taps]:
    """Long sums as partial sums, followed by the sums of those."""
    while _width(taps) > _MOST_TAPS:
        size, parts = len(taps.starts), ceil_div(taps.width, _MOST_TAPS)
        weights = np.pad(taps.weights, [(0, 0), (0, -taps.width % _MOST_TAPS)])
        starts = taps.starts[:, None] + _MOST_TAPS * np.arange(parts)
        yield Taps(starts.reshape(-1), weights.reshape(-1, _MOST_TAPS))
        taps = Taps(parts * np.arange(size), np.ones((size, parts)))
    yield taps


def _run_pass(
    builder: KernelBuilder, x: Tensor, axis: int, tables: list[Taps], result: Tensor
) -> None:
    before, after = x.shape[:axis], x.shape[axis + len(tables) :]
    if len(tables) == 2:
        resized = {ROW: tables[0], COLUMN: tables[1]}
    else:
        resized = {ROW if prod(after) > 1 else COLUMN: tables[0]}

    def as_images(tensor: Tensor) -> Tensor:
        sizes = tensor.shape[axis : axis + len(tables)]
        if ROW not in resized:
            return reshape(builder, tensor, (1, prod(before), *sizes, 1))
        return reshape(builder, tensor, (prod(before), *(*sizes, 1)[:2], prod(after)))

    def reach(image_axis: int, part: range) -> range:
        if image_axis not in resized:
            return part
        starts = resized[image_axis].starts[part.start : part.stop]
        return range(starts.min(), starts.max() + resized[image_axis].width)

    for piece in pieces(builder, as_images(result), as_images(x), reach):
        _emit(builder, piece, resized)


def _emit(builder: KernelBuilder, piece: Piece, resized: Mapping[int, Taps]) -> None:
    tensors = {"y": piece.y, "x": piece.x}
    constants, params = piece.constants(has_aligned_pixels(piece.x)), piece.params()
    if has_aligned_pixels(piece.y) and not has_aligned_lines(piece.y):
        constants |= {"SPACED": True, "Y_ACCESS": Access.VECTOR}
    for axis, name in ((ROW, "row"), (COLUMN, "column")):
        width = params[f"{name}_taps"] = _width(resized[axis]) if axis in resized else 1
        constants[f"{name.upper()}_TAPS"] = width if width <= _MOST_UNROLLED else _MANY
        if axis in resized:
            part = piece.y_corner[axis], piece.y.shape[axis], piece.x_corner[axis]
            tensors[f"{name}_table"] = builder.table(apply(_table, resized[axis], *part))
    taps = params["row_taps"] * params["column_taps"]
    if taps == 1:
        band = _NEAREST_BAND
    elif constants["ROW_TAPS"] == _MANY or constants["COLUMN_TAPS"] == _MANY:
        band = 1
    else:
        busy = _GROUPS_PER_UNIT * builder.info.limits.compute_units
        band = apply(min, ceil_div(piece.groups(1), busy), _LONGEST_BAND)
    params["band"] = band
    flops = taps * piece.y.size
    builder.emit(Dispatch("interp", piece.groups(band), tensors, constants, params, flops))


def _table(taps: Taps, first: int, count: int, first_source: int) -> NDArray[np.int32]:
    table = np.empty((1 + taps.width, count), np.int32)
    table[0] = taps.starts[first : first + count] - first_source
    table[1:].view(np.float32)[...] = taps.weights[first : first + count].T
    return table


def _length(taps: Taps) -> int:
    return len(taps.starts)


def _width(taps: Taps) -> int:
    width: int = apply(_WIDTH, taps)
    return width
