"""The Python side of `scanlines.glsl`: tensors with axes image, row, column and channel."""

from collections.abc import Callable, Iterator, Sequence
from math import prod
from typing import Any, NamedTuple, TypeAlias

from vkengine.core.integers import ceil_div
from vkengine.core.layout import Shape
from vkengine.kernels.common.binding_splits import axis_to_cut
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.strided_iteration import Access, access
from vkengine.kernels.movement.copy import within_reach
from vkengine.runtime.memory.tensor import Tensor

IMAGE, ROW, COLUMN, CHANNEL = range(4)
THREADS = 256

# For the row or column axis and a range of the result along it, the range of the source it reads.
RowsRead: TypeAlias = Callable[[int, range], range]


class Piece(NamedTuple):
    """As much of a result `y` and of its source `x` as one dispatch can bind."""

    y: Tensor
    x: Tensor
    y_ranges: Sequence[range]
    x_ranges: Sequence[range]

    def groups(self, rows_per_invocation: int) -> int:
        images, rows, columns, channels = self.y.shape
        bands, quads = ceil_div(rows, rows_per_invocation), ceil_div(columns * channels, 4)
        return ceil_div(images * bands * quads, THREADS)

    def constants(self, x_in_vectors: bool) -> dict[str, Any]:
        whole_quads = has_aligned_lines(self.y) and prod(self.y.shape[COLUMN:]) % 4 == 0
        return {
            "X_ACCESS": Access.VECTOR if x_in_vectors else Access.STRIDED,
            "Y_ACCESS": Access.VECTOR if whole_quads else Access.STRIDED,
        }

    def params(self) -> dict[str, Any]:
        return {
            "x_shape": self.x.shape,
            "x_strides": self.x.strides,
            "y_shape": self.y.shape,
            "y_strides": self.y.strides,
        }


def pieces(builder: KernelBuilder, y: Tensor, x: Tensor, reach: RowsRead) -> Iterator[Piece]:
    """The work, halved until each part of the result and what it reads fit one binding each."""
    pending = [Piece(y, x, [*map(range, y.shape)], [*map(range, x.shape)])]
    while pending:
        piece = pending.pop()
        axis = axis_to_cut(builder, piece.y, piece.x)
        if axis is None:
            yield piece._replace(x=within_reach(builder, piece.x))
            continue
        whole = piece.y_ranges[axis]
        for half in (whole[len(whole) // 2 :], whole[: len(whole) // 2]):
            y_ranges, x_ranges = list(piece.y_ranges), list(piece.x_ranges)
            y_ranges[axis] = half
            read = reach(axis, half) if axis in (ROW, COLUMN) else half
            x_ranges[axis] = _clamped(read, x.shape[axis])
            pending.append(Piece(_part(y, y_ranges), _part(x, x_ranges), y_ranges, x_ranges))


def _clamped(indices: range, size: int) -> range:
    return range(min(max(indices.start, 0), size - 1), min(max(indices.stop, 1), size))


def _part(tensor: Tensor, ranges: Sequence[range]) -> Tensor:
    for axis, indices in enumerate(ranges):
        tensor = tensor.slice(axis, indices.start, len(indices))
    return tensor


def has_aligned_lines(images: Tensor) -> bool:
    """Whether every line is contiguous, and starts at a multiple of four elements."""
    (*_, columns, channels), (*_, pixel_stride, channel_stride) = images.shape, images.strides
    dense = (columns == 1 or pixel_stride == channels) and (channels == 1 or channel_stride == 1)
    outer = [images.strides[axis] for axis in (IMAGE, ROW) if images.shape[axis] > 1]
    return dense and access(images.layout.offset, [*outer, 1]) == Access.VECTOR


def has_aligned_pixels(images: Tensor) -> bool:
    """Whether the channels of every pixel are whole, aligned vectors of four."""
    vectors = access(images.layout.offset, images.strides) == Access.VECTOR
    return vectors and images.shape[CHANNEL] % 4 == 0


def around(x: Tensor, spatial: Sequence[int]) -> tuple[Shape, Shape]:
    """The axes other than `spatial`: those that lie outside them in memory, and those inside."""
    step = min([abs(x.strides[axis]) for axis in spatial if x.shape[axis] > 1], default=0)
    others = [axis for axis in x.layout.order() if axis not in spatial]
    inner = tuple([a for a in others if x.shape[a] > 1 and 0 < abs(x.strides[a]) < step])
    return tuple([axis for axis in others if axis not in inner]), inner
