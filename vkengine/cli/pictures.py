"""Reads and writes picture files as arrays of rows, columns and channels."""

import re
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from vkengine.cli.files import replacing
from vkengine.cli.output import print_note
from vkengine.core.errors import InputError

SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
# Five times the largest cameras. A small file that claims more could exhaust the memory.
MOST_PIXELS = 2**30

_DEEP_FORMATS = ("PNG", "TIFF")  # those that hold 16 bits
_OPAQUE_FORMATS = ("BMP", "JPEG")
_QUALITY = 95  # Pillow's default of 75 visibly degrades a photo that is saved again.
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_SIGNED = 2  # in TIFF's SampleFormat tag
# By EXIF orientation: what turns the stored pixels the right way up.
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Picture(NamedTuple):
    """Grey or RGB, perhaps with alpha, in uint8. Grey may also be signed, wider, or float32."""

    pixels: NDArray[Any]
    colour_profile: bytes | None = None

    def as_brightness(self, problem: str) -> "Picture":
        """In uint8 or uint16, which run from black to white. Other types have no such range."""
        pixels = self.pixels
        if pixels.dtype in (np.uint8, np.uint16):
            return self
        lowest, highest = pixels.min(), pixels.max()
        if pixels.dtype.kind == "f" or lowest < 0 or int(highest) > np.iinfo(np.uint16).max:
            raise InputError(f"{problem}: the pixels are {pixels.dtype}, {lowest} to {highest}.")
        return self._replace(pixels=pixels.astype(np.uint8 if pixels.itemsize == 1 else np.uint16))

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
    """The picture the right way up, as a viewer shows it. A note says what was left unread."""
    Image.MAX_IMAGE_PIXELS = MOST_PIXELS // 2  # Pillow warns from there, and refuses twice that.
    with path.open("rb") as file, warnings.catch_warnings(record=True) as remarks:
        warnings.simplefilter("always")
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        try:
            picture = _decoded(Image.open(file))
        except UnidentifiedImageError:
            raise InputError(f"{path} is not a picture, or is in an unknown format.") from None
        except Image.DecompressionBombError:
            raise InputError(f"{path} has more than {MOST_PIXELS:,} pixels; split it.") from None
        except Exception as error:  # Pillow's decoders share no narrower base class.
            raise InputError(f"cannot read the picture {path}: {error!s}") from None
    for remark in dict.fromkeys(str(x.message).strip() for x in remarks):
        print_note(f"{path}: {remark}")
    return picture


def _decoded(image: Image.Image) -> Picture:
    _warn_of_unread_parts(image)
    dtype = _sample_type(image)
    profile = None if image.mode in ("CMYK", "LAB") else image.info.get("icc_profile")
    image = _upright(image)
    if dtype.itemsize == 1:
        is_grey = image.mode in ("1", "L", "LA")
        mode = ("L" if is_grey else "RGB") + "A" * image.has_transparency_data
        image = image if image.mode == mode else image.convert(mode)
    pixels = np.atleast_3d(np.asarray(image).astype(dtype, copy=False))
    return Picture(pixels, profile if isinstance(profile, bytes) else None)


def _warn_of_unread_parts(image: Image.Image) -> None:
    # An MPO file is a camera's JPEG, whose further frames are previews and depth maps.
    if image.format != "MPO" and getattr(image, "is_animated", False):
        part = "page" if image.format == "TIFF" else "frame"
        warnings.warn(f"it has several {part}s, and only the first {part} is read.", stacklevel=1)
    has_deep_samples = re.search(r";16[BLN]", str(getattr(image, "tile", [])[:1]))
    if has_deep_samples and not image.mode.startswith("I"):
        warnings.warn("its 16-bit channels are read as 8-bit.", stacklevel=1)


def _sample_type(image: Image.Image) -> np.dtype[Any]:
    """The type in the file. Pillow's modes call int8 unsigned, and uint32 signed."""
    if image.mode == "F":
        return np.dtype(np.float32)
    if image.mode.startswith("I;16"):
        return np.dtype(np.uint16)
    if image.format == "TIFF" and image.mode in ("L", "I"):
        tags = image.tag_v2  # type: ignore[attr-defined]
        is_signed = _SIGNED in tags.get(ExifTags.Base.SampleFormat, ())
        size = max(tags[ExifTags.Base.BitsPerSample][0] // 8, 1)
        return np.dtype(f"{'i' if is_signed else 'u'}{size}")
    return np.dtype(np.int32 if image.mode == "I" else np.uint8)


def _upright(image: Image.Image) -> Image.Image:
    """Unlike `ImageOps.exif_transpose`, this writes no tags again, so an odd one does no harm."""
    image.load()  # A TIFF turns itself here, and drops the tag.
    try:
        turn = _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # The pixels are sound, whatever the parser stumbled over.
        warnings.warn("its EXIF data is damaged, so it is not turned.", stacklevel=1)
        return image
    return image if turn is None else image.transpose(turn)


def format_of(path: Path) -> str:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path} must end in one of {', '.join(SUFFIXES)}.")
    return Image.registered_extensions()[path.suffix.lower()]


def write_picture(path: Path, picture: Picture) -> None:
    """Save in the format that the name gives. A note says what that format cannot hold."""
    kind = format_of(path)
    pixels, settings = _for_tiff(picture, path) if kind == "TIFF" else _for(kind, picture, path)
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    with replacing(path) as file:
        try:
            image.save(file, kind, icc_profile=picture.colour_profile, **settings)
        except OSError:
            raise
        except Exception as error:  # such as struct.error, for a side beyond the format's limit
            raise InputError(f"cannot write {path}: {error}") from None


def _for(kind: str, picture: Picture, path: Path) -> tuple[NDArray[Any], dict[str, Any]]:
    pixels = picture.as_brightness(f"{path} cannot hold the result, but a .tif file can").pixels
    if pixels.dtype == np.uint16 and kind not in _DEEP_FORMATS:
        print_note(f"{path}: {kind} holds only 8 of the 16 bits.")
        pixels = np.rint(pixels / 257).astype(np.uint8)
    if pixels.shape[2] % 2 == 0 and kind in _OPAQUE_FORMATS:
        print_note(f"{path}: {kind} holds no alpha.")
        pixels = pixels[..., :-1]
    return pixels, {"quality": _QUALITY} if kind in ("JPEG", "WEBP") else {}


def _for_tiff(picture: Picture, path: Path) -> tuple[NDArray[Any], dict[str, Any]]:
    """Pillow writes 8 and 16 bits as unsigned unless a tag says otherwise, and 32 as signed."""
    pixels = picture.pixels
    if pixels.dtype in (np.int8, np.int16):
        tags = {ExifTags.Base.SampleFormat: _SIGNED}
        return pixels.view(f"u{pixels.itemsize}"), {"tiffinfo": tags}
    if pixels.dtype == np.uint32:
        if pixels.max() > np.iinfo(np.int32).max:
            raise InputError(f"cannot write {path}: its uint32 pixels do not fit int32.")
        print_note(f"{path}: uint32 pixels are written as int32, with the same values.")
        return pixels.astype(np.int32), {}
    return pixels, {}
