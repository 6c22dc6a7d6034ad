"""Pooling, resizing and sampling."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from vkengine.array.array import Array
from vkengine.ops import nn
from vkengine.ops.nn.adaptive_maxima import adaptive_max
from vkengine.torch.converters.registry import Ints, converts

converts("_adaptive_avg_pool2d")(nn.adaptive_avg_pool2d)
converts("_adaptive_avg_pool3d")(nn.adaptive_avg_pool3d)
converts("adaptive_max_pool2d", "adaptive_max_pool3d")(adaptive_max)
converts("affine_grid_generator")(nn.affine_grid)


def _pool(function: Callable[..., Any], x: Array, kernel: Ints, stride: Ints, *rest: Any) -> Any:
    """An empty stride is the kernel's size."""
    return function(x, kernel, stride or None, *rest)


converts("avg_pool2d")(partial(_pool, nn.avg_pool2d))
converts("avg_pool3d")(partial(_pool, nn.avg_pool3d))
converts("max_pool2d_with_indices")(partial(_pool, partial(nn.max_pool2d, return_indices=True)))
converts("max_pool3d_with_indices")(partial(_pool, partial(nn.max_pool3d, return_indices=True)))


@converts("grid_sampler_2d", "grid_sampler_3d")
def _(x: Array, grid: Array, mode: int, padding: int, align_corners: bool) -> Array:
    modes, paddings = ("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection")
    return nn.grid_sample(x, grid, modes[mode], paddings[padding], align_corners)


def _smooth(
    mode: str,
    antialias: bool,
    x: Array,
    size: Ints | None,
    align_corners: bool,
    factors: Sequence[float] | None,
) -> Array:
    return nn.interpolate(x, size, factors, mode, align_corners, antialias)


def _nearest(mode: str, x: Array, size: Ints | None, factors: Sequence[float] | None) -> Array:
    return nn.interpolate(x, size, factors, mode)


for _rank in (1, 2, 3):
    converts(f"upsample_nearest{_rank}d.vec")(partial(_nearest, "nearest"))
    converts(f"_upsample_nearest_exact{_rank}d.vec")(partial(_nearest, "nearest-exact"))
for _mode, _rank in {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}.items():
    converts(f"upsample_{_mode}{_rank}d.vec")(partial(_smooth, _mode, False))
for _mode in ("bilinear", "bicubic"):
    converts(f"_upsample_{_mode}2d_aa.vec")(partial(_smooth, _mode, True))
