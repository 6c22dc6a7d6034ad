"""The operators of object detectors."""

from typing import Literal

from vkengine.array.array import Array
from vkengine.core import symbolic
from vkengine.core.errors import InputError
from vkengine.onnx.converters.registry import Floats, Ints, converts
from vkengine.ops.image.detection import suppress_by_class
from vkengine.ops.nn.regions import roi_align, roi_max_pool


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
    return suppress_by_class(
        boxes,
        scores,
        next(iter(iou_threshold), 0.0),
        next(iter(score_threshold), None),
        symbolic.apply(max, 0, next(iter(max_output_boxes_per_class), 0)),
        is_centred=center_point_box,
    )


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
    size, half_pixel = (output_height, output_width), coordinate_transformation_mode == "half_pixel"
    return roi_align(
        x, rois, batch_indices, size, spatial_scale, max(sampling_ratio, 0), half_pixel, mode
    )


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
    return roi_max_pool(x, rois[:, 1:], rois[:, 0], pooled_shape, spatial_scale)
