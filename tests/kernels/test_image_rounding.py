"""Integer images are rounded to the nearest level, so that repeated edits do not darken them.

OpenCV's integer paths have a bias of their own, so the reference is its float32 result. Exact ties
round up, as in OpenCV, so the cases have next to none.
"""

import cv2
import numpy as np
import pytest

import vkengine as vke
from support import random_array

TURN = cv2.getRotationMatrix2D((30.3, 35.9), 31, 1.43)
KERNEL = np.float32([[0.113, 0.271, 0.057], [0.199, 0.031, 0.317]])


def resizing(mode, flag):
    return (
        lambda x: vke.image.resize(x, (53, 59), mode),
        lambda x: cv2.resize(x, (59, 53), interpolation=flag),
    )


OPERATIONS = {
    "bilinear": resizing("bilinear", cv2.INTER_LINEAR),
    "bicubic": resizing("bicubic", cv2.INTER_CUBIC),
    "area": resizing("area", cv2.INTER_AREA),
    "box": (lambda x: vke.image.box_blur(x, (3, 5)), lambda x: cv2.blur(x, (5, 3))),
    "gaussian": (vke.image.gaussian_blur, lambda x: cv2.GaussianBlur(x, (5, 5), 0)),
    "filter2d": (lambda x: vke.image.filter2d(x, KERNEL), lambda x: cv2.filter2D(x, -1, KERNEL)),
    "warp": (lambda x: vke.image.warp_affine(x, TURN), lambda x: cv2.warpAffine(x, TURN, (67, 71))),
    "gray": (
        lambda x: vke.image.convert_color(x, "rgb", "gray"),
        lambda x: cv2.cvtColor(x, cv2.COLOR_RGB2GRAY),
    ),
}


@pytest.mark.parametrize(("ours", "opencv"), OPERATIONS.values(), ids=OPERATIONS)
def test_uint8_results_have_no_bias(rng, ours, opencv):
    image = random_array(rng, (71, 67, 3), np.uint8)
    errors = ours(image).numpy() - opencv(image.astype(np.float32)).clip(0, 255)
    assert abs(errors).max() < 0.51
    assert abs(errors.mean()) < 0.02  # Rounding to nearest leaves noise of 0.004 in this mean.
