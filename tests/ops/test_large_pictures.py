"""Tiling, and the image operations that go with upscalers and detectors."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import vkengine as vke
from onnx_text import parse
from support import assert_same, random_array

WEIGHT = np.random.default_rng(0).standard_normal((8, 2, 3, 3), np.float32)
FUNCTIONS = {
    "upscale": lambda x: vke.nn.pixel_shuffle(vke.nn.conv2d(x, WEIGHT, padding=1), 2),
    "stride": lambda x: vke.nn.conv2d(x, WEIGHT, stride=2, padding=1),
    "pool": lambda x: vke.nn.avg_pool2d(x, 2),
    "in place": lambda x: x.__imul__(2) > 0.5,
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("sides", [(29, 41), (9, 28), (7, 5)])
def test_tiles_give_the_whole_result(rng, name, sides):
    image = random_array(rng, (2, 2, *sides))
    expected = FUNCTIONS[name](vke.asarray(image)).numpy()
    actual = vke.image.tiled(FUNCTIONS[name], image, tile=16, overlap=2)
    assert_allclose(actual.numpy(), expected, atol=1e-5, strict=True)


def test_a_model_of_fixed_size_sets_the_tile(rng):
    model = parse("(float[1,1,8,6] x) => (float[1,1,8,6] y) { y = Neg(x) }")
    image = random_array(rng, (1, 1, 13, 17))
    assert_same(vke.image.tiled(vke.Session(model), image, overlap=1), -image)


def test_tiles_shrink_until_they_fit(rng, monkeypatch):
    monkeypatch.setenv("VKENGINE_MEMORY_LIMIT", str(8 << 20))
    device = vke.Device(vke.default_device().info.index)
    image = random_array(rng, (1, 1, 200, 210))
    on_device = vke.asarray(image, device=device)

    def hungry(x):
        return vke.broadcast_to(x, (1, 64, *x.shape[2:])).copy()[:, 9:10] * 2

    with pytest.raises(vke.OutOfMemoryError, match=r"vkengine\.image\.tiled"):
        hungry(on_device)
    with pytest.raises(vke.OutOfMemoryError, match=r"vkengine\.image\.tiled"):
        vke.compile(lambda x: vke.tile(x, (1, 64, 1, 1)))(on_device)
    assert_same(vke.image.tiled(hungry, on_device, overlap=4), image * 2)


def test_tiles_follow_the_free_memory(monkeypatch):
    monkeypatch.setenv("VKENGINE_MEMORY_LIMIT", str(300 << 20))
    device = vke.Device(vke.default_device().info.index)
    image = vke.ones((1, 1, 8, 600), device=device)

    def widest_tile():
        widths = []
        vke.image.tiled(lambda x: widths.append(x.shape[3]) or x, image, overlap=0)
        return max(widths)

    assert widest_tile() == 256
    ballast = device.pool.allocate(150 << 20)
    assert widest_tile() == 192
    device.pool.recycle(ballast)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (abs, {"tile": 8, "overlap": 4}, "all overlap"),
        (abs, {"overlap": -1}, "overlap must"),
        (vke.sum, {}, "NCHW"),
        (lambda x: x[..., 1:-1, 1:-1], {"tile": 8, "overlap": 2}, "scales by|alike"),
        (lambda x: x[..., ::2, ::2], {"tile": 8, "overlap": 1}, "multiples of 2"),
    ],
)
def test_what_cannot_be_tiled(function, options, message):
    with pytest.raises(vke.InputError, match=message):
        vke.image.tiled(function, vke.ones((1, 1, 21, 21)), **options)


@pytest.mark.parametrize("size", [(50, 61), (9, 13)])
def test_lanczos(rng, size):
    image = rng.random((23, 31), np.float32)
    expected = cv2.resize(image, size[::-1], interpolation=cv2.INTER_LANCZOS4)
    assert_allclose(vke.image.resize(image, size, "lanczos").numpy(), expected, atol=1e-5)
    expected = Image.fromarray(image).resize(size[::-1], Image.Resampling.LANCZOS)
    assert_allclose(vke.image.resize(image, size, "lanczos", True).numpy(), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("dtype", "circle", "error"), [(np.uint8, 180, 1), (np.float32, 360, 2e-3)]
)
def test_hsv(rng, dtype, circle, error):
    image = rng.integers(0, 256, (33, 35, 3)).astype(dtype)
    image[0, :3] = [[0, 0, 0], [90, 90, 90], [255, 255, 0]]
    hsv = cv2.cvtColor(image, cv2.COLOR_BGR2HSV)
    difference = abs(vke.image.convert_color(image, "bgr", "hsv").numpy() - hsv.astype(float))
    difference[..., 0] = np.minimum(difference[..., 0], circle - difference[..., 0])
    assert difference.max() <= error
    rgb = vke.image.convert_color(hsv, "hsv", "rgb").numpy()
    assert rgb.dtype == dtype
    assert_allclose(rgb.astype(float), cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB), atol=error)


def test_suppression_of_a_batch(rng):
    corners, sides = rng.uniform(0, 40, (3, 37, 2)), rng.uniform(10, 30, (3, 37, 2))
    scores, labels = rng.random((3, 37), np.float32), rng.integers(0, 2, (3, 37))
    boxes = np.float32(np.dstack([corners, corners + sides]))
    kept = vke.image.batched_non_max_suppression(boxes, scores, 0.3, 0.2, labels=labels)
    for n, row in enumerate(kept.indices.tolist()):
        rectangles = np.hstack([corners[n], sides[n]])
        expected = cv2.dnn.NMSBoxesBatched(rectangles, scores[n], labels[n], 0.2, 0.3).tolist()
        assert row == expected + [-1] * (37 - len(expected))
        assert kept.counts[n] == len(expected)
