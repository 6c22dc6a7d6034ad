"""Kernels for object detection: pooling within boxes, and suppressing those that overlap."""

from enum import IntEnum
from math import inf
from typing import NamedTuple

from vkengine.core.integers import ceil_div
from vkengine.kernels.common.binding_splits import split_to_fit
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.image.scanlines import THREADS
from vkengine.kernels.movement.copy import contiguous
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

# lavapipe ends an invocation's loops after 65,535 iterations, so long lists are split.
_ITERATIONS_PER_DISPATCH = 30_000
_BOXES_PER_ITERATION = 16  # at the least, when a candidate is compared with those kept so far


class Pooling(IntEnum):
    """How a bin becomes one number; see `regions.comp`."""

    SAMPLE_MEAN = 0
    CORNER_MAXIMUM = 1
    PIXEL_MAXIMUM = 2


class Bins(NamedTuple):
    rows: int
    columns: int
    pooling: Pooling
    scale: float  # from the boxes' coordinates to the maps'
    samples: int = 0  # along each side of a bin, or 0 for about one to a pixel
    half_pixel: bool = False


class Criteria(NamedTuple):
    iou_threshold: float
    score_threshold: float | None
    limit: int  # boxes kept from each list
    is_centred: bool = False  # whether a box is a centre and a size, instead of two corners


def pool_regions(
    builder: KernelBuilder, x: Tensor, boxes: Tensor, images: Tensor, y: Tensor, bins: Bins
) -> None:
    """Write to `y[i]` the bins of `boxes[i]`, which lies in `x[images[i]]`."""
    height, width = ceil_div(x.shape[2], bins.rows), ceil_div(x.shape[3], bins.columns)
    if bins.samples:
        height = width = bins.samples
    builder.require_loop(height * (width // 4 + 2), f"pooling bins of {height} x {width} samples")
    for split in split_to_fit(
        builder, [y, x, boxes, images], [(0, None, 0, 0), (1, 1, None, None)]
    ):
        y, x, boxes, images = split
        builder.emit(
            Dispatch(
                "regions",
                ceil_div(y.size, THREADS),
                {"y": y, "x": x, "boxes": boxes, "images": images},
                {"POOLING": bins.pooling},
                {
                    "y_shape": y.shape,
                    "y_strides": y.strides,
                    "x_shape": x.shape,
                    "x_strides": x.strides,
                    "boxes_strides": boxes.strides,
                    "images_stride": images.strides[0],
                    "scale": bins.scale,
                    "shift": 0.5 if bins.half_pixel else 0,
                    "smallest_side": -inf if bins.half_pixel else 1,
                    "samples": bins.samples,
                },
                8 * (bins.samples or 2) ** 2 * y.size,
            )
        )


def suppress(
    builder: KernelBuilder, inputs: dict[str, Tensor], kept: Tensor, criteria: Criteria
) -> None:
    """Fill `kept[image, class]` with a count and that many indices. Inputs go by shader name."""
    _, classes, candidates = inputs["scores"].shape
    whole = {"kept": kept} | {name: contiguous(builder, tensor) for name, tensor in inputs.items()}
    params = {
        "candidates": candidates,
        "lists_per_image": classes,
        "limit": criteria.limit,
        "iou_threshold": criteria.iou_threshold,
        "score_threshold": criteria.score_threshold or 0,
        "has_score_threshold": criteria.score_threshold is not None,
        "is_centred": criteria.is_centred,
    }
    iterations_per_block = THREADS + criteria.limit // _BOXES_PER_ITERATION
    step = THREADS * max(_ITERATIONS_PER_DISPATCH // iterations_per_block, 1)
    for split in split_to_fit(builder, list(whole.values()), [[0] * len(whole)]):
        tensors, lists = dict(zip(whole, split, strict=True)), split[0].shape[0] * classes
        for first in range(0, max(candidates, 1), step):
            span = {"first": first, "end": min(first + step, candidates)}
            builder.emit(Dispatch("suppress", lists, tensors, {}, params | span))
