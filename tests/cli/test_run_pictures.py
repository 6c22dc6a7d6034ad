"""`vkengine run` on folders, and with pictures as results."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support import assert_same

PIXELS = np.random.default_rng(0).integers(0, 256, (21, 30, 3), np.uint8)
DOUBLED = PIXELS.repeat(2, 0).repeat(2, 1)


def upscaler(model, axes="1,3,h,w", scales=(1, 1, 2, 2)):
    text = f'(float[{axes}] x) => (float[?,?,?,?] y) {{ y = Resize(x, "", scales) }}'
    return model(text, scales=np.float32(scales))


@pytest.fixture
def photos(vkengine):
    Path("photos/more").mkdir(parents=True)
    Image.fromarray(PIXELS).save("photos/a.png")
    Image.fromarray(PIXELS[:9]).save("photos/more/b.png")


@pytest.mark.parametrize(
    ("layout", "options"),
    [
        ((), []),
        ((), ["--tile", 16, "--overlap", 2, "--bgr", "--mean", ".4,.5,.6", "--std", ".2"]),
        (("1,h,w,3", (1, 2, 2, 1)), ["--tile", 16, "--overlap", 0]),
    ],
)
def test_a_picture_comes_out(vkengine, model, photos, layout, options):
    vkengine("run", upscaler(model, *layout), "-i", "photos/a.png", "-o", "up.png", *options)
    assert_same(Image.open("up.png"), DOUBLED)


def test_a_bad_picture_does_not_stop_its_folder(vkengine, model, photos):
    Path("photos/0.png").write_text("no picture")
    result = vkengine("run", upscaler(model), "-i", "photos", "-o", "large", status=1)
    assert "Wrote 2 of 3" in result.err
    assert_same(Image.open("large/more/b.png"), DOUBLED[:18])


def test_a_folder_is_summarised(vkengine, model, photos):
    outputs = vkengine("run", upscaler(model), "-i", "photos", "--json").json["outputs"]
    assert [(Path(x["file"]).name, x["shape"][2]) for x in outputs] == [
        ("a.png", 42),
        ("b.png", 18),
    ]


def test_tiles_are_used_when_memory_is_short(vkengine, model, monkeypatch, device):
    monkeypatch.setenv("VKENGINE_MEMORY_LIMIT", str(8 << 20))
    grey = np.tile(PIXELS[..., 0], (10, 7))
    Image.fromarray(grey).save("grey.png")
    path = model(
        "(float[1,1,h,w] x) => (float[1,1,h,w] y) { a = Conv(x, spread) y = Conv(a, gather) }",
        spread=np.ones((64, 1, 1, 1), np.float32),
        gather=np.full((1, 64, 1, 1), 1 / 64, np.float32),
    )
    result = vkengine(
        "run",
        path,
        "-i",
        "grey.png",
        "-o",
        "out.png",
        "--overlap",
        0,
        "--device",
        device.info.index,
    )
    assert "in tiles" in result.err
    assert_same(Image.open("out.png"), grey)


@pytest.mark.parametrize(
    ("scales", "arguments", "message"),
    [
        ((1, 1, 2, 2), ["-i", "photos/a.png", "-o", "photos/a.png"], "would overwrite"),
        ((1, 1, 2, 2), ["-i", "photos", "-o", "all.npz"], "need a folder"),
        ((1, 1, 2, 2), ["-i", "photos/a.png", "--tile", 8], "--tile needs"),
        ((1, 2, 1, 1), ["-i", "photos/a.png", "-o", "up.png"], "not that of one picture"),
    ],
)
def test_refusals(vkengine, model, photos, scales, arguments, message):
    assert message in vkengine("run", upscaler(model, scales=scales), *arguments, status=1).err
    assert_same(Image.open("photos/a.png"), PIXELS)
