"""`vkengine blur` and `vkengine resize`."""

import os
import stat
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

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
        assert "Skipped" in result.err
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


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("originals", "link", "output"),
    [
        (["raw/a.png", "raw/raw/a.png"], None, "."),
        (["raw/a.png", "raw/best/a.png"], None, "raw/best"),
        (["raw/a.png", "raw/b.png"], ("out/b.png", "../raw/a.png"), "out"),
        (["raw/a.png", "out/a.png"], ("raw/b.png", "../out/a.png"), "out"),
    ],
    ids=["parent", "subfolder", "link to a source", "source is a link"],
)
def test_no_original_is_overwritten(vkengine, originals, link, output):
    for shade, name in enumerate(originals):
        Path(name).parent.mkdir(exist_ok=True)
        Image.new("L", (4, 4), shade).save(name)
    if link:
        Path(link[0]).parent.mkdir(exist_ok=True)
        Path(link[0]).symlink_to(link[1])
    before = contents()
    assert "would overwrite" in vkengine("resize", "raw", "-o", output, "--scale=2", status=1).err
    assert contents() == before


def test_a_result_inside_the_source_is_replaced_until_someone_edits_it(vkengine):
    Path("in").mkdir()
    Image.new("L", (4, 4)).save("in/a.png")
    for width in (2, 3):
        vkengine("resize", "in", "-o", "in/small", "--width", width)
        assert read("in/small/a.png").shape == (width, width)
    Image.new("L", (3, 3), 9).save("in/small/a.png")
    vkengine("resize", "in", "-o", "in/small", "--width=2", status=1)
    assert read("in/small/a.png")[0, 0] == 9


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_are_turned_once(vkengine, rng, orientation, suffix):
    image = Image.fromarray(random_array(rng, (3, 5, 3), np.uint8))
    image.getexif()[0x0112] = orientation
    image.save(f"in{suffix}", exif=image.getexif())
    vkengine("resize", f"in{suffix}", "-o", "out.png", "--scale=1", "--mode=nearest")
    assert_same(read("out.png"), np.asarray(ImageOps.exif_transpose(image)))


# Orientation 6, and a resolution that is stored as text.
ODD_TAG = b"II*\0\x08\0\0\0\x02\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\x1a\x01\x02\0\x03\0\0\x0072"


@pytest.mark.parametrize("name", ["in.jpg", "in.png", "in.webp"])
@pytest.mark.parametrize(
    ("exif", "shape"),
    [(ODD_TAG + bytes(6), (6, 4)), (ODD_TAG[:26], (6, 4)), (b"no EXIF at all", (4, 6))],
    ids=["odd tag", "truncated", "garbage"],
)
def test_odd_exif_does_not_stop_a_picture(vkengine, name, exif, shape):
    Image.new("RGB", (6, 4)).save(name, exif=b"Exif\0\0" + exif)
    vkengine("blur", name, "-o", "out.png")
    assert read("out.png").shape[:2] == shape


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.float32])
def test_signed_and_wide_tiffs_keep_their_values(vkengine, rng, dtype):
    pixels = random_array(rng, (5, 7), dtype)
    cv2.imwrite("in.tif", pixels)
    vkengine("resize", "in.tif", "-o", "out.tif", "--scale=2", "--mode=nearest")
    assert_same(cv2.imread("out.tif", cv2.IMREAD_UNCHANGED), pixels.repeat(2, 0).repeat(2, 1))
    vkengine("blur", "in.tif", "-o", "out.tif")
    np.testing.assert_allclose(
        cv2.imread("out.tif", cv2.IMREAD_UNCHANGED),
        cv2.GaussianBlur(pixels.astype(np.float64), (5, 5), 0),
        atol=3e-7 * abs(pixels.astype(np.float64)).max() + 0.51 * (dtype is not np.float32),
    )
    assert "a .tif file can" in vkengine("blur", "in.tif", "-o", "out.png", status=1).err
    assert not Path("out.png").exists()


def test_uint32_is_never_wrapped(vkengine):
    for value, status in ((500_000, 0), (3_000_000_000, 1)):
        Image.fromarray(np.full((4, 4), value, np.uint32).view(np.int32)).save("in.tif")
        signed = b"\x53\x01\x03\0\x01\0\0\0\x02"  # SampleFormat, which Pillow insists on
        content = Path("in.tif").read_bytes()
        Path("in.tif").write_bytes(content.replace(signed, signed[:-1] + b"\x01"))
        assert "uint32" in vkengine("blur", "in.tif", "-o", "out.tif", status=status).err
        assert (read("out.tif") == 500_000).all()


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_the_colour_profile_is_kept(vkengine, dtype):
    Image.fromarray(np.zeros((4, 4), dtype)).save("in.png", icc_profile=b"a profile")
    vkengine("blur", "in.png", "-o", "out.png")
    with Image.open("out.png") as image:
        assert image.info["icc_profile"] == b"a profile"


def test_what_is_dropped_gets_a_note(vkengine):
    first, second = Image.new("L", (4, 4), 7), Image.new("L", (4, 4), 99)
    for name in ("pages.tif", "frames.gif"):
        first.save(name, save_all=True, append_images=[second])
    cv2.imwrite("deep.png", np.full((4, 4, 3), 7 * 257, np.uint16))
    Image.new("LA", (4, 4), (7, 128)).save("alpha.png")
    notes = {"pages.tif": "first page", "frames.gif": "first frame", "deep.png": "as 8-bit"}
    for name, note in {**notes, "alpha.png": "no alpha"}.items():
        assert note in vkengine("blur", name, "-o", "out.bmp").err
        assert (read("out.bmp") == 7).all()


@pytest.mark.skipif(os.name == "nt", reason="Windows has no permission bits")
@pytest.mark.parametrize("mode", [0o600, 0o666])
def test_a_replaced_file_keeps_its_permissions(vkengine, mode):
    Image.new("L", (4, 4)).save("in.png")
    Path("out.png").touch()
    Path("out.png").chmod(mode)
    os.utime("out.png", (0, 0))
    vkengine("blur", "in.png", "-o", "out.png")
    assert stat.S_IMODE(Path("out.png").stat().st_mode) == mode
    assert Path("out.png").stat().st_mtime > 0


def test_a_name_cannot_steer_the_terminal(vkengine):
    assert "\x1b" not in vkengine("blur", "\x1b[2J.png", "-o", "out.png", status=1).err
