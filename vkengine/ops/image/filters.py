"""Filters over a neighbourhood of each pixel. Sizes are (height, width), or one number for both."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike as NumPyLike
from numpy.typing import DTypeLike, NDArray

from vkengine.array.array import Array, ArrayLike
from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.images import Filter, Filtered, SeparableFilter
from vkengine.core import dtypes
from vkengine.core.attributes import Border
from vkengine.core.errors import InputError
from vkengine.kernels.image.color import Matrix
from vkengine.kernels.image.filters import Coefficients, Combine, Surround
from vkengine.ops.image.arguments import as_batch, as_pixel, as_rows, kernel_size, numbers
from vkengine.ops.resampling import check_choice, check_pixel_type

_BORDERS = {
    "reflect101": Border.REFLECT101,
    "reflect": Border.REFLECT,
    "replicate": Border.REPLICATE,
    "constant": Border.CONSTANT,
    "valid": Border.REPLICATE,  # Nothing beyond the edges counts, so any would do.
}

# What OpenCV uses for small sizes when sigma is 0, in 256ths.
_DEFAULT_GAUSSIANS = {
    1: (256,),
    3: (64, 128, 64),
    5: (16, 64, 96, 64, 16),
    7: (8, 28, 56, 72, 56, 28, 8),
    9: (4, 13, 30, 51, 60, 51, 30, 13, 4),
}
# Up to here, one pass over a whole rectangle is faster than one along each side.
_MOST_TAPS_IN_ONE_PASS = 9
_LARGEST = float(np.finfo(np.float32).max)


def gaussian_blur(
    img: ArrayLike,
    ksize: int | Sequence[int] = 5,
    sigma: float | Sequence[float] = 0.0,
    border: str = "reflect101",
    value: float = 0,
) -> Array:
    """`cv2.GaussianBlur`, bit for bit on uint8. A `ksize` or `sigma` of 0 follows from the other.

    `border` is "reflect101", "reflect", "replicate", "constant" (with `value`), or "valid", which
    returns only the pixels whose whole neighbourhood lies inside the image.

    `img` is HW, HWC or NHWC, and the result has its dtype. `ksize` is odd. It and `sigma` are one
    number, or one for the height and one for the width.

    >>> vke.image.gaussian_blur(np.uint8([[0, 0, 100, 0, 0]]), ksize=3).tolist()
    [[0, 25, 50, 25, 0]]
    """
    batch, restore = as_batch("gaussian_blur", img)
    sizes = kernel_size("gaussian_blur", ksize, smallest=0)
    sigmas = numbers("gaussian_blur", "sigma", sigma, 2)
    down, across = [_gaussian(*axis, batch.dtype) for axis in zip(sizes, sigmas, strict=True)]
    result = _result("gaussian_blur", batch, (len(down), len(across)), border, value)
    return restore(apply(SeparableFilter(down, across, result), batch))


def box_blur(
    img: ArrayLike, ksize: int | Sequence[int] = 3, border: str = "reflect101", value: float = 0
) -> Array:
    """The mean of each neighbourhood, as `cv2.blur`.

    `ksize` is one number or (height, width). The other arguments are as for `gaussian_blur`.

    >>> vke.image.box_blur(np.uint8([[0, 0, 90, 0, 0]]), ksize=3).tolist()
    [[0, 30, 30, 30, 0]]
    """
    batch, restore = as_batch("box_blur", img)
    height, width = kernel_size("box_blur", ksize)
    result = _result("box_blur", batch, (height, width), border, value)
    down, across = (1 / height,) * height, (1 / width,) * width
    return restore(apply(SeparableFilter(down, across, result), batch))


def sobel(
    img: ArrayLike,
    dx: int,
    dy: int,
    ksize: int = 3,
    border: str = "reflect101",
    value: float = 0,
    *,
    dtype: DTypeLike = np.float32,
) -> Array:
    """The derivative of order `dx` along rows and `dy` down columns, as `cv2.Sobel`.

    The result is float32 unless `dtype` says otherwise. `ksize` is odd, and 1 means no smoothing.
    `img`, `border` and `value` are as for `gaussian_blur`.

    >>> vke.image.sobel(np.uint8([[0, 0, 10, 10]]), dx=1, dy=0).tolist()
    [[0.0, 40.0, 40.0, 0.0]]
    """
    batch, restore = as_batch("sobel", img)
    height, width = kernel_size("sobel", ksize)
    if dx == dy == 0:
        raise InputError("sobel: dx or dy must be at least 1.")
    down, across = _derivative(height, dy), _derivative(width, dx)
    result = _result("sobel", batch, (len(down), len(across)), border, value, dtype)
    return restore(apply(SeparableFilter(down, across, result), batch))


def separable_filter(
    img: ArrayLike,
    kernel_x: NumPyLike,
    kernel_y: NumPyLike,
    border: str = "reflect101",
    value: float = 0,
    *,
    delta: float = 0,
    dtype: DTypeLike | None = None,
) -> Array:
    """Correlate rows with `kernel_x` and columns with `kernel_y`, as `cv2.sepFilter2D`.

    The kernels are vectors on the host. The other arguments are as for `filter2d`.

    >>> vke.image.separable_filter(np.uint8([[1, 2, 3]]), [1, 1, 1], [1], "constant").tolist()
    [[3, 6, 5]]
    """
    batch, restore = as_batch("separable_filter", img)
    down, across = [
        tuple(_kernel("separable_filter", kernel, 1).tolist()) for kernel in (kernel_y, kernel_x)
    ]
    shape = len(down), len(across)
    result = _result("separable_filter", batch, shape, border, value, dtype, delta)
    return restore(apply(SeparableFilter(down, across, result), batch))


def filter2d(
    img: ArrayLike,
    kernel: NumPyLike,
    border: str = "reflect101",
    value: float = 0,
    *,
    delta: float = 0,
    dtype: DTypeLike | None = None,
) -> Array:
    """Correlate with a matrix and add `delta`, as `cv2.filter2D`.

    The kernel is on the host, and its middle lies on the pixel. The result has `dtype`, by default
    the image's; integers are rounded and saturate. `img`, `border` and `value` are as for
    `gaussian_blur`.

    >>> vke.image.filter2d(np.uint8([[10, 50, 20]]), [[-1, 1]], "valid", dtype=vke.int16).tolist()
    [[40, -30]]
    """
    batch, restore = as_batch("filter2d", img)
    weights = _kernel("filter2d", kernel, 2)
    result = _result("filter2d", batch, weights.shape, border, value, dtype, delta)
    return restore(apply(Filter(as_rows(weights), Combine.SUM, result), batch))


def erode(
    img: ArrayLike, kernel: NumPyLike = 3, border: str = "constant", value: float | None = None
) -> Array:
    """The minimum of each neighbourhood, as `cv2.erode`.

    `kernel` is the size of a rectangle, or a matrix whose nonzero entries are the neighbourhood. By
    default, what lies beyond the edges does not count.

    >>> vke.image.erode(np.uint8([[9, 9, 9, 1]])).tolist()
    [[9, 9, 1, 1]]
    """
    return _morphology("erode", Combine.MINIMUM, img, kernel, border, value)


def dilate(
    img: ArrayLike, kernel: NumPyLike = 3, border: str = "constant", value: float | None = None
) -> Array:
    """The maximum of each neighbourhood, as `cv2.dilate`. The arguments are those of `erode`.

    >>> vke.image.dilate(np.uint8([[1, 1, 1, 9]])).tolist()
    [[1, 1, 9, 9]]
    """
    return _morphology("dilate", Combine.MAXIMUM, img, kernel, border, value)


def _morphology(
    operation: str, combine: Combine, img: ArrayLike, kernel: Any, border: str, value: float | None
) -> Array:
    batch, restore = as_batch(operation, img)
    if np.ndim(kernel) < 2:
        masks = _rectangle(*kernel_size(operation, kernel))
    else:
        mask = _kernel(operation, kernel, 2)
        if not mask.any():
            raise InputError(f"{operation}: the kernel has no nonzero entry.")
        masks = _rectangle(*mask.shape) if mask.all() else [as_rows(mask)]
    if value is None:
        value = _LARGEST if combine == Combine.MINIMUM else -_LARGEST
    for rows in masks:
        result = _result(operation, batch, (len(rows), len(rows[0])), border, value)
        batch = apply(Filter(rows, combine, result), batch)
    return restore(batch)


def _rectangle(height: int, width: int) -> list[Matrix]:
    """The masks that, one after the other, cover a rectangle."""
    is_separable = min(height, width) > 1 and height * width > _MOST_TAPS_IN_ONE_PASS
    shapes = [(height, 1), (1, width)] if is_separable else [(height, width)]
    return [((1.0,) * columns,) * rows for rows, columns in shapes]


def _result(
    operation: str,
    batch: Array,
    kernel_shape: Sequence[int],
    border: str,
    value: float,
    dtype: DTypeLike | None = None,
    delta: float = 0,
) -> Filtered:
    check_choice(operation, "border", border, _BORDERS)
    check_pixel_type(operation, batch.dtype)
    if dtype is not None:
        check_pixel_type(operation, dtype := dtypes.as_dtype(dtype))
    (value,), (delta,) = (
        numbers(operation, "value", value, 1),
        numbers(operation, "delta", delta, 1),
    )
    (_, height, width, _), (rows, columns) = batch.shape, kernel_shape
    top, left = rows // 2, columns // 2
    if border == "valid":
        if height < rows or width < columns:
            raise InputError(
                f"{operation}: a {rows}x{columns} kernel leaves no valid pixels "
                f"of a {height}x{width} image."
            )
        height, width, top, left = height - rows + 1, width - columns + 1, 0, 0
    surround = Surround(_BORDERS[border], as_pixel(value, batch.dtype), top, left)
    return Filtered(height, width, dtype, surround, delta)


def _kernel(operation: str, kernel: NumPyLike, ndim: int) -> NDArray[Any]:
    weights = np.asarray(kernel)
    if ndim == 1 and weights.ndim == 2 and 1 in weights.shape:  # as OpenCV makes them
        weights = weights.reshape(-1)
    is_numeric = dtypes.like_numpy(weights.dtype).kind in "buif"
    if weights.ndim != ndim or weights.size == 0 or not (is_numeric and np.isfinite(weights).all()):
        raise InputError(
            f"{operation}: a kernel must be finite numbers along {ndim} axes, "
            f"not {weights.dtype} of shape {weights.shape}."
        )
    return weights.astype(np.float64)


@lru_cache(maxsize=64)
def _gaussian(size: int, sigma: float, dtype: dtypes.DType) -> Coefficients:
    if size == 0 and sigma > 0:
        size = round(sigma * (6 if dtype == dtypes.UINT8 else 8) + 1) | 1
    if size % 2 == 0:
        raise InputError(f"gaussian_blur: ksize must be odd, or 0 with a sigma; it is {size}.")
    if sigma <= 0 and size in _DEFAULT_GAUSSIANS:
        return tuple([weight / 256 for weight in _DEFAULT_GAUSSIANS[size]])
    sigma = sigma if sigma > 0 else 0.15 * size + 0.35
    weights = np.exp(-0.5 * ((np.arange(size) - size // 2) / sigma) ** 2)
    weights /= weights.sum()
    if dtype == dtypes.UINT8:
        # OpenCV's 256ths, each rounding error carried inwards. Their sums are exact in float32.
        side = np.diff(np.rint(256 * np.cumsum(weights[: size // 2])), prepend=0) / 256
        weights = np.concatenate([side, [1 - 2 * side.sum()], side[::-1]])
    return tuple(weights.tolist())


def _derivative(size: int, order: int) -> Coefficients:
    size = 3 if size == 1 and order else size
    if size % 2 == 0 or order not in range(size):
        raise InputError(
            f"sobel: ksize must be odd and above the order; they are {size} and {order}."
        )
    return _differences(size, int(order))


@lru_cache(maxsize=64)
def _differences(size: int, order: int) -> Coefficients:
    weights = np.ones(1)
    for step in range(size - 1):
        weights = np.convolve(weights, (-1, 1) if step < order else (1, 1))
    return tuple(weights.tolist())
