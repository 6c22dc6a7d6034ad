"""The arguments that image operations share: the image itself, kernel sizes and borders."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkengine.array.array import Array, ArrayLike
from vkengine.array.conversion import asarray
from vkengine.array.dispatch import view
from vkengine.compiler.primitives.views import Reshape
from vkengine.core import dtypes
from vkengine.core.dtypes import RANGES, DType
from vkengine.core.errors import InputError
from vkengine.kernels.image.color import MAX_CHANNELS, Matrix

_OWN_AXES = {2: slice(1, 3), 3: slice(1, 4)}  # of NHWC, by the rank of a single image


def as_batch(operation: str, img: ArrayLike) -> tuple[Array, Callable[[Array], Array]]:
    """An HW, HWC or NHWC image as NHWC, and the function that gives a result the original form."""
    img = asarray(img)
    if img.ndim == 4:
        return img, lambda result: result
    if img.ndim not in _OWN_AXES:
        raise InputError(f"{operation} takes an HW, HWC or NHWC image, not shape {img.shape}.")
    own = _OWN_AXES[img.ndim]
    batch = view(Reshape((1, *img.shape, 1)[:4]), img)
    return batch, lambda result: view(Reshape(result.shape[own]), result)


def numbers(operation: str, name: str, value: Any, count: int) -> tuple[float, ...]:
    """`count` finite numbers, from as many or from one for all."""
    try:
        given = np.array(value, np.float64, ndmin=1)
    except (TypeError, ValueError):
        given = np.array([np.nan])
    if given.shape not in ((1,), (count,)) or not all(map(math.isfinite, listed := given.tolist())):
        wanted = "a finite number" if count == 1 else f"one finite number or {count}"
        raise InputError(f"{operation}: {name} must be {wanted}, not {value!r}.")
    return tuple(listed if len(listed) == count else listed * count)


def kernel_size(operation: str, ksize: Any, smallest: int = 1) -> tuple[int, int]:
    """A kernel's height and width, from both or from one for both."""
    height, width = numbers(operation, "ksize", ksize, 2)
    if height % 1 or width % 1 or min(height, width) < smallest:
        raise InputError(f"{operation}: ksize must be whole and at least {smallest}, not {ksize}.")
    return int(height), int(width)


def as_pixel(value: float, dtype: DType) -> float:
    """The nearest value that an image of `dtype` can hold."""
    if dtypes.is_float(dtype):
        return value
    lowest, highest = RANGES[dtype]
    return float(min(max(round(value), lowest), highest))


def as_colour(operation: str, value: Any, batch: Array) -> tuple[float, ...]:
    """One value for all channels of the images, or one for each of up to four."""
    count = int(batch.shape[3]) if np.ndim(value) else 1
    if count > MAX_CHANNELS:
        raise InputError(f"{operation}: beyond {MAX_CHANNELS} channels, value must be one number.")
    return tuple([as_pixel(v, batch.dtype) for v in numbers(operation, "value", value, count)])


def as_rows(matrix: NDArray[Any]) -> Matrix:
    """A matrix in a form that a primitive can hold."""
    return tuple(map(tuple, matrix.tolist()))
