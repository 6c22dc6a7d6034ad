"""`vkengine blur` and `vkengine resize`."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from support import assert_same, random_array


def read(path):
    with Image.open(path) as image:
        return np.asarray(image)


@pytest.mark.parametrize(
    ("shape", "dtype", "options", "arguments"),
    [
        ((9, 11, 3), np.uint8, [], ((5, 5), 0)),
        ((9, 11, 4), np.uint8, ["--sigma=0.8"], ((0, 0), 0.8)),
        ((9, 11), np.uint16, ["--ksize=3"], ((3, 3), 0)),
    ],
)
def test_blur_keeps_channels_and_depth(vkengine, rng, shape, dtype, options, arguments):
    pixels = random_array(rng, shape, dtype)
    Image.fromarray(pixels).save("in.png")
    vkengine("blur", "in.png", "-o", "out.png", *options)
    expected = cv2.GaussianBlur(pixels, *arguments)
    np.testing.assert_allclose(read("out.png"), expected, atol=dtype is np.uint16, strict=True)
    vkengine("blur", "in.png", "-o", "out.jpg", *options)
    assert read("out.jpg").mean() == pytest.approx(
        expected[..., :3].mean() if dtype is np.uint8 else expected.mean() / 257, abs=3
    )


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ("--size=5x3", (5, 3)),
        ("--width=6", (6, 4)),
        ("--height=2", (3, 2)),
        ("--scale=2", (24, 16)),
    ],
)
def test_resize(vkengine, rng, options, size):
    pixels = random_array(rng, (8, 12, 3), np.uint8)
    Image.fromarray(pixels).save("in.png")
    vkengine("resize", "in.png", "-o", "out.png", options, "--mode=nearest")
    assert_same(read("out.png"), cv2.resize(pixels, size, interpolation=cv2.INTER_NEAREST))


def test_a_folder_is_done_despite_a_damaged_picture(vkengine):
    Path("in/été 1").mkdir(parents=True)
    for name in ("in/b.JPG", "in/été 1/c.png"):
        Image.new("RGB", (12, 8), "red").save(name)
    Path("in/a.png").write_bytes(Path("in/été 1/c.png").read_bytes()[:50])
    Path("in/notes.txt").touch()
    for _ in range(2):  # The first run's results are not taken for pictures to resize.
        result = vkengine("resize", "in", "-o", "in/small", "--width=6", status=1)
        assert "a.png" in result.err
        assert "Wrote 2 of 3" in result.err
    assert read("in/small/b.JPG").shape == read("in/small/été 1/c.png").shape == (4, 6, 3)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("blur in.png -o in.png", "would overwrite"),
        ("blur in.png -o .", "would overwrite"),
        ("blur in.png -o out.xyz", "must end in"),
        ("blur absent.png -o out.png", "absent.png: No such file"),
        ("blur absent.png -o in.png", "absent.png: No such file"),
        ("blur in.png -o out.png --ksize 4", "must be odd"),
        ("resize in.png -o out.png", "give one of"),
        ("resize in.png -o out.png --size 0x4", "a width and a height"),
        ("resize in.png -o out.png --scale nan", "positive number"),
    ],
)
def test_mistakes_are_explained(vkengine, command, message):
    Image.new("L", (4, 4)).save("in.png")
    assert message in vkengine(*command.split(), status=1).err
    assert [path.name for path in Path().iterdir()] == ["in.png"]
