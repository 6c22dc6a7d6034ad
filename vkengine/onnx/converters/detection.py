"""The operators of object detectors."""

from typing import Literal

from vkengine import ops
from vkengine.array.array import Array
from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.boxes import PoolRegions
from vkengine.core import dtypes, symbolic
from vkengine.core.errors import InputError
from vkengine.kernels.image.boxes import Bins, Criteria, Pooling
from vkengine.onnx.converters.registry import Floats, Ints, converts
from vkengine.ops.image.detection import suppress
from vkengine.ops.resampling import check_samplable


@converts("NonMaxSuppression", since=10)
def _(
    boxes: Array,
    scores: Array,
    max_output_boxes_per_class: Ints = (),
    iou_threshold: Floats = (),
    score_threshold: Floats = (),
    *,
    center_point_box: bool = False,
) -> Array:
    # The last three inputs are single numbers, but an empty tensor counts as absent.
    criteria = Criteria(
        next(iter(iou_threshold), 0.0),
        next(iter(score_threshold), None),
        symbolic.apply(max, 0, next(iter(max_output_boxes_per_class), 0)),
        bool(center_point_box),
    )
    counts, indices = suppress(boxes, scores, criteria)
    image, label, place = ops.nonzero(ops.arange(indices.shape[2]) < counts)
    return ops.stack([image, label, indices[image, label, place]], axis=1)


@converts("RoiAlign", since=16)
def _roi_align(
    x: Array,
    rois: Array,
    batch_indices: Array,
    *,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] = "half_pixel",
    mode: Literal["avg", "max"] = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Array:
    pooling = Pooling.SAMPLE_MEAN if mode == "avg" else Pooling.CORNER_MAXIMUM
    samples, half_pixel = max(sampling_ratio, 0), coordinate_transformation_mode == "half_pixel"
    bins = Bins(output_height, output_width, pooling, spatial_scale, samples, half_pixel)
    return _pool("RoiAlign", x, rois, batch_indices, bins)


@converts("RoiAlign", since=10)
def _(
    x: Array,
    rois: Array,
    batch_indices: Array,
    *,
    mode: Literal["avg", "max"] = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Array:
    return _roi_align(
        x,
        rois,
        batch_indices,
        coordinate_transformation_mode="output_half_pixel",
        mode=mode,
        output_height=output_height,
        output_width=output_width,
        sampling_ratio=sampling_ratio,
        spatial_scale=spatial_scale,
    )


@converts("MaxRoiPool")
def _(x: Array, rois: Array, *, pooled_shape: Ints, spatial_scale: float = 1.0) -> Array:
    if rois.shape[1:] != (5,) or len(pooled_shape) != 2:
        raise InputError(f"rois {rois.shape} needs five columns, and pooled_shape two values.")
    bins = Bins(pooled_shape[0], pooled_shape[1], Pooling.PIXEL_MAXIMUM, spatial_scale)
    return _pool("MaxRoiPool", x, rois[:, 1:], rois[:, 0], bins)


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
    return apply(PoolRegions(bins), x, ops.asarray(boxes, dtypes.FLOAT32), images)
