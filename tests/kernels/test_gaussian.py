import cv2
import numpy as np
import pytest

import vkengine as vke
from image_support import BORDERS, assert_close, stored_as
from support import assert_same, device_posing_as, random_array


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("shape", [(1, 1), (2, 7), (33, 35, 3), (137, 131, 4)])
def test_5x5_equals_opencv(rng, shape, border):
    image = random_array(rng, shape, np.uint8)
    expected = cv2.GaussianBlur(image, (5, 5), 0, borderType=BORDERS[border])
    assert_same(vke.image.gaussian_blur(image, border=border), expected)


@pytest.mark.parametrize(
    ("shape", "ksize", "sigma"),
    [
        ((140, 400), (5, 5), 0),
        ((140, 132, 3), (3, 3), 0),
        ((75, 132, 3), (7, 9), 0),
        ((33, 35, 3), (1, 5), 1.3),
        ((33, 35, 3), (0, 0), 0.8),
        ((33, 35, 3), (0, 0), 4.2),
        ((5, 4), (31, 13), 0),
        ((9, 11, 5), (5, 5), 0),
    ],
)
def test_uint8_equals_opencv_at_any_size(rng, shape, ksize, sigma):
    image = random_array(rng, shape, np.uint8)
    expected = cv2.GaussianBlur(image, ksize[::-1], sigma)
    assert_same(vke.image.gaussian_blur(image, ksize, sigma), expected)


@pytest.mark.parametrize("dtype", [np.uint16, np.float16, np.float32])
@pytest.mark.parametrize(("ksize", "sigma"), [(5, 0), (0, 2.1)])
def test_other_dtypes(rng, dtype, ksize, sigma):
    image = random_array(rng, (75, 100, 3), dtype)
    exact = cv2.GaussianBlur(image.astype(np.float32), (ksize, ksize), sigma)
    expected = (np.rint(exact) if dtype == np.uint16 else exact).astype(dtype)
    assert_close(vke.image.gaussian_blur(image, ksize, sigma), expected)


@pytest.mark.parametrize("ksize", [5, 13])
def test_constant_and_valid_borders(rng, ksize):
    image, r = random_array(rng, (33, 35, 3), np.uint8), ksize // 2
    padded = np.pad(image, [(r, r), (r, r), (0, 0)], constant_values=77)
    expected = cv2.GaussianBlur(padded, (ksize, ksize), 0)[r:-r, r:-r]
    assert_same(vke.image.gaussian_blur(image, ksize, border="constant", value=77), expected)
    assert_same(vke.image.gaussian_blur(padded, ksize, border="valid"), expected)


@pytest.mark.parametrize(
    ("border", "expected"),
    [
        ("reflect101", [6, 4, 1, 0, 0]),
        ("replicate", [11, 5, 1, 0, 0]),
        ("reflect", [10, 5, 1, 0, 0]),
    ],
)
def test_borders_by_hand(border, expected):
    image = np.array([[16, 0, 0, 0, 0]] * 5, np.uint8)
    assert_same(vke.image.gaussian_blur(image, border=border), np.array([expected] * 5, np.uint8))


def test_a_flat_image_gets_no_stripes():
    image = np.full((33, 35, 3), 200, np.uint8)
    assert_same(vke.image.gaussian_blur(image, 0, 0.8), image)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 3, 1, 2), (3, 2, 0, 1)])
def test_batches_in_any_layout(rng, order):
    images = random_array(rng, (2, 33, 35, 3), np.uint8)
    expected = np.stack([cv2.GaussianBlur(image, (5, 5), 0) for image in images])
    assert_same(vke.image.gaussian_blur(stored_as(images, order)), expected)


def test_compiled_at_changing_sizes(rng):
    blur = vke.compile(lambda image: vke.image.gaussian_blur(vke.image.gaussian_blur(image), 13))
    for shape in [(33, 35, 3), (17, 9, 3)]:
        image = random_array(rng, shape, np.uint8)
        assert_same(blur(image), cv2.GaussianBlur(cv2.GaussianBlur(image, (5, 5), 0), (13, 13), 0))


def test_empty_image():
    assert vke.image.gaussian_blur(np.zeros((0, 5, 3), np.uint8)).shape == (0, 5, 3)


@pytest.mark.parametrize(
    ("shape", "arguments", "message"),
    [
        ((5,), {}, "HW, HWC or NHWC"),
        ((5, 5), {"ksize": 4}, "must be odd"),
        ((5, 5), {"ksize": 0}, "0 with a sigma"),
        ((5, 5), {"ksize": -3}, "at least 0"),
        ((5, 5), {"sigma": np.nan}, "sigma must be"),
        ((5, 5), {"border": "wrap"}, "border must be one of"),
        ((4, 9), {"border": "valid"}, "no valid pixels"),
    ],
)
def test_refuses(shape, arguments, message):
    with pytest.raises(vke.InputError, match=message):
        vke.image.gaussian_blur(np.zeros(shape, np.uint8), **arguments)


@pytest.mark.parametrize(
    ("shape", "ksize"), [((151, 35, 3), (5, 5)), ((151, 9, 3), (13, 13)), ((1, 3001, 3), (5, 5))]
)
def test_work_is_cut_to_fit_a_binding(rng, shape, ksize):
    image = random_array(rng, shape, np.uint8)
    on_device = vke.asarray(image, device=device_posing_as(binding_bytes=5024))
    assert_same(vke.image.gaussian_blur(on_device, ksize), cv2.GaussianBlur(image, ksize, 0))


def test_a_window_spread_over_more_than_one_binding(rng, small_bindings):
    image = random_array(rng, (11, 30001, 3), np.uint8)
    result = vke.image.gaussian_blur(vke.asarray(image, device=small_bindings), 5)
    assert_same(result, cv2.GaussianBlur(image, (5, 5), 0))


@pytest.mark.large
def test_image_larger_than_a_binding(rng):
    image = rng.random((5801, 5804), np.float32)
    assert_close(vke.image.gaussian_blur(image), cv2.GaussianBlur(image, (5, 5), 0))
