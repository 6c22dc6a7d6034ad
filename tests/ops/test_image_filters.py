import cv2
import numpy as np
import pytest

import vkengine as vke
from image_support import BORDERS, assert_close
from support import assert_same, random_array

CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (5, 3))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("ksize", [(3, 3), (2, 4), (15, 6)])
def test_box_blur(rng, ksize, dtype):
    image = random_array(rng, (33, 35, 3), dtype)
    assert_close(vke.image.box_blur(image, ksize), cv2.blur(image, ksize[::-1]))


@pytest.mark.parametrize(("dx", "dy", "ksize"), [(1, 0, 3), (0, 1, 3), (2, 1, 5), (0, 1, 1)])
def test_sobel(rng, dx, dy, ksize):
    image = random_array(rng, (33, 35), np.uint8)
    expected = cv2.Sobel(image, cv2.CV_32F, dx, dy, ksize=ksize)
    assert_same(vke.image.sobel(image, dx, dy, ksize), expected)


@pytest.mark.parametrize(("dtype", "depth"), [(np.int16, cv2.CV_16S), (np.uint8, cv2.CV_8U)])
def test_integer_results_saturate(rng, dtype, depth):
    image = random_array(rng, (33, 35), np.uint8)
    assert_same(vke.image.sobel(image, 1, 0, dtype=dtype), cv2.Sobel(image, depth, 1, 0))


@pytest.mark.parametrize(("columns", "rows"), [(3, 2), (4, 13)])
def test_separable_filter(rng, columns, rows):
    image, across, down = (random_array(rng, shape) for shape in [(33, 35, 3), columns, (rows, 1)])
    expected = cv2.sepFilter2D(image, -1, across, down, delta=0.5)
    assert_close(vke.image.separable_filter(image, across, down, delta=0.5), expected)


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("shape", [(2, 3), (33, 35, 3), (17, 19, 4)])
def test_filter2d(rng, shape, border):
    image, kernel = random_array(rng, shape, np.uint8), random_array(rng, (4, 7)) / 8
    expected = cv2.filter2D(image, -1, kernel, delta=100, borderType=BORDERS[border])
    assert_close(vke.image.filter2d(image, kernel, border, delta=100), expected)


def test_a_kernel_of_zeros_leaves_delta():
    result = vke.image.filter2d(np.ones((3, 5), np.float32), np.zeros((3, 3)), delta=2)
    assert_same(result, np.full((3, 5), 2, np.float32))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("kernel", [(3, 3), (4, 7), CROSS], ids=["square", "oblong", "cross"])
@pytest.mark.parametrize("name", ["erode", "dilate"])
def test_morphology(rng, name, kernel, dtype):
    image = random_array(rng, (33, 35, 3), dtype)
    mask = kernel if kernel is CROSS else np.ones(kernel, np.uint8)
    assert_same(getattr(vke.image, name)(image, kernel), getattr(cv2, name)(image, mask))


def test_erosion_from_a_constant_border(rng):
    image, square = random_array(rng, (33, 35, 3), np.uint8), np.ones((5, 5), np.uint8)
    expected = cv2.erode(image, square, borderType=cv2.BORDER_CONSTANT, borderValue=(7, 7, 7))
    assert_same(vke.image.erode(image, 5, value=7), expected)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("box_blur", (0,), "at least 1"),
        ("sobel", (0, 0), "dx or dy"),
        ("sobel", (3, 0), "above the order"),
        ("filter2d", ([1, 2],), "along 2 axes"),
        ("separable_filter", ([1, np.inf], [1]), "finite"),
        ("erode", (np.zeros((3, 3)),), "no nonzero entry"),
    ],
)
def test_refuses(name, arguments, message):
    with pytest.raises(vke.InputError, match=message):
        getattr(vke.image, name)(np.zeros((5, 5), np.uint8), *arguments)
