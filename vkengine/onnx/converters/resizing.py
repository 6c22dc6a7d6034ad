"""Changing sizes. Resize computes them in float32, as onnxruntime does."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from vkengine.array.array import Array
from vkengine.core import symbolic
from vkengine.core.errors import InputError
from vkengine.core.shapes import as_axes
from vkengine.onnx.converters.registry import Floats, Ints, converts
from vkengine.ops.nn.rescaling import Coordinates, ResizeMethod, Rounding, rescale
from vkengine.ops.padding import fit_centred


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
    method = ResizeMethod(
        mode, coordinates, nearest_mode, cubic_coeff_a, antialias, exclude_outside
    )
    if coordinates != "tf_crop_and_resize" or not roi:
        return rescale(x, axes, targets, method)
    if len(roi) != 2 * len(axes):
        raise InputError(f"roi has {len(roi)} values; {len(axes)} axes need twice as many.")
    crops = list(zip(roi, roi[len(axes) :], strict=False))
    return rescale(x, axes, targets, method, crops, extrapolation_value)


@converts("Resize", since=10)
@converts("Upsample", since=9)
def _by_scales(
    x: Array, scales: Floats, *, mode: Literal["nearest", "linear"] = "nearest"
) -> Array:
    targets, method = _targets(x.shape, scales, (), ""), ResizeMethod(mode, "asymmetric", "legacy")
    return rescale(x, range(x.ndim), targets, method)


@converts("Upsample", since=7)
def _(x: Array, *, scales: Floats, mode: Literal["nearest", "linear"] = "nearest") -> Array:
    return _by_scales(x, scales, mode=mode)


@converts("CenterCropPad", since=18)
def _(x: Array, shape: Ints, *, axes: Ints | None = None) -> Array:
    axes = as_axes(axes, x.ndim)
    if len(shape) != len(axes) or any(size < 0 for size in shape):
        raise InputError(f"shape must be {len(axes)} sizes, not {shape}.")
    return fit_centred(x, axes, shape)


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
