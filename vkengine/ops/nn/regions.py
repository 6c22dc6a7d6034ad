"""Pooling within regions of interest, to a fixed number of bins.

Box `i` is (x1, y1, x2, y2) in map `images[i]` of an NCHW batch. `scale` turns it into pixels.
"""

from typing import Literal

from vkengine.array.array import Array
from vkengine.array.conversion import asarray
from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.boxes import PoolRegions
from vkengine.core import dtypes
from vkengine.core.errors import InputError
from vkengine.core.layout import Shape
from vkengine.kernels.image.boxes import Bins, Pooling
from vkengine.ops.resampling import check_samplable


def roi_align(
    x: Array,
    boxes: Array,
    images: Array,
    size: Shape,
    scale: float = 1.0,
    samples: int = 0,
    half_pixel: bool = True,
    mode: Literal["avg", "max"] = "avg",
) -> Array:
    """Bilinear samples, `samples` along each side of a bin or with 0 about one for each pixel."""
    pooling = Pooling.SAMPLE_MEAN if mode == "avg" else Pooling.CORNER_MAXIMUM
    bins = Bins(size[0], size[1], pooling, scale, samples, half_pixel)
    return _pool("RoiAlign", x, boxes, images, bins)


def roi_max_pool(x: Array, boxes: Array, images: Array, size: Shape, scale: float = 1.0) -> Array:
    """The largest of the whole pixels that each bin touches."""
    bins = Bins(size[0], size[1], Pooling.PIXEL_MAXIMUM, scale)
    return _pool("MaxRoiPool", x, boxes, images, bins)


def _pool(operation: str, x: Array, boxes: Array, images: Array, bins: Bins) -> Array:
    if x.ndim != 4 or images.ndim != 1 or boxes.shape != (images.shape[0], 4):
        raise InputError(
            "expected NCHW maps, rows of four coordinates and a batch index for each, "
            f"not shapes {x.shape}, {boxes.shape} and {images.shape}."
        )
    check_samplable(operation, x)
    if x.shape[0] == 0 and boxes.shape[0] != 0:
        raise InputError("there are regions, but the batch of maps is empty.")
    if min(bins.rows, bins.columns) < 1:
        raise InputError(f"the output size must be positive, not {bins.rows}x{bins.columns}.")
    return apply(PoolRegions(bins), x, asarray(boxes, dtypes.FLOAT32), images)
