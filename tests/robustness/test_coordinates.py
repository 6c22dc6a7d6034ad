"""Coordinates that come from data never lead outside their image."""

import itertools

import numpy as np
import pytest

import vkengine as vke
from onnx_text import parse, run
from support import assert_same

WILD = [-np.inf, -3e38, -(2.0**31), -9, 0.5, 2, 9, 2.0**31, 3e38, np.inf, np.nan]


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_grid_sample(mode, padding):
    surroundings = np.full((3, 1, 12, 12), 1e6, np.float32)
    surroundings[1, :, 4:8, 4:8] = 1
    image = vke.asarray(surroundings)[1:2, :, 4:8, 4:8]
    grid = np.float32(list(itertools.product(WILD, WILD))).reshape(1, -1, 1, 2)
    result = vke.nn.grid_sample(image, grid, mode=mode, padding_mode=padding).numpy()
    assert np.nanmax(result) == pytest.approx(1)


@pytest.mark.parametrize("sampling_ratio", [0, 2])
def test_roi_align(sampling_ratio):
    model = parse(
        f"""(float[2, 1, 4, 4] x, float[n, 4] boxes, int64[n] images) => (float[] y) {{
            y = RoiAlign <sampling_ratio = {sampling_ratio}> (x, boxes, images) }}"""
    )
    boxes = np.float32([[low, low, high, high] for low in WILD for high in WILD])
    images = np.resize([0, 1, -1, 2, 2**31, -(2**40), 0], len(boxes))
    x = np.repeat(np.float32([1, 2]), 16).reshape(2, 1, 4, 4)
    (y,) = run(model, x=x, boxes=boxes, images=images)
    assert np.nanmax(y) == pytest.approx(2)
    assert_same(y, run(model, x=x, boxes=boxes, images=images.clip(0, 1))[0])
