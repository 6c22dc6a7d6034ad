"""`vkengine run`: arrays and pictures in, files out."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support import assert_same

DIFFERENCE = (
    "(float[n] a, float[n] b) => (float[n] file, float[n] y) { file = Sub(a, b) y = Neg(a) }"
)
PIXELS = np.arange(5 * 7 * 3, dtype=np.uint8).reshape(5, 7, 3) * 2
RGB, GREY = Image.fromarray(PIXELS), PIXELS[..., :1].repeat(3, 2)


def identity(declaration):
    return f"({declaration} x) => ({declaration} y) {{ y = Identity(x) }}"


@pytest.mark.parametrize(
    "inputs", [["-i", "a=a=1.npy", "-i", "b=all.npz"], ["-i", "all.npz"]], ids=["named", "archive"]
)
def test_arrays_go_in_and_out(vkengine, model, inputs):
    a, b = np.array([5, np.inf, 9]), np.float32([1, 2, 3])
    np.save("a=1.npy", a)
    np.savez("all.npz", a=a, b=b, label=0)
    result = vkengine("run", model(DIFFERENCE), *inputs, "-o", "new/out.NPZ", "--json")
    with np.load("new/out.NPZ") as saved:
        assert_same(saved["file"], np.float32([4, np.inf, 6]))
    summary = result.json["outputs"][0]
    assert [summary[key] for key in ("min", "max", "argmax", "not_finite")] == [4, 6, 2, 1]
    assert "converted from float64" in result.err


class Trap:
    def __reduce__(self):
        return Path("unpickled").touch, ()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-i", "a=objects.npy"], "never unpickled"),
        (["-i", "a=empty.npy"], "cannot read empty.npy"),
        (["-i", "a=absent.npy"], "absent.npy: No such file"),
        (["-i", "a=ok.npy"], "'b' is missing"),
        (["-i", "c=ok.npy"], "no input 'c'"),
        (["-i", "ok.npy"], "say which"),
        (["-i", "a=ok.npy", "-i", "a=ok.npy"], "given twice"),
        (["-i", "a=model.onnx"], "not that of a picture"),
        (["-i", "a=ok.npy", "-i", "b=ok.npy", "-o", "out.npy"], "only one of"),
        (["-o", "out.txt"], "must end in .npz"),
        (["--shape", "m=3"], "of the axes ['n']"),
        (["--scale", "1/0"], "not a number"),
    ],
)
def test_mistakes_are_explained(vkengine, model, arguments, message):
    np.save("objects.npy", np.array([Trap()]))
    np.save("ok.npy", np.float32([1]))
    Path("empty.npy").touch()
    assert message in vkengine("run", model(DIFFERENCE), *arguments, status=1).err
    assert not Path("unpickled").exists()


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("int32", 2**40),
        ("uint64", -1),
        ("int64", np.nan),
        ("float16", 70000.0),
        ("float16", 70000),
        ("float", -1e300),
        ("float", 2**24 + 1),
        ("double", 2**53 + 1),
    ],
)
def test_values_never_overflow_and_integers_never_change(vkengine, model, kind, value):
    np.save("x.npy", [value])
    error = vkengine("run", model(identity(f"{kind}[1]")), "-i", "x.npy", status=1).err
    assert f"{value} do not fit" in error


@pytest.mark.parametrize(("kind", "scale"), [("float16", 1000), ("int8", 1)])
def test_nor_do_a_pictures_values_overflow(vkengine, model, kind, scale):
    RGB.save("x.png")
    path = model(identity(f"{kind}[h,w,3]"))
    assert "do not fit" in vkengine("run", path, "-i", "x.png", "--scale", scale, status=1).err


@pytest.mark.parametrize("command", ["run -o x.npy", "profile --trace model.onnx"])
def test_what_is_read_is_not_overwritten(vkengine, model, command):
    np.save("x.npy", np.float32([1]))
    path = model(identity("float[1]"))
    assert "would overwrite" in vkengine(*command.split(), path, "-i", "x.npy", status=1).err


def test_a_picture_without_a_known_range_is_refused(vkengine, model):
    Image.fromarray(np.int32([[-1000, 5]])).save("x.tif")
    error = vkengine("run", model(identity("float[h,w]")), "-i", "x.tif", status=1).err
    assert "-1000 to 5" in error


@pytest.mark.large
def test_a_photo_of_200_megapixels(vkengine, model):
    Image.new("RGB", (16320, 12240), (200, 100, 50)).save("x.jpg")
    path = model(identity("float[1,3,224,224]"))
    result = vkengine("run", path, "-i", "x.jpg", "-o", "y.npy", "--scale=1")
    np.testing.assert_allclose(np.load("y.npy")[0, :, 99, 99], [200, 100, 50], atol=1)
    assert len(result.err.splitlines()) == 1


def test_a_picture_that_claims_too_many_pixels_is_refused(vkengine, model):
    Path("x.pgm").write_bytes(b"P5 40000 40000 255 ")
    error = vkengine("run", model(identity("float[h,w]")), "-i", "x.pgm", status=1).err
    assert "more than 1,073,741,824 pixels" in error


def test_a_failed_write_leaves_the_old_file(vkengine, model, monkeypatch):
    def fill_the_disk(*_, **__):
        raise OSError(28, "No space left on device")

    np.save("x.npy", np.float32([1]))
    Path("out.npz").write_text("old")
    monkeypatch.setattr("numpy.lib.format.write_array", fill_the_disk)
    result = vkengine("run", model(identity("float[1]")), "-i", "x.npy", "-o", "out.npz", status=1)
    assert "out.npz: No space left" in result.err
    assert Path("out.npz").read_text() == "old"
    assert {path.name for path in Path().iterdir()} == {"model.onnx", "out.npz", "x.npy"}


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6  # A viewer is to turn it clockwise.
    return {"exif": exif, "quality": 100, "subsampling": 0}


@pytest.mark.parametrize(
    ("name", "image", "settings", "expected", "tolerance"),
    [
        ("un été.PNG", RGB, {}, PIXELS, 0),
        ("turned.JPG", Image.fromarray(np.rot90(PIXELS)), turned(), PIXELS, 3),
        ("cmyk.jpeg", RGB.convert("CMYK"), {"quality": 100}, PIXELS, 3),
        ("grey.png", Image.fromarray(PIXELS[..., 0]), {}, GREY, 0),
        ("deep.png", Image.fromarray(PIXELS[..., 0] * np.uint16(257)), {}, GREY, 0),
        ("palette.png", RGB.quantize(64), {"transparency": 0}, PIXELS, 0),
        ("alpha.png", Image.fromarray(np.dstack([PIXELS, GREY[..., 0]])), {}, PIXELS, 0),
    ],
)
def test_pictures_as_people_save_them(vkengine, model, name, image, settings, expected, tolerance):
    image.save(name, **settings)
    result = vkengine("run", model(identity("float[n,3,h,w]")), "-i", f"x={name}", "-o", "y.npy")
    actual = np.load("y.npy")[0].transpose(1, 2, 0) * 255
    np.testing.assert_allclose(actual, expected, atol=tolerance + 1e-3)
    assert "RGB, scale 1/255, mean 0, std 1, NCHW" in result.err


@pytest.mark.parametrize(
    ("declaration", "options", "expected", "tolerance"),
    [
        ("uint8[n,h,w,3]", ["--bgr"], PIXELS[None, ..., ::-1], 0),
        ("float[h,w,c]", ["--layout=nhwc", "--scale=2", "--mean=1,2,3", "--std=4"],
         (PIXELS * 2.0 - [1, 2, 3]) / 4, 0),
        ("float[h,w]", ["--scale=1"], np.asarray(RGB.convert("L")), 0.5),
        ("float[1,2,4,3]", ["--scale=1"], np.asarray(RGB.resize((4, 2), Image.BILINEAR))[None], 1),
    ],
)  # fmt: skip
def test_pictures_fit_the_input(vkengine, model, declaration, options, expected, tolerance):
    RGB.save("x.png")
    vkengine("run", model(identity(declaration)), "-i", "x.png", "-o", "y.npy", *options)
    assert np.load("y.npy").shape == expected.shape
    np.testing.assert_allclose(np.load("y.npy"), expected, atol=tolerance)


def test_types_that_numpy_files_lack_are_widened(vkengine, model):
    text = "(bfloat16[2] x) => (bfloat16[2] y, int4[2] z) { y = Neg(x) z = Cast <to = 22> (x) }"
    np.save("x.npy", np.float64([-3, 2.0**100]))
    vkengine("run", model(text), "-i", "x.npy", "-o", "out.npz")
    with np.load("out.npz") as results:
        assert_same(results["y"], np.float32([3, -(2.0**100)]))
        assert_same(results["z"], np.int8([-3, 0]))
