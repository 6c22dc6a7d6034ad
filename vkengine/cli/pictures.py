"""Reads and writes picture files as arrays of rows, columns and channels."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from vkengine.cli.files import replacing
from vkengine.core.errors import InputError

SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
_DEEP_FORMATS = ("PNG", "TIFF")  # those that hold 16 bits
_OPAQUE_FORMATS = ("BMP", "JPEG")
_QUALITY = 95  # Pillow's default of 75 visibly degrades a photo that is saved again.
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


class Picture(NamedTuple):
    """Grey or RGB, perhaps with alpha. Pixels are uint8, or uint16 for deep grey."""

    pixels: NDArray[Any]
    colour_profile: bytes | None = None

    def as_channels(self, count: int) -> NDArray[Any]:
        """Grey, RGB or RGBA, as float32 from 0 to 255. Alpha is dropped unless it is asked for."""
        pixels = self.pixels.astype(np.float32) / (np.iinfo(self.pixels.dtype).max // 255)
        colour = pixels[..., : 1 if pixels.shape[2] < 3 else 3]
        if count == 1:
            return colour if colour.shape[2] == 1 else colour @ _LUMA[:, None]
        has_alpha = pixels.shape[2] % 2 == 0
        alpha = pixels[..., -1:] if has_alpha else np.full_like(pixels[..., :1], 255)
        return np.dstack([np.broadcast_to(colour, (*pixels.shape[:2], 3)), alpha])[..., :count]


def read_picture(path: Path) -> Picture:
    """The picture the right way up, as a viewer shows it. Of an animation, the first frame."""
    with path.open("rb") as file:
        try:
            return _decoded(ImageOps.exif_transpose(Image.open(file)))
        except UnidentifiedImageError:
            raise InputError(f"{path} is not a picture, or is in an unknown format.") from None
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise InputError(f"cannot read the picture {path}: {error}") from None


def _decoded(image: Image.Image) -> Picture:
    if image.mode == "F":
        raise ValueError("its pixels are floats, whose range is unknown; save it as .npy.")
    if image.mode.startswith("I"):
        return Picture(np.atleast_3d(np.asarray(image).clip(0, 65535).astype(np.uint16)))
    is_grey = image.mode in ("1", "L", "LA")
    mode = ("L" if is_grey else "RGB") + "A" * image.has_transparency_data
    profile = None if image.mode in ("CMYK", "LAB") else image.info.get("icc_profile")
    return Picture(np.atleast_3d(np.asarray(image.convert(mode))), profile)


def format_of(path: Path) -> str:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path} must end in one of {', '.join(SUFFIXES)}.")
    return Image.registered_extensions()[path.suffix.lower()]


def write_picture(path: Path, picture: Picture) -> None:
    """Save in the format that the name gives, dropping what that format cannot hold."""
    pixels, kind = picture.pixels, format_of(path)
    if pixels.dtype == np.uint16 and kind not in _DEEP_FORMATS:
        pixels = np.rint(pixels / 257).astype(np.uint8)
    if pixels.shape[2] % 2 == 0 and kind in _OPAQUE_FORMATS:
        pixels = pixels[..., :-1]
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    lossy = {"quality": _QUALITY} if kind in ("JPEG", "WEBP") else {}
    with replacing(path) as file:
        try:
            image.save(file, kind, icc_profile=picture.colour_profile, **lossy)
        except ValueError as error:
            raise InputError(f"cannot write {path}: {error}") from None
