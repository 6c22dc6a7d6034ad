import math

import cv2
import numpy as np
import pytest

import vkengine as vke
from image_support import assert_close, stored_as
from support import assert_same, device_posing_as, random_array

MODES = ["nearest", "bilinear", "bicubic"]
OPENCV_MODES = {
    "nearest": cv2.INTER_NEAREST,
    "bilinear": cv2.INTER_LINEAR,
    "bicubic": cv2.INTER_CUBIC,
    "area": cv2.INTER_AREA,
}
CHANNELS_LAST = (0, 2, 3, 1)


def keys(distance, a):
    d = abs(distance)
    if d <= 1:
        return (a + 2) * d**3 - (a + 3) * d**2 + 1
    return a * d**3 - 5 * a * d**2 + 8 * a * d - 4 * a if d < 2 else 0


def pytorch_matrix(source, size, mode, align_corners=False, antialias=False, factor=None):
    """How PyTorch resizes one axis, as a size by source matrix."""
    step = np.float32(1 / factor if factor else source / size)
    if align_corners:
        step = (source - 1) / max(size - 1, 1)
    matrix = np.zeros((size, source))
    for i, row in enumerate(matrix):
        centre = i * step if align_corners else (i + 0.5) * float(step) - 0.5
        if mode.startswith("nearest"):
            row[min(int(np.float32(i + 0.5 * (mode != "nearest")) * step), source - 1)] = 1
        elif mode == "area":
            row[i * source // size : math.ceil((i + 1) * source / size)] = 1
        elif antialias:
            distances = (np.arange(source) - centre) / max(step, 1)
            row[:] = [keys(d, -0.5) if mode == "bicubic" else max(1 - abs(d), 0) for d in distances]
        else:
            for j in range(math.floor(centre) - 1, math.floor(centre) + 3):
                d = j - centre
                weight = keys(d, -0.75) if mode == "bicubic" else max(1 - abs(d), 0)
                row[min(max(j, 0), source - 1)] += weight
    return matrix / matrix.sum(axis=1, keepdims=True)


def pytorch_rule(x, sizes, mode, **options):
    result = x.astype(np.float64)
    for size in sizes:
        result = np.tensordot(
            result, pytorch_matrix(result.shape[2], size, mode, **options), (2, 1)
        )
    return result.astype(x.dtype)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), CHANNELS_LAST, (1, 0, 3, 2)])
@pytest.mark.parametrize("mode", [*MODES, "nearest-exact"])
@pytest.mark.parametrize(
    ("shape", "size"),
    [
        ((2, 3, 7, 9), (19, 13)),
        ((1, 8, 33, 35), (5, 16)),
        ((2, 4, 1, 1), (3, 4)),
        ((1, 1, 5, 3), (1, 1)),
    ],
)
def test_interpolate_follows_pytorch(rng, shape, size, mode, order):
    x = random_array(rng, shape)
    result = vke.nn.interpolate(stored_as(x, order), size, mode=mode)
    assert_close(result, pytorch_rule(x, size, mode))


@pytest.mark.parametrize(
    ("shape", "size", "mode", "options"),
    [
        ((2, 3, 7, 9), (19, 1), "bilinear", {"align_corners": True}),
        ((2, 3, 7, 9), (4, 13), "bicubic", {"align_corners": True}),
        ((2, 3, 41, 53), (7, 9), "bilinear", {"antialias": True}),
        ((2, 3, 41, 13), (7, 29), "bicubic", {"antialias": True}),
        ((2, 3, 41, 13), (7, 29), "area", {}),
        ((1, 2, 70_001), (1,), "area", {}),
        ((2, 3, 11), (23,), "linear", {}),
        ((2, 3, 4, 5, 6), (7, 3, 11), "trilinear", {}),
        ((2, 3, 4, 5, 6), (7, 3, 11), "nearest", {}),
    ],
)
def test_interpolate_options_and_ranks(rng, shape, size, mode, options):
    x = random_array(rng, shape)
    result = vke.nn.interpolate(x, size, mode=mode, **options)
    assert_close(result, pytorch_rule(x, size, mode, **options))


@pytest.mark.parametrize("mode", MODES)
def test_scale_factor_truncates_the_size_but_not_the_step(rng, mode):
    x = random_array(rng, (1, 2, 7, 9))
    result = vke.nn.interpolate(x, scale_factor=1.7, mode=mode)
    assert_close(result, pytorch_rule(x, (11, 15), mode, factor=1.7))


@pytest.mark.parametrize("dtype", [np.bool_, np.int64, np.float16])
def test_nearest_moves_any_dtype(rng, dtype):
    x = random_array(rng, (1, 2, 3, 5), dtype)
    assert_same(vke.nn.interpolate(x, scale_factor=3), x.repeat(3, 2).repeat(3, 3))


def test_half_precision_and_long_bands(rng):
    x = random_array(rng, (1, 3, 150, 170), np.float16)
    result = vke.nn.interpolate(x, (401, 340), mode="bicubic")
    assert_close(result, pytorch_rule(x, (401, 340), "bicubic"), atol=1e-4)


def test_size_may_live_on_the_device(rng):
    x = random_array(rng, (1, 2, 7, 9))
    compiled = vke.compile(lambda x, size: vke.nn.interpolate(x, size, mode="bilinear"))
    for size in [(5, 13), (11, 3)]:
        on_device, expected = vke.asarray(size, np.int32), pytorch_rule(x, size, "bilinear")
        assert_close(vke.nn.interpolate(x, on_device, mode="bilinear"), expected)
        assert_close(compiled(x, on_device), expected)
    with pytest.raises(vke.InputError, match="positive"):
        compiled(x, vke.asarray([0, 3], np.int32))


def test_new_sizes_need_no_new_trace(rng):
    traces = []

    @vke.compile
    def enlarge(x):
        traces.append(x.shape)
        return vke.nn.interpolate(x, scale_factor=2, mode="bilinear")

    for height, width in [(5, 7), (9, 3)]:
        x = random_array(rng, (2, 3, height, width))
        assert_close(enlarge(x), pytorch_rule(x, (2 * height, 2 * width), "bilinear"))
    assert len(traces) == 1


@pytest.mark.parametrize(("mode", "cost"), [("nearest", 1), ("bilinear", 4), ("bicubic", 16)])
def test_cost_per_output_element(mode, cost):
    x = vke.asarray(np.ones((1, 2, 7, 9), np.float32))
    with vke.profile() as profile:
        result = vke.nn.interpolate(x, (11, 13), mode=mode)
    assert [(k.name, k.flops) for k in profile.kernels] == [("interp", cost * result.size)]


def test_empty_batch():
    assert vke.nn.interpolate(np.ones((0, 2, 3, 3), np.float32), 5).shape == (0, 2, 5, 5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either size or scale_factor"),
        ({"size": 2, "scale_factor": 2}, "not both"),
        ({"size": (0, 3)}, "positive"),
        ({"size": (1, 2, 3)}, "2 positive integers"),
        ({"scale_factor": 0.1}, "positive"),
        ({"scale_factor": math.nan}, "scale_factor"),
        ({"size": 2, "mode": "sinc"}, "mode must be one of"),
        ({"size": 2, "mode": "trilinear"}, "3 more axes"),
        ({"size": 2, "align_corners": True}, "align_corners"),
        ({"size": 2, "antialias": True}, "antialias"),
    ],
)
def test_interpolate_refuses(arguments, message):
    with pytest.raises(vke.InputError, match=message):
        vke.nn.interpolate(np.ones((1, 1, 3, 3), np.float32), **arguments)


def test_blending_refuses_what_float32_cannot_hold():
    with pytest.raises(TypeError, match="not int32"):
        vke.image.resize(np.ones((3, 3), np.int32), (2, 2))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("mode", OPENCV_MODES)
@pytest.mark.parametrize(
    ("shape", "size"),
    [((33, 35, 3), (71, 53)), ((67, 131, 3), (13, 29)), ((9, 40, 4), (20, 15)), ((1, 1), (2, 3))],
)
def test_resize_matches_opencv(rng, shape, size, mode, dtype):
    image = random_array(rng, shape, dtype)
    expected = cv2.resize(image, size[::-1], interpolation=OPENCV_MODES[mode])
    assert_close(vke.image.resize(image, size, mode), expected, atol=1e-4)


def test_area_enlargement_where_pixel_edges_coincide(rng):
    image = random_array(rng, (4, 672), np.uint8)
    expected = cv2.resize(image, (864, 6), interpolation=cv2.INTER_AREA)
    assert_close(vke.image.resize(image, (6, 864), "area"), expected)


def test_each_front_end_picks_its_own_nearest_pixels():
    row = np.arange(1280, dtype=np.float32)[None]
    opencv = cv2.resize(row, (416, 1), interpolation=cv2.INTER_NEAREST)
    pytorch = pytorch_rule(row[None, None], (1, 416), "nearest")
    assert (opencv != pytorch).any()
    assert_same(vke.image.resize(row, (1, 416), "nearest"), opencv)
    assert_same(vke.nn.interpolate(row[None, None], (1, 416)), pytorch)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_antialiased_resize_of_a_batch(rng, mode):
    images = random_array(rng, (2, 41, 53, 3))
    expected = pytorch_rule(images.transpose(0, 3, 1, 2), (7, 9), mode, antialias=True)
    result = vke.image.resize(images, (7, 9), mode, antialias=True)
    assert_close(result, expected.transpose(CHANNELS_LAST))


@pytest.mark.parametrize("order", [(0, 1, 2, 3), CHANNELS_LAST])
@pytest.mark.parametrize(
    ("shape", "size"), [((2, 3, 31, 17), (47, 29)), ((1, 3, 2, 700), (1, 900))]
)
def test_work_is_cut_to_fit_a_binding(rng, shape, size, order):
    device = device_posing_as(binding_bytes=11_024 if size[0] == 1 else 3024)
    x = random_array(rng, shape)
    result = vke.nn.interpolate(stored_as(x, order, device), size, mode="bilinear")
    assert_close(result, pytorch_rule(x, size, "bilinear"), atol=2e-4)


@pytest.mark.large
def test_result_larger_than_a_binding(rng):
    x = random_array(rng, (1, 1, 2901, 2903))
    assert_same(vke.nn.interpolate(x, scale_factor=2), x.repeat(2, 2).repeat(2, 3))
