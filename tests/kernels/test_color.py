import cv2
import numpy as np
import pytest

import vkengine as vke
from image_support import assert_close, stored_as
from support import assert_same, random_array


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize(
    ("source", "target"),
    [("rgb", "bgr"), ("bgr", "gray"), ("gray", "rgb"), ("bgr", "rgba"), ("bgra", "rgb")],
)
def test_conversions_match_opencv(rng, source, target, dtype):
    image = random_array(rng, (7, 9) if source == "gray" else (7, 9, len(source)), dtype)
    expected = cv2.cvtColor(image, getattr(cv2, f"COLOR_{source}2{target}".upper()))
    check = assert_close if target == "gray" else assert_same
    check(vke.image.convert_color(image, source, target), expected)


@pytest.mark.parametrize("target", ["rgb", "bgr", "gray"])
def test_from_nv12(rng, target):
    frames = random_array(rng, (2, 15, 14, 1), np.uint8)
    code = getattr(cv2, f"COLOR_YUV2{target.upper()}_NV12")
    expected = np.stack([cv2.cvtColor(frame, code) for frame in frames])
    assert_close(vke.image.convert_color(frames[1, ..., 0], "nv12", target), expected[1])
    assert_close(vke.image.convert_color(frames, "nv12", target), expected.reshape(2, 10, 14, -1))


def test_to_nv12(rng):
    image = random_array(rng, (12, 14, 3), np.uint8)
    expected = cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420)
    expected[12:] = expected[12:].reshape(2, -1).T.reshape(6, 14)
    assert_close(vke.image.convert_color(image, "bgr", "nv12"), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("swap_rb", [False, True])
def test_normalize(rng, swap_rb, dtype):
    images, mean, std = random_array(rng, (2, 7, 9, 3), np.uint8), (0.4, 0.5, 0.6), (0.3, 0.2, 0.1)
    expected = ((images[..., ::-1] if swap_rb else images) / 255 - mean) / std
    result = vke.image.normalize(images, mean, std, swap_rb=swap_rb, dtype=dtype)
    assert_close(result, expected.transpose(0, 3, 1, 2).astype(dtype))


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_planes_larger_than_one_binding(rng, small_bindings, order):
    image, mean = random_array(rng, (301, 257, 3)), np.float32([0.4, 0.5, 0.6])
    result = vke.image.normalize(stored_as(image, order, small_bindings), mean, swap_rb=True)
    assert_close(result, (image[..., ::-1] - mean).transpose(2, 0, 1)[None])


@pytest.mark.parametrize("shape", [(723, 602), (15, 40002), (3, 100002)])
def test_nv12_larger_than_one_binding(rng, small_bindings, shape):
    frame = random_array(rng, shape, np.uint8)
    result = vke.image.convert_color(vke.asarray(frame, device=small_bindings), "nv12", "rgb")
    assert_close(result, cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12))


def test_normalize_leaves_floats_unscaled_and_adds_axes(rng):
    image = random_array(rng, (7, 9))
    assert_close(vke.image.normalize(image, 0.5, 2), (image[None, None] - 0.5) / 2)


@pytest.mark.parametrize(
    ("name", "shape", "arguments", "message"),
    [
        ("convert_color", (4, 4, 4), ("rgb", "bgr"), "3 channels, not 4"),
        ("convert_color", (4, 4, 3), ("rgb", "cmyk"), "target must be one of"),
        ("convert_color", (5, 4, 3), ("rgb", "nv12"), "even height"),
        ("convert_color", (4, 4), ("nv12", "rgb"), "even height"),
        ("normalize", (4, 4, 3), (0, 0), "std must not be 0"),
        ("normalize", (4, 4, 3), ((1, 2),), "mean must be"),
        ("letterbox", (0, 4, 3), (8,), "empty"),
    ],
)
def test_refuses(name, shape, arguments, message):
    with pytest.raises(vke.InputError, match=message):
        getattr(vke.image, name)(np.zeros(shape, np.uint8), *arguments)
