"""Changing sizes. Resize computes sizes and coordinates in float32, as onnxruntime does."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vkengine import ops
from vkengine.array.array import Array
from vkengine.compiler.primitives.images import Resized
from vkengine.core import dtypes, symbolic
from vkengine.core.errors import InputError, UnsupportedError
from vkengine.core.shapes import as_axes
from vkengine.kernels.image import taps
from vkengine.onnx.converters.registry import Floats, Ints, converts
from vkengine.ops.manipulation import narrow
from vkengine.ops.resampling import PIXEL_TYPES, resample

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


class _Method(NamedTuple):
    mode: str
    coordinates: str
    rounding: str  # one of `Rounding`, or "legacy": up when shrinking, and down otherwise
    cubic_slope: float = -0.75
    antialias: bool = False
    exclude_outside: bool = False


@converts("Resize", since=11)
def _(
    x: Array,
    roi: Floats = (),
    scales: Floats = (),
    sizes: Ints = (),
    *,
    antialias: bool = False,
    axes: Ints | None = None,
    coordinate_transformation_mode: Coordinates = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: bool = False,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    nearest_mode: Rounding = "round_prefer_floor",
) -> Array:
    axes = as_axes(axes, x.ndim)
    sources = [x.shape[axis] for axis in axes]
    targets = _targets(sources, scales, sizes, keep_aspect_ratio_policy)
    coordinates = coordinate_transformation_mode
    method = _Method(mode, coordinates, nearest_mode, cubic_coeff_a, antialias, exclude_outside)
    if coordinates != "tf_crop_and_resize" or not roi:
        return _resize(x, _changed(x, axes, targets, [_WHOLE] * len(axes), method), mode)
    if len(roi) != 2 * len(axes):
        raise InputError(f"roi has {len(roi)} values; {len(axes)} axes need twice as many.")
    changed = _changed(x, axes, targets, list(zip(roi, roi[len(axes) :], strict=False)), method)
    result = _resize(x, changed, mode)
    fill = ops.astype(ops.asarray(extrapolation_value), x.dtype)
    for resized in changed:
        shape = [n if axis == resized.axis else 1 for axis, n in enumerate(x.shape)]
        inside = _resize(ops.ones(shape), [resized._replace(rule=_inside)], mode)
        result = ops.where(inside > 0, result, fill)
    return result


@converts("Resize", since=10)
@converts("Upsample", since=9)
def _by_scales(
    x: Array, scales: Floats, *, mode: Literal["nearest", "linear"] = "nearest"
) -> Array:
    targets, method = _targets(x.shape, scales, (), ""), _Method(mode, "asymmetric", "legacy")
    return _resize(x, _changed(x, range(x.ndim), targets, [_WHOLE] * x.ndim, method), mode)


@converts("Upsample", since=7)
def _(x: Array, *, scales: Floats, mode: Literal["nearest", "linear"] = "nearest") -> Array:
    return _by_scales(x, scales, mode=mode)


@converts("CenterCropPad", since=18)
def _(x: Array, shape: Ints, *, axes: Ints | None = None) -> Array:
    axes = as_axes(axes, x.ndim)
    if len(shape) != len(axes) or any(size < 0 for size in shape):
        raise InputError(f"shape must be {len(axes)} sizes, not {shape}.")
    margins = [(0, 0)] * x.ndim
    for axis, size in zip(axes, shape, strict=True):
        kept = symbolic.apply(min, size, x.shape[axis])
        x = narrow(x, axis, (x.shape[axis] - kept) // 2, kept)
        margins[axis] = (size - kept) // 2, (size - kept + 1) // 2
    return ops.pad(x, margins)


def _targets(
    sources: Sequence[int], scales: Floats, sizes: Ints, policy: str
) -> list[tuple[int, float]]:
    """The new size and the scale of each axis."""
    if bool(scales) == bool(sizes) or len(scales or sizes) != len(sources):
        raise InputError(
            f"either scales {scales} or sizes {sizes} must have {len(sources)} values."
        )
    if scales:
        if not all(0 < scale < math.inf for scale in scales):
            raise InputError(f"scales must be positive, not {scales}.")
        return [
            (n if type(scale) is float and scale == 1 else symbolic.apply(_scaled, n, scale), scale)
            for n, scale in zip(sources, scales, strict=True)
        ]
    if any(size < 0 for size in sizes):
        raise InputError(f"sizes must not be negative; they are {sizes}.")
    ratios = [symbolic.apply(_ratio, size, n) for size, n in zip(sizes, sources, strict=True)]
    if policy == "stretch":
        return list(zip(sizes, ratios, strict=True))
    scale = symbolic.apply(min if policy == "not_larger" else max, ratios[0], *ratios)
    return [(math.floor(n * scale + 0.5), scale) for n in sources]


def _scaled(source: int, scale: float) -> int:
    return int(np.float32(source) * np.float32(scale))


def _ratio(size: int, source: int) -> float:
    return 1.0 if size == source else size / max(source, 1)


def _changed(
    x: Array,
    axes: Sequence[int],
    targets: Sequence[tuple[int, float]],
    crops: Sequence[tuple[float, float]],
    method: _Method,
) -> list[Resized]:
    return [
        Resized(axis, size, _onnx_taps, (scale, crop, method))
        for axis, (size, scale), crop in zip(axes, targets, crops, strict=True)
        if not (size == x.shape[axis] and scale == 1 and crop == _WHOLE)
    ]


def _resize(x: Array, axes: Sequence[Resized], mode: str) -> Array:
    if not axes:
        return x
    if mode == "nearest" or x.dtype in PIXEL_TYPES:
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


def _onnx_taps(
    size: int, source: int, scale: float, crop: tuple[float, float], method: _Method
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
    size: int, source: int, scale: float, crop: tuple[float, float], method: _Method
) -> taps.Taps:
    """Turns ones into zeros where a crop reaches beyond its source."""
    positions = _positions(size, source, scale, crop, method.coordinates)
    is_inside = (positions >= 0) & (positions <= source - 1)
    return taps.Taps(np.zeros(size, np.int64), np.outer(is_inside, [1.0, 0.0]))
