"""Hue, saturation and value, in OpenCV's ranges, along the last axis."""

from vkengine.array.array import Array
from vkengine.array.conversion import asarray
from vkengine.array.tracing import full_precision
from vkengine.core import dtypes
from vkengine.core.errors import InputTypeError
from vkengine.ops.elementwise import clip, floor, maximum, minimum, where
from vkengine.ops.manipulation import stack, unstack

_SECTORS = 6  # of the hue circle, in each of which one channel rises or falls
_CHANNEL_PHASES = (5.0, 3.0, 1.0)  # the sectors by which red, green and blue lead the hue


def from_rgb(pixels: Array) -> Array:
    circle, full = _ranges(pixels.dtype)
    with full_precision():
        red, green, blue = unstack(asarray(pixels, dtypes.FLOAT32), -1)
        value = maximum(maximum(red, green), blue)
        chroma = value - minimum(minimum(red, green), blue)
        beyond_red = where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
        turn = where(value == red, green - blue, beyond_red)
        hue = _rounded(turn * (circle / _SECTORS) / where(chroma == 0, 1, chroma), pixels.dtype)
        saturation = _rounded(chroma * full / where(value == 0, 1, abs(value)), pixels.dtype)
        channels = where(hue < 0, hue + circle, hue), saturation, value
        return asarray(stack(channels, -1), pixels.dtype)


def to_rgb(pixels: Array) -> Array:
    circle, full = _ranges(pixels.dtype)
    with full_precision():
        hue, saturation, value = unstack(asarray(pixels, dtypes.FLOAT32)[..., None], -2)
        sector = (hue * (_SECTORS / circle) + _CHANNEL_PHASES) % _SECTORS
        faded = clip(minimum(sector, 4 - sector), 0, 1) * saturation / full
        return asarray(_rounded(value * (1 - faded), pixels.dtype), pixels.dtype)


def _ranges(dtype: dtypes.DType) -> tuple[int, int]:
    """The hue of a whole turn, and full saturation."""
    if not dtypes.is_float(dtype) and dtype != dtypes.UINT8:
        raise InputTypeError(f"convert_color: HSV is uint8 or floats, not {dtype}.")
    return (360, 1) if dtypes.is_float(dtype) else (180, 255)


def _rounded(x: Array, dtype: dtypes.DType) -> Array:
    return x if dtypes.is_float(dtype) else floor(x + 0.5)
