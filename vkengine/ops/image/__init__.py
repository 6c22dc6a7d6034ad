"""Image operations with OpenCV's results, on HW, HWC and NHWC arrays."""

from vkengine.ops.image.colors import convert_color, normalize
from vkengine.ops.image.detection import batched_non_max_suppression, non_max_suppression
from vkengine.ops.image.filters import (
    box_blur,
    dilate,
    erode,
    filter2d,
    gaussian_blur,
    separable_filter,
    sobel,
)
from vkengine.ops.image.resizing import letterbox, resize
from vkengine.ops.image.tiling import tiled
from vkengine.ops.image.warps import warp_affine, warp_perspective

__all__ = [
    "batched_non_max_suppression",
    "box_blur",
    "convert_color",
    "dilate",
    "erode",
    "filter2d",
    "gaussian_blur",
    "letterbox",
    "non_max_suppression",
    "normalize",
    "resize",
    "separable_filter",
    "sobel",
    "tiled",
    "warp_affine",
    "warp_perspective",
]
