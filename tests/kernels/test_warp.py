import math
from fractions import Fraction

import cv2
import numpy as np
import pytest

import vkengine as vke
from image_support import BORDERS, assert_close, stored_as
from support import assert_same, device_posing_as, random_array

MODES = {"nearest": cv2.INTER_NEAREST, "bilinear": cv2.INTER_LINEAR, "bicubic": cv2.INTER_CUBIC}
WARP_BORDERS = {**BORDERS, "wrap": cv2.BORDER_WRAP}
TURN = cv2.getRotationMatrix2D((11.3, 7.9), 31, 0.43)
TILT = np.vstack([TURN, [0.0021, -0.0043, 1.1]])


@pytest.mark.parametrize(
    ("mode", "border"),
    [*(("bilinear", b) for b in WARP_BORDERS), ("nearest", "constant"), ("bicubic", "constant")],
)
@pytest.mark.parametrize("name", ["affine", "perspective"])
def test_warps_match_opencv(rng, name, mode, border):
    image, colour = random_array(rng, (19, 23, 3), np.uint8), (10, 200, 77)
    matrix = TURN if name == "affine" else TILT
    expected = getattr(cv2, f"warp{name.title()}")(
        image, matrix, (37, 29), None, MODES[mode], WARP_BORDERS[border], colour
    )
    warp = getattr(vke.image, f"warp_{name}")
    assert_close(warp(image, matrix, (29, 37), mode, border, colour), expected)


def nearest_exactly(image, scale, shift, size, ties):
    """A scaled and shifted image with replicated borders, from rational coordinates."""
    rows, columns = (
        np.clip([ties((i - Fraction(shift)) / Fraction(scale)) for i in range(n)], 0, source - 1)
        for n, source in zip(size, image.shape, strict=False)
    )
    return image[np.ix_(rows, columns)]


@pytest.mark.parametrize("place", [np.asarray, vke.asarray])
@pytest.mark.parametrize(
    ("scale", "shift"),
    [("2", "0"), ("6", "0"), ("14", "-7"), ("6/5", "0"), ("3", "1/2"), ("-2", "91")],
)
def test_ties_between_nearest_pixels_survive_rounding(rng, scale, shift, place):
    image, size = random_array(rng, (67, 131, 3), np.uint8), (101, 397)
    s, t = float(Fraction(scale)), float(Fraction(shift))
    matrix = np.float32([[s, 0, t], [0, s, t], [0, 0, 1]])
    for warp, rows, ties in [
        (vke.image.warp_affine, 2, lambda position: math.floor(position + Fraction(1, 2))),
        (vke.image.warp_perspective, 3, round),
    ]:
        result = warp(image, place(matrix[:rows]), size, "nearest", "replicate")
        assert_same(result, nearest_exactly(image, scale, shift, size, ties))


@pytest.mark.parametrize("name", ["affine", "perspective"])
@pytest.mark.parametrize(
    "rows", [[[2, 0, 0], [0, 2, 0]], [[1, 0, 0.5], [0, 1, -2.5]], [[1, 0.5, 0], [0, 1, 0]]], ids=str
)
def test_ties_between_nearest_pixels_fall_as_in_opencv(rng, name, rows):
    image = random_array(rng, (19, 23, 3), np.uint8)
    matrix = np.float64(rows if name == "affine" else [*rows, [0, 0, 1]])
    # With a constant border, versions of OpenCV differ at the far edges.
    expected = getattr(cv2, f"warp{name.title()}")(
        image, matrix, (47, 39), None, cv2.INTER_NEAREST, cv2.BORDER_REPLICATE
    )
    warp = getattr(vke.image, f"warp_{name}")
    assert_same(warp(image, matrix, (39, 47), "nearest", "replicate"), expected)


def test_doubling_by_nearest_pixels_leaves_no_border():
    result = vke.image.warp_affine(np.uint8([[1, 2, 3]]), [[2, 0, 0], [0, 2, 0]], (3, 7), "nearest")
    assert result.tolist() == [[1, 2, 2, 3, 3, 3, 0]] * 2 + [[0] * 7]


@pytest.mark.parametrize("inverse", [False, True])
@pytest.mark.parametrize("place", [np.asarray, vke.asarray])
def test_a_matrix_for_each_image(rng, place, inverse):
    images = random_array(rng, (2, 19, 23, 4))
    matrices = np.stack([TURN, [[1, 0.2, -3.5], [0, 1.3, 2.25]]]).astype(np.float32)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP * inverse
    expected = [
        cv2.warpAffine(x, m, (23, 19), flags=flags) for x, m in zip(images, matrices, strict=True)
    ]
    result = vke.image.warp_affine(images, place(matrices), inverse=inverse)
    assert_close(result, np.stack(expected), atol=1e-4)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_work_is_cut_to_fit_a_binding(rng, order):
    device = device_posing_as(binding_bytes=3024)
    images = random_array(rng, (2, 19, 23, 3), np.uint8)
    expected = np.stack([cv2.warpAffine(image, TURN, (67, 59)) for image in images])
    assert_close(vke.image.warp_affine(stored_as(images, order, device), TURN, (59, 67)), expected)


def test_an_image_larger_than_one_binding(rng, small_bindings):
    image, colour = random_array(rng, (401, 397, 3), np.uint8), (10, 200, 77)
    on_device = vke.asarray(image, device=small_bindings)
    expected = cv2.warpAffine(image, TURN, (523, 511), borderValue=colour)
    assert_close(vke.image.warp_affine(on_device, TURN, (511, 523), value=colour), expected)


def test_a_planar_grid_larger_than_one_binding(rng, small_bindings):
    image, pixels = random_array(rng, (9, 17)), rng.integers(0, (17, 9), (1, 263, 257, 2))
    grid = stored_as(np.float32(pixels / (8, 4) - 1), (0, 3, 1, 2), small_bindings)
    x = vke.asarray(image[None, None], device=small_bindings)
    result = vke.nn.grid_sample(x, grid, align_corners=True)
    assert_close(result, image[pixels[..., 1], pixels[..., 0]][None])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"matrix": np.eye(3)}, "2x3 matrix"),
        ({"matrix": np.ones((2, 3))}, "invertible"),
        ({"matrix": TURN, "size": (0, 4)}, "positive"),
        ({"matrix": TURN, "value": (1, 2)}, "one finite number or 3"),
        ({"matrix": TURN, "border": "valid"}, "border must be one of"),
    ],
)
def test_warp_refuses(arguments, message):
    with pytest.raises(vke.InputError, match=message):
        vke.image.warp_affine(np.zeros((5, 5, 3), np.uint8), **arguments)


def test_positions_that_are_not_finite_read_nothing():
    grid = np.array([[[[np.nan, 0], [0, np.inf], [-1e30, 0], [0, 0]]]], np.float32)
    result = vke.nn.grid_sample(np.ones((1, 1, 3, 3), np.float32), grid)
    assert_close(result, np.array([[[[0, 0, 0, 1]]]], np.float32))
