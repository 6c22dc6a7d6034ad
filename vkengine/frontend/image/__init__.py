"""Image operations with OpenCV's results, on HW, HWC and NHWC arrays."""

from vkengine.frontend.image.filters import (
    box_blur,
    dilate,
    erode,
    filter2d,
    gaussian_blur,
    separable_filter,
    sobel,
)
from vkengine.frontend.image.resizing import resize

__all__ = [
    "box_blur",
    "dilate",
    "erode",
    "filter2d",
    "gaussian_blur",
    "resize",
    "separable_filter",
    "sobel",
]
