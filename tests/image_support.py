"""What the tests of image operations share."""

import cv2
import numpy as np

import vkengine as vke

BORDERS = {
    "reflect101": cv2.BORDER_REFLECT_101,
    "reflect": cv2.BORDER_REFLECT,
    "replicate": cv2.BORDER_REPLICATE,
    "constant": cv2.BORDER_CONSTANT,
}


def stored_as(array, order, device=None):
    """The array on the device, with its axes lying in memory in `order`."""
    stored = vke.asarray(array.transpose(order), device=device)
    return vke.permute_dims(stored, np.argsort(order).tolist())


def assert_close(actual, expected, atol=2e-5):
    """Equal in shape and dtype. Floats may differ by rounding; integers by 1, but without bias."""
    actual = np.asarray(actual)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    atol, rtol = (atol, 4 * np.finfo(actual.dtype).eps) if actual.dtype.kind == "f" else (1, 0)
    np.testing.assert_allclose(actual.astype(np.float64), expected, rtol=rtol, atol=atol)
    if actual.dtype.kind != "f" and actual.size:
        # Truncating would shift the mean by 0.5. OpenCV's fixed-point resize is itself 1/6 low.
        bias = np.mean(actual.astype(np.float64) - expected)
        assert abs(bias) < 0.2 + 1 / np.sqrt(actual.size)
