"""Converting between colour spaces, and to the input of a network."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from vkengine.array.array import Array, ArrayLike
from vkengine.array.conversion import asarray
from vkengine.array.dispatch import apply, view
from vkengine.compiler.primitives.images import MixChannels
from vkengine.compiler.primitives.views import Permute, Reshape
from vkengine.core import dtypes
from vkengine.core.errors import InputError
from vkengine.kernels.image.color import MAX_CHANNELS, Matrix
from vkengine.ops.image import hsv
from vkengine.ops.image.arguments import as_batch, as_rows, numbers
from vkengine.ops.manipulation import concat, copy, narrow, reshape
from vkengine.ops.resampling import check_choice, check_pixel_type

_CHANNELS = {"rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4, "gray": 1, "nv12": 1, "hsv": 3}

# Matrices have a row for each channel of their result, whose last entry is a constant.
_GRAY_FROM_RGBA = [[0.299, 0.587, 0.114, 0, 0]]
# BT.601 in the limited range of video.
_YUV_FROM_RGBA = [
    [0.257, 0.504, 0.098, 0, 16],
    [-0.148, -0.291, 0.439, 0, 128],
    [0.439, -0.368, -0.071, 0, 128],
]
_RGB_FROM_YUV = np.array([[1.164, 0, 1.596], [1.164, -0.391, -0.813], [1.164, 2.018, 0]])
_YUV_BLACK = (16, 128, 128)


def convert_color(img: ArrayLike, source: str, target: str) -> Array:
    """`cv2.cvtColor` between "rgb", "bgr", "rgba", "bgra", "gray", "hsv" and "nv12".

    NV12 is uint8, with half as many rows of interleaved chroma below its rows of luma. A single
    gray or NV12 image has no channel axis; a batch of them keeps one of size 1.

    In uint8, hue runs to 180 and saturation to 255. In floats they run to 360 and 1.

    `img` is HW, HWC or NHWC, and the result has its dtype. A new alpha channel is opaque.

    >>> vke.image.convert_color(np.uint8([[[255, 0, 0], [0, 255, 0]]]), "rgb", "gray").tolist()
    [[76, 150]]
    """
    img = asarray(img)
    batch, _ = as_batch("convert_color", img)
    check_choice("convert_color", "source", source, _CHANNELS)
    check_choice("convert_color", "target", target, _CHANNELS)
    check_pixel_type("convert_color", batch.dtype)
    if batch.shape[3] != _CHANNELS[source]:
        raise InputError(
            f"convert_color: {source} has {_CHANNELS[source]} channels, not {batch.shape[3]}."
        )
    result = _converted(batch, source, target)
    if img.ndim == 4:
        return result
    return view(Reshape(result.shape[1:3] if _CHANNELS[target] == 1 else result.shape[1:]), result)


def normalize(
    img: ArrayLike,
    mean: float | Sequence[float] = 0,
    std: float | Sequence[float] = 1,
    scale: float | None = None,
    *,
    swap_rb: bool = False,
    dtype: DTypeLike = np.float32,
) -> Array:
    """`(img * scale - mean) / std` as an NCHW batch, which is what most networks take.

    By default `scale` maps an integer dtype's largest value to 1, and leaves floats as they are.
    `swap_rb` exchanges the first and third channels, before `mean` and `std` apply.

    `img` is HW, HWC or NHWC, with up to four channels. `mean` and `std` are one number or one for
    each.

    >>> vke.image.normalize(np.uint8([[0, 255]]), mean=0.5, std=0.5).numpy().round(3)
    array([[[[-1.,  1.]]]], dtype=float32)
    """
    batch, _ = as_batch("normalize", img)
    check_pixel_type("normalize", batch.dtype)
    check_pixel_type("normalize", dtype := dtypes.as_dtype(dtype))
    channels, fewest = int(batch.shape[3]), 3 if swap_rb else 1
    if not fewest <= channels <= MAX_CHANNELS:
        raise InputError(f"normalize needs {fewest} to {MAX_CHANNELS} channels, not {channels}.")
    if scale is None:
        scale = 1 if dtypes.is_float(batch.dtype) else 1 / dtypes.RANGES[batch.dtype][1]
    means = numbers("normalize", "mean", mean, channels)
    deviations = numbers("normalize", "std", std, channels)
    if not all(deviations):
        raise InputError("normalize: std must not be 0.")
    (scale,) = numbers("normalize", "scale", scale, 1)
    matrix = []
    for channel, source in enumerate((2, 1, 0, 3)[:channels] if swap_rb else range(channels)):
        row = [0.0] * channels + [-means[channel] / deviations[channel]]
        row[source] = scale / deviations[channel]
        matrix.append(tuple(row))
    return view(Permute((0, 3, 1, 2)), apply(MixChannels(tuple(matrix), dtype, planar=True), batch))


def _converted(batch: Array, source: str, target: str) -> Array:
    images, rows, columns, _ = batch.shape
    if "nv12" in (source, target):
        multiple = 3 if source == "nv12" else 2
        if batch.dtype != dtypes.UINT8 or rows % multiple != 0 or columns % 2 != 0:
            raise InputError(
                "convert_color: NV12 needs uint8 and a picture of even height and width; "
                f"this {source} is {batch.dtype}, {rows} rows by {columns}."
            )
    if source == target:
        return copy(batch)
    if source == "hsv":
        rgb = hsv.to_rgb(batch)
        return rgb if target == "rgb" else _converted(rgb, "rgb", target)
    if target == "hsv":
        return hsv.from_rgb(batch if source == "rgb" else _converted(batch, source, "rgb"))
    matrix = _matrix(source, target, batch.dtype)
    if source == "nv12":
        third = rows // 3
        luma, chroma = narrow(batch, 1, 0, 2 * third), narrow(batch, 1, 2 * third, third)
        chroma = view(Reshape((images, third, columns // 2, 2)), chroma)
        return copy(luma) if target == "gray" else apply(MixChannels(matrix), luma, chroma)
    if target == "nv12":
        luma = apply(MixChannels(matrix[:1]), batch)
        chroma = apply(MixChannels(matrix[1:]), batch[:, ::2, ::2])
        return concat([luma, reshape(chroma, (images, rows // 2, columns, 1))], axis=1)
    return apply(MixChannels(matrix), batch)


@cache
def _matrix(source: str, target: str, dtype: dtypes.DType) -> Matrix:
    return as_rows(_from_rgba(target) @ _to_rgba(source, dtype))


def _to_rgba(space: str, dtype: dtypes.DType) -> NDArray[Any]:
    """With a fifth row that passes the constant 1 on."""
    if space == "nv12":
        colours = np.column_stack([_RGB_FROM_YUV, -_RGB_FROM_YUV @ _YUV_BLACK])
    elif space == "gray":
        colours = np.array([[1, 0]] * 3)
    else:
        colours = np.eye(len(space) + 1)[[space.index(name) for name in "rgba" if name in space]]
    one = np.eye(colours.shape[1])[-1]
    opaque = one * (1 if dtypes.is_float(dtype) else dtypes.RANGES[dtype][1])
    return np.vstack([colours, opaque, one] if len(colours) == 3 else [colours, one])


def _from_rgba(space: str) -> NDArray[Any]:
    if space in ("gray", "nv12"):
        return np.array(_GRAY_FROM_RGBA if space == "gray" else _YUV_FROM_RGBA)
    return np.eye(5)[["rgba".index(name) for name in space]]
