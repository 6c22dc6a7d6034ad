"""Resizing along any axes, by any of the conventions that models use.

Coordinates are computed in float32, as in onnxruntime, which decides the pixel where two are close.
"""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vkengine import ops
from vkengine.array.array import Array
from vkengine.compiler.primitives.images import Resized
from vkengine.core import dtypes
from vkengine.core.errors import UnsupportedError
from vkengine.kernels.image import taps
from vkengine.ops.resampling import is_pixel_type, resample

Coordinates = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_half_pixel_for_nn",
    "align_corners",
    "asymmetric",
    "tf_crop_and_resize",
]


Rounding = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


_WHOLE = (0.0, 1.0)


_TIE_TOLERANCE = 1e-6  # Within this of halfway between two pixels, onnxruntime sees a tie.


class ResizeMethod(NamedTuple):
    mode: str
    coordinates: str
    rounding: str  # one of `Rounding`, or "legacy": up when shrinking, and down otherwise
    cubic_slope: float = -0.75
    antialias: bool = False
    exclude_outside: bool = False


def rescale(
    x: Array,
    axes: Sequence[int],
    targets: Sequence[tuple[int, float]],
    method: ResizeMethod,
    crops: Sequence[tuple[float, float]] = (),
    fill: float = 0.0,
) -> Array:
    """`x` with a new size and a scale for each of `axes`.

    `crops` give the fractions of each axis at which to begin and end, and `fill` lies beyond `x`.
    """
    changed = [
        Resized(axis, size, _taps, (scale, crop, method))
        for axis, (size, scale), crop in zip(
            axes, targets, crops or [_WHOLE] * len(axes), strict=True
        )
        if not (size == x.shape[axis] and scale == 1 and crop == _WHOLE)
    ]
    result = _resize(x, changed, method.mode)
    if not crops:
        return result
    beyond = ops.astype(ops.asarray(fill, device=x.device), x.dtype)
    for resized in changed:
        shape = [n if axis == resized.axis else 1 for axis, n in enumerate(x.shape)]
        inside = _resize(
            ops.ones(shape, device=x.device), [resized._replace(rule=_inside)], method.mode
        )
        result = ops.where(inside > 0, result, beyond)
    return result


def _resize(x: Array, axes: Sequence[Resized], mode: str) -> Array:
    if not axes:
        return x
    if mode == "nearest" or is_pixel_type(x.dtype):
        return resample("Resize", x, axes, blends=mode != "nearest")
    if x.dtype.kind not in "iu":
        raise UnsupportedError(f"{mode} resizing of {x.dtype} is not supported.")
    blended = resample("Resize", ops.astype(x, dtypes.FLOAT32), axes, blends=True)
    return ops.astype(ops.round(blended), x.dtype)


def _positions(
    size: int, source: int, scale: float, crop: tuple[float, float], coordinates: str
) -> NDArray[Any]:
    index = np.arange(size, dtype=np.float32)
    centres = (index + 0.5) / np.float32(scale)
    match coordinates:
        case "asymmetric":
            return index / np.float32(scale)
        case "tf_half_pixel_for_nn":
            return centres
        case "half_pixel_symmetric":
            offset = source / 2 * (1 - size / (np.float32(scale) * source))
            return (offset + (np.arange(size) + 0.5) / np.float32(scale) - 0.5).astype(np.float32)
        case "align_corners":
            return index * (source - 1) / max(size - 1, 1)
        case "tf_crop_and_resize":
            begin, end = crop
            fractions = np.arange(size) / (size - 1) if size > 1 else np.array([0.5])
            return ((begin + fractions * (end - begin)) * (source - 1)).astype(np.float32)
        case "pytorch_half_pixel" if size == 1:
            return index
    return centres - 0.5


def _taps(
    size: int, source: int, scale: float, crop: tuple[float, float], method: ResizeMethod
) -> taps.Taps:
    positions = _positions(size, source, scale, crop, method.coordinates)
    if method.mode == "nearest":
        return taps.nearest(_rounded(positions.astype(np.float64), method.rounding, scale))
    stretch = max(1 / scale, 1) if method.antialias else 1
    if method.mode == "cubic":
        table = taps.cubic(positions, method.cubic_slope, stretch)
    else:
        table = taps.linear(positions, stretch)
    return table.within(source) if method.exclude_outside else table


def _rounded(positions: NDArray[Any], rounding: str, scale: float) -> NDArray[Any]:
    if rounding.startswith("round"):
        half = 0.5 + _TIE_TOLERANCE
        positions = positions + (half if rounding == "round_prefer_ceil" else -half)
    upwards = rounding in ("ceil", "round_prefer_floor") or (rounding == "legacy" and scale < 1)
    return np.asarray(np.ceil(positions) if upwards else np.floor(positions))


def _inside(
    size: int, source: int, scale: float, crop: tuple[float, float], method: ResizeMethod
) -> taps.Taps:
    """Turns ones into zeros where a crop reaches beyond its source."""
    positions = _positions(size, source, scale, crop, method.coordinates)
    is_inside = (positions >= 0) & (positions <= source - 1)
    return taps.Taps(np.zeros(size, np.int64), np.outer(is_inside, [1.0, 0.0]))
