"""Changing the size of images."""

from collections.abc import Sequence

import numpy as np

from vkengine.core import symbolic
from vkengine.core.errors import InputError
from vkengine.frontend.array import Array, ArrayLike
from vkengine.frontend.image.arguments import as_batch
from vkengine.frontend.resampling import check_choice, resample, target_size
from vkengine.graph.primitives.images import Resized
from vkengine.kernels import taps

_MODES = ("nearest", "bilinear", "bicubic", "area")


def resize(
    img: ArrayLike,
    size: int | Sequence[int] | Array,
    mode: str = "bilinear",
    antialias: bool = False,
) -> Array:
    """The image at `size`, which is (height, width), as `cv2.resize` computes it.

    `mode` is "nearest", "bilinear", "bicubic" or "area". With `antialias`, the bilinear and bicubic
    filters are Pillow's, which widen as the image shrinks.
    """
    batch, restore = as_batch("resize", img)
    check_choice("resize", "mode", mode, _MODES)
    if antialias and mode not in ("bilinear", "bicubic"):
        raise InputError(f"resize: antialias needs 'bilinear' or 'bicubic', not {mode!r}.")
    height, width = target_size("resize", size, 2)
    growth = symbolic.apply(max, height - batch.shape[1], width - batch.shape[2])
    arguments = (mode, bool(antialias), growth)
    axes = [Resized(1, height, _opencv_taps, arguments), Resized(2, width, _opencv_taps, arguments)]
    return restore(resample("resize", batch, axes, blends=mode != "nearest"))


def _opencv_taps(size: int, source: int, mode: str, antialias: bool, growth: int) -> taps.Taps:
    """`growth` is positive if either axis grows, which changes OpenCV's "area" for both."""
    index, scale = np.arange(size), size / source
    step = 1 / scale  # not source / size, whose last bit may differ and pick another pixel
    if antialias:
        return taps.antialiased(mode, step, size, source)
    if mode == "nearest":
        return taps.nearest(np.floor(index * step))
    if mode == "area" and growth <= 0:
        return taps.area(index * source / size, (index + 1) * source / size)
    if mode == "area":
        starts = np.floor(index * step)
        return taps.linear(starts + np.maximum(index + 1 - (starts + 1) * scale, 0) % 1)
    positions = (index + 0.5) * step - 0.5
    return taps.cubic(positions, -0.75) if mode == "bicubic" else taps.linear(positions)
