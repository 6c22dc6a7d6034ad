"""Resizing and resampling of NCHW tensors, by PyTorch's rules."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from vkengine import ops
from vkengine.array.array import Array, ArrayLike
from vkengine.array.conversion import as_arrays, asarray
from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.images import Resized
from vkengine.compiler.primitives.warps import GridSample
from vkengine.core import dtypes, symbolic
from vkengine.core.attributes import Border
from vkengine.core.errors import InputError, InputTypeError
from vkengine.core.shapes import as_shape
from vkengine.core.symbolic import hint, is_number
from vkengine.kernels.image import taps
from vkengine.kernels.image.warp import Sampler
from vkengine.ops.resampling import (
    SAMPLING_TAPS,
    check_choice,
    check_samplable,
    resample,
    target_size,
)

__all__ = ["affine_grid", "grid_sample", "interpolate"]

_SMOOTH_MODES = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}  # with their axes
_NEAREST_MODES = ("nearest", "nearest-exact")


def interpolate(
    x: ArrayLike,
    size: int | Sequence[int] | Array | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = False,
    antialias: bool = False,
) -> Array:
    """Resize the axes after batch and channel, to `size` or by `scale_factor` (rounding down).

    `mode` is "nearest", "nearest-exact", "area", "linear", "bilinear", "bicubic" or "trilinear".
    `size` may be an integer Array on the device, at the price of waiting for its value.

    `align_corners` maps the centres of the corner pixels onto each other, instead of their outer
    edges. `antialias` widens the bilinear and bicubic filters as the image shrinks. The nearest
    modes take any dtype; the others take float16, float32, and integers of up to 16 bits.

    >>> vke.nn.interpolate([[[0.0, 4.0]]], scale_factor=2, mode="linear").tolist()
    [[[0.0, 1.0, 3.0, 4.0]]]
    """
    x = asarray(x)
    _check_mode(x, mode, bool(align_corners), antialias)
    if (size is None) == (scale_factor is None):
        raise InputError("interpolate needs either size or scale_factor, and not both.")
    spatial = x.shape[2:]
    factors: Sequence[Any] = [None] * len(spatial)
    if size is None:
        factors = _factors(scale_factor, len(spatial))
        size = [math.floor(n * factor) for n, factor in zip(spatial, factors, strict=True)]
    sizes = target_size("interpolate", size, len(spatial))
    axes = [
        Resized(axis, n, _pytorch_taps, (mode, factor, bool(align_corners), bool(antialias)))
        for axis, (n, factor) in enumerate(zip(sizes, factors, strict=True), 2)
    ]
    return resample("interpolate", x, axes, blends=mode not in _NEAREST_MODES)


def grid_sample(
    x: ArrayLike,
    grid: ArrayLike,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = False,
) -> Array:
    """`x` at the positions in `grid`, whose last axis is (x, y) or (x, y, z), each from -1 to 1.

    `x` is (batch, channels, *sizes) and `grid` is (batch, *result's sizes, axes). `mode` is
    "nearest", "bilinear" or "bicubic", and `padding_mode` "zeros", "border" or "reflection". With
    `align_corners`, -1 and 1 are the centres of the outermost pixels instead of their outer edges.

    >>> vke.nn.grid_sample([[[[1.0, 2.0], [3.0, 4.0]]]], [[[[0.0, 0.0], [0.5, -0.5]]]]).tolist()
    [[[[2.5, 2.0]]]]
    """
    x, grid = as_arrays(x, grid)
    reflection = Border.REFLECT101 if align_corners else Border.REFLECT
    borders = {"zeros": Border.CONSTANT, "border": Border.REPLICATE, "reflection": reflection}
    check_choice("grid_sample", "mode", mode, SAMPLING_TAPS)
    check_choice("grid_sample", "padding_mode", padding_mode, borders)
    check_samplable("grid_sample", x)
    if grid.ndim != x.ndim or (grid.shape[0], grid.shape[-1]) != (x.shape[0], x.ndim - 2):
        raise InputError(f"grid_sample: a grid of shape {grid.shape} does not fit input {x.shape}.")
    if not dtypes.computes_in_float32(grid.dtype):
        raise InputTypeError(f"grid_sample: the grid must be float16 or float32, not {grid.dtype}.")
    sampler = Sampler(SAMPLING_TAPS[mode], borders[padding_mode])
    return apply(GridSample(sampler, bool(align_corners)), x, grid)


def affine_grid(theta: ArrayLike, size: Sequence[int], align_corners: bool | None = False) -> Array:
    """The grid that samples through Nx2x3 or Nx3x4 matrices, for a result of shape `size`.

    `size` includes batch and channels. Pass `grid_sample` the same `align_corners`.

    >>> identity = [[[1.0, 0.0, 0.0], [0.0, 1.0, 0.0]]]
    >>> vke.nn.affine_grid(identity, (1, 1, 1, 2)).tolist()
    [[[[-0.5, 0.0], [0.5, 0.0]]]]
    """
    theta, size = asarray(theta), as_shape(size)
    rank = len(size) - 2
    if rank not in (2, 3) or theta.shape != (size[0], rank, rank + 1):
        raise InputError(f"affine_grid: theta of shape {theta.shape} does not fit size {size}.")
    *columns, grid = ops.unstack(theta.reshape(size[0], *[1] * rank, rank, rank + 1), axis=-1)
    for axis, (column, n) in enumerate(zip(columns, size[:1:-1], strict=True)):
        span = symbolic.apply(max, n - bool(align_corners), 1)
        centres = ops.arange(1 - n, n, 2, dtypes.FLOAT32, device=theta.device) / span
        grid = grid + column * centres.reshape(n, *[1] * (axis + 1))
    return asarray(grid, dtypes.floating(theta.dtype))


def _check_mode(x: Array, mode: str, align_corners: bool, antialias: bool) -> None:
    check_choice("interpolate", "mode", mode, [*_NEAREST_MODES, "area", *_SMOOTH_MODES])
    spatial = _SMOOTH_MODES.get(mode, max(x.ndim - 2, 1))
    if x.ndim != 2 + spatial:
        raise InputError(
            f"interpolate: mode {mode!r} needs batch, channel and {spatial} more axes, "
            f"not shape {x.shape}."
        )
    if align_corners and mode not in _SMOOTH_MODES:
        raise InputError(f"interpolate: align_corners has no meaning for mode {mode!r}.")
    if antialias and mode not in ("bilinear", "bicubic"):
        raise InputError(f"interpolate: antialias needs 'bilinear' or 'bicubic', not {mode!r}.")


def _factors(scale_factor: Any, count: int) -> list[Any]:
    factors = list(scale_factor) if np.iterable(scale_factor) else [scale_factor] * count
    if len(factors) != count or not all(is_number(f) and 0 < hint(f) < math.inf for f in factors):
        raise InputError(
            f"interpolate: scale_factor must be {count} positive numbers, not {scale_factor!r}."
        )
    return [factor.item() if isinstance(factor, np.generic) else factor for factor in factors]


def _pytorch_taps(
    size: int, source: int, mode: str, factor: float | None, align_corners: bool, antialias: bool
) -> taps.Taps:
    """PyTorch computes coordinates in float32, which decides the pixel where two are close."""
    index = np.arange(size)
    if mode == "area":
        return taps.area(index * source // size, -(-(index + 1) * source // size))
    if align_corners:
        step = float(np.float32((source - 1) / (size - 1) if size > 1 else 0))
    else:
        step = float(np.float32(1 / factor if factor else source / size))
    if antialias:
        return taps.antialiased(mode, 1 if size == source else step, size, source)
    if mode in _NEAREST_MODES:
        centres = index if mode == "nearest" else index + 0.5
        return taps.nearest(np.floor((centres * step).astype(np.float32)))
    positions = (index * step if align_corners else (index + 0.5) * step - 0.5).astype(np.float32)
    if mode == "bicubic":
        return taps.cubic(positions, -0.75)
    return taps.linear(index if size == source else positions)
