"""Changing the size of images."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vkengine.array.array import Array, ArrayLike
from vkengine.array.conversion import asarray
from vkengine.compiler.primitives.images import Resized
from vkengine.core import symbolic
from vkengine.core.errors import InputError
from vkengine.kernels.image import taps
from vkengine.ops.image.arguments import as_batch, as_colour
from vkengine.ops.padding import pad
from vkengine.ops.resampling import check_choice, resample, target_size

_MODES = ("nearest", "bilinear", "bicubic", "area", "lanczos")


def resize(
    img: ArrayLike,
    size: int | Sequence[int] | Array,
    mode: str = "bilinear",
    antialias: bool = False,
) -> Array:
    """The image at `size`, which is (height, width), as `cv2.resize` computes it.

    `mode` is "nearest", "bilinear", "bicubic", "area" or "lanczos". With `antialias`, the bilinear,
    bicubic and Lanczos filters are Pillow's, which widen as the image shrinks.

    `img` is HW, HWC or NHWC, and the result has its dtype. OpenCV lists the width first.

    >>> vke.image.resize(np.uint8([[0, 40]]), (1, 4)).tolist()
    [[0, 10, 30, 40]]
    """
    batch, restore = as_batch("resize", img)
    check_choice("resize", "mode", mode, _MODES)
    if antialias and mode in ("nearest", "area"):
        raise InputError(
            f"resize: antialias needs 'bilinear', 'bicubic' or 'lanczos', not {mode!r}."
        )
    height, width = target_size("resize", size, 2)
    growth = symbolic.apply(max, height - batch.shape[1], width - batch.shape[2])
    arguments = (mode, bool(antialias), growth)
    axes = [Resized(1, height, _opencv_taps, arguments), Resized(2, width, _opencv_taps, arguments)]
    return restore(resample("resize", batch, axes, blends=mode != "nearest"))


class Letterboxed(NamedTuple):
    """The point (x, y) of the original lies at (x * scale + left, y * scale + top) in `image`."""

    image: Array
    scale: float
    top: int
    left: int


def letterbox(
    img: ArrayLike,
    size: int | Sequence[int],
    value: float | Sequence[float] = 114,
    mode: str = "bilinear",
    antialias: bool = False,
) -> Letterboxed:
    """The image fitted into `size` undistorted, and centred on `value`, which may be a colour.

    `size` is (height, width), and `mode` and `antialias` are as for `resize`. The result has the
    `image`, and the `scale`, `top` and `left` that take a point (x, y) of the original to (x *
    scale + left, y * scale + top).

    >>> boxed = vke.image.letterbox(np.uint8([[10, 20, 30]]), (3, 3), value=0)
    >>> boxed.image.tolist(), boxed.scale, boxed.top, boxed.left
    ([[0, 0, 0], [10, 20, 30], [0, 0, 0]], 1.0, 1, 0)
    """
    batch, restore = as_batch("letterbox", img)
    colour = asarray(as_colour("letterbox", value, batch), batch.dtype, device=batch.device)
    (height, width), (_, rows, columns, _) = target_size("letterbox", size, 2), batch.shape
    if rows == 0 or columns == 0:
        raise InputError(f"letterbox: the image is empty, with {rows} rows and {columns} columns.")
    scale = symbolic.apply(min, height / rows, width / columns)
    rows, columns = [symbolic.apply(_scaled, n, scale) for n in (rows, columns)]
    top, left = (height - rows) // 2, (width - columns) // 2
    margins = [(0, 0), (top, height - rows - top), (left, width - columns - left), (0, 0)]
    framed = pad(resize(batch, (rows, columns), mode, antialias), margins, constant_values=colour)
    return Letterboxed(restore(framed), scale, top, left)


def _scaled(size: int, scale: float) -> int:
    return max(round(size * scale), 1)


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
        overhangs = (index + 1 - (starts + 1) * scale).astype(np.float32)
        return taps.linear(starts + np.maximum(overhangs, 0) % 1)
    positions = (index + 0.5) * step - 0.5
    if mode == "lanczos":
        return taps.lanczos(positions, 4)
    return taps.cubic(positions, -0.75) if mode == "bicubic" else taps.linear(positions)
