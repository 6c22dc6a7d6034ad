"""Image and sampling operations together with others."""

import cv2
import numpy as np
import pytest

import vkengine as vke
from image_support import assert_close
from support import random_array, relative_error


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("shape", [(2, 5, 7, 9), (1, 2, 3, 1, 5)])
def test_the_identity_grid_returns_the_input(rng, shape, align_corners):
    x, rank = random_array(rng, shape), len(shape) - 2
    theta = np.tile(np.eye(rank, rank + 1, dtype=np.float32), (shape[0], 1, 1))
    grid = vke.nn.affine_grid(theta, shape, align_corners)
    assert_close(vke.nn.grid_sample(x, grid, align_corners=align_corners), x)


def test_letterbox_and_normalize_compile_once_for_all_sizes(rng):
    traces, colour = [], (10, 20, 30)

    @vke.compile
    def prepare(image):
        traces.append(image.shape)
        boxed, *placement = vke.image.letterbox(image, (32, 40), colour)
        return boxed, vke.image.normalize(boxed), placement

    for shape, rows, columns, placement in [
        ((30, 80), 15, 40, [0.5, 8, 0]),
        ((16, 7), 32, 14, [2, 0, 13]),
    ]:
        image, (_, top, left) = random_array(rng, (*shape, 3), np.uint8), placement
        expected = np.full((32, 40, 3), colour, np.uint8)
        expected[top : top + rows, left : left + columns] = cv2.resize(image, (columns, rows))
        boxed, batch, found = prepare(image)
        assert_close(boxed, expected)
        assert_close(batch, boxed.numpy().transpose(2, 0, 1)[None] / np.float32(255))
        assert found == placement
    assert len(traces) == 1


def test_half_precision_leaves_coordinates_alone(rng):
    x, base = random_array(rng, (1, 8, 3, 900)), rng.uniform(-1, 1, (1, 3, 900, 2))
    weight, flow_weight = random_array(rng, (8, 8, 1, 1)), random_array(rng, (2, 8, 1, 1)) / 1e4

    def network(x):
        flow = vke.nn.conv2d(x, flow_weight)
        grid = vke.permute_dims(flow, (0, 2, 3, 1)) + base.astype(np.float32)
        return vke.nn.conv2d(vke.nn.grid_sample(x, grid), weight)

    assert relative_error(vke.compile(network, "fp16")(x), network(x)) < 5e-3


def test_tables_are_uploaded_once_and_again_after_the_pool_is_cleared(rng, device):
    """The other resize would overwrite a table that was freed but still remembered."""
    image = random_array(rng, (19, 23, 3), np.uint8)
    x, expected = vke.asarray(image), cv2.resize(image, (11, 29))
    for _ in range(2):
        assert_close(vke.image.resize(x, (29, 11)), expected)
        again = vke.image.resize(x, (29, 11))
        assert device.transfers.uploads.bytes_in_use == 0
        assert_close(again, expected)
        device.pool.clear()
        assert_close(vke.image.resize(x, (7, 31)), cv2.resize(image, (31, 7)))
