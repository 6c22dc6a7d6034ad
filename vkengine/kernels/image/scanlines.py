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
    y_corner: Sequence[int]  # the index at which `y` starts in the whole result
    x_corner: Sequence[int]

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
    pending = [Piece(y, x, [0] * y.ndim, [0] * x.ndim)]
    while pending:
        piece = pending.pop()
        axis = axis_to_cut(builder, piece.y, piece.x)
        if axis is None:
            yield piece._replace(x=within_reach(builder, piece.x))
            continue
        whole = range(piece.y_corner[axis], piece.y_corner[axis] + piece.y.shape[axis])
        for half in (whole[len(whole) // 2 :], whole[: len(whole) // 2]):
            read = _clamped(reach(axis, half) if axis in (ROW, COLUMN) else half, x.shape[axis])
            y_part, y_corner = _part(piece.y, piece.y_corner, axis, half)
            x_part, x_corner = _part(piece.x, piece.x_corner, axis, read)
            pending.append(Piece(y_part, x_part, y_corner, x_corner))


def _clamped(indices: range, size: int) -> range:
    return range(min(max(indices.start, 0), size - 1), min(max(indices.stop, 1), size))


def _part(piece: Tensor, corner: Sequence[int], axis: int, indices: range) -> tuple[Tensor, Shape]:
    """The piece with other indices of the whole along one axis, and its new corner."""
    moved = (*corner[:axis], indices.start, *corner[axis + 1 :])
    return piece.slice(axis, indices.start - corner[axis], len(indices)), moved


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
