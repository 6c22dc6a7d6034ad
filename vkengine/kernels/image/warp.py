"""Sampling at arbitrary positions, which a grid lists or a matrix generates."""

from typing import Any, NamedTuple

from vkengine.core.attributes import Border
from vkengine.core.integers import ceil_div
from vkengine.kernels.common.binding_splits import axis_splits, corner, fits, split_to_fit
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.strided_iteration import Access, access
from vkengine.kernels.image.scanlines import THREADS
from vkengine.kernels.movement.copy import contiguous
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

MAX_RANK = 3


class Sampler(NamedTuple):
    taps: int  # along each axis: 1 for nearest, 2 for linear, 4 for cubic
    border: Border
    fill: tuple[float, ...] = ()  # for a constant border; repeats every four channels


def as_source(builder: KernelBuilder, x: Tensor) -> Tensor:
    """Any point may read any pixel, so an image beyond one binding is taken apart into planes."""
    return x if fits(builder, x.slice(0, 0, 1)) else contiguous(builder, x)


def sample_grid(
    builder: KernelBuilder,
    x: Tensor,
    grid: Tensor,
    y: Tensor,
    sampler: Sampler,
    align_corners: bool | None,
) -> None:
    """Write to `y[image, channel, point]` the value of `x` at `grid[image, point]`.

    A position lists the innermost axis first. It runs from -1 to 1 as `align_corners` says, or if
    that is None it counts pixels.
    """
    if len(axis_splits(builder, grid, 2)) > 1:
        grid = contiguous(builder, grid)
    sizes = x.shape[:1:-1]
    if align_corners is None:
        mapping = {"shift": 0, "spans": [2] * len(sizes), "bias": 0}
    else:
        spans = [size - align_corners for size in sizes]
        mapping = {"shift": 1, "spans": spans, "bias": align_corners - 1}
    unused = {"first_point": 0, "width": 1, "matrix_rows": 0}
    for part, source, points in split_to_fit(
        builder, [y, x, grid], [(0, 0, 0), (1, 1, None), (2, None, 1)]
    ):
        _emit(builder, source, part, {"grid": points}, sampler, False, mapping | unused)


def sample_mapped(
    builder: KernelBuilder,
    x: Tensor,
    matrices: Tensor,
    y: Tensor,
    width: int,
    sampler: Sampler,
    invert: bool,
) -> None:
    """Like `sample_grid`, for points in rows of `width`, mapped by each image's matrix."""
    params = {"shift": 0, "spans": (), "bias": 0, "width": width, "matrix_rows": matrices.shape[1]}
    cuts = [(0, 0, 0), (1, 1, None), (2, None, None)]
    for part, source, matrix in split_to_fit(builder, [y, x, matrices], cuts):
        _, channel, point = corner(part, y)
        moved = sampler._replace(fill=sampler.fill[channel % 4 :] + sampler.fill[: channel % 4])
        _emit(
            builder,
            source,
            part,
            {"matrix": matrix},
            moved,
            invert,
            params | {"first_point": point},
        )


def _emit(
    builder: KernelBuilder,
    x: Tensor,
    y: Tensor,
    positions: dict[str, Tensor],
    sampler: Sampler,
    invert: bool,
    params: dict[str, Any],
) -> None:
    (images, channels, points), (source,) = y.shape, positions.values()
    rank = x.ndim - 2
    builder.emit(
        Dispatch(
            "warp",
            ceil_div(images * ceil_div(channels, 4) * points, THREADS),
            {"y": y, "x": x, **positions},
            {
                "TAPS": sampler.taps,
                "RANK": rank,
                "BORDER": sampler.border,
                "X_ACCESS": _across_channels(x),
                "Y_ACCESS": _across_channels(y),
                "INVERT": invert,
            },
            {
                "y_shape": y.shape,
                "y_strides": y.strides,
                "x_strides": x.strides[:2],
                "sizes": x.shape[:1:-1],
                "strides": x.strides[:1:-1],
                "source_strides": source.strides,
                "fill": sampler.fill,
                **params,
            },
            sampler.taps**rank * y.size,
        )
    )


def _across_channels(tensor: Tensor) -> Access:
    image_stride, channel_stride, *others = tensor.strides
    strides = (image_stride, *others, channel_stride)
    return access(tensor.layout.offset, strides) if tensor.shape[1] % 4 == 0 else Access.STRIDED
