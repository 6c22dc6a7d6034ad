"""Affine and perspective warps."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from vkengine.array.array import Array, ArrayLike
from vkengine.array.conversion import asarray
from vkengine.array.dispatch import apply, view
from vkengine.compiler.primitives.views import Permute
from vkengine.compiler.primitives.warps import Warp
from vkengine.core import dtypes
from vkengine.core.attributes import Border
from vkengine.core.errors import InputError
from vkengine.kernels.image.color import Matrix
from vkengine.kernels.image.warp import Sampler
from vkengine.ops.image.arguments import as_batch, as_colour, as_rows
from vkengine.ops.manipulation import reshape
from vkengine.ops.resampling import SAMPLING_TAPS, check_choice, check_samplable, target_size

_BORDERS = {border.name.lower(): border for border in Border}
_CHANNELS_FIRST, _CHANNELS_LAST = Permute((0, 3, 1, 2)), Permute((0, 2, 3, 1))


def warp_affine(
    img: ArrayLike,
    matrix: ArrayLike,
    size: int | Sequence[int] | None = None,
    mode: str = "bilinear",
    border: str = "constant",
    value: float | Sequence[float] = 0,
    *,
    inverse: bool = False,
) -> Array:
    """The image moved by a 2x3 matrix on (x, y, 1), as `cv2.warpAffine`; a batch may have one each.

    `size` is the result's (height, width), by default the image's. `mode` is "nearest", "bilinear"
    or "bicubic". `border` is "constant" (with `value`, which may be a colour), "replicate",
    "reflect", "reflect101" or "wrap". With `inverse`, the matrix maps the result to the image.

    `img` is HW, HWC or NHWC, and the result has its dtype. The matrix may be an Array.

    >>> vke.image.warp_affine(np.uint8([[10, 20, 30]]), [[1, 0, 1], [0, 1, 0]]).tolist()
    [[0, 10, 20]]
    """
    return _warp("warp_affine", 2, img, matrix, size, mode, border, value, inverse)


def warp_perspective(
    img: ArrayLike,
    matrix: ArrayLike,
    size: int | Sequence[int] | None = None,
    mode: str = "bilinear",
    border: str = "constant",
    value: float | Sequence[float] = 0,
    *,
    inverse: bool = False,
) -> Array:
    """The image moved by a 3x3 matrix, as `cv2.warpPerspective`. Otherwise like `warp_affine`.

    >>> mirror = [[-1, 0, 2], [0, 1, 0], [0, 0, 1]]
    >>> vke.image.warp_perspective(np.uint8([[10, 20, 30]]), mirror).tolist()
    [[30, 20, 10]]
    """
    return _warp("warp_perspective", 3, img, matrix, size, mode, border, value, inverse)


def _warp(
    operation: str,
    rows: int,
    img: ArrayLike,
    matrix: ArrayLike,
    size: Any,
    mode: str,
    border: str,
    value: float | Sequence[float],
    inverse: bool,
) -> Array:
    batch, restore = as_batch(operation, img)
    check_choice(operation, "mode", mode, SAMPLING_TAPS)
    check_choice(operation, "border", border, _BORDERS)
    x = view(_CHANNELS_FIRST, batch)
    check_samplable(operation, x)
    height, width = x.shape[2:] if size is None else target_size(operation, size, 2)
    fill = (as_colour(operation, value, batch) * 4)[:4]
    warp = Warp(height, width, Sampler(SAMPLING_TAPS[mode], _BORDERS[border], fill), not inverse)

    matrix = matrix if isinstance(matrix, Array) else np.asarray(matrix, np.float64)
    if matrix.shape[-2:] != (rows, 3) or matrix.shape[:-2] not in [(), (1,), x.shape[:1]]:
        raise InputError(
            f"{operation} needs a {rows}x3 matrix, or one for each of {x.shape[0]} images, "
            f"not shape {matrix.shape}."
        )
    if isinstance(matrix, Array):
        result = apply(warp, x, reshape(asarray(matrix, dtypes.FLOAT32), (-1, rows, 3)))
    else:
        matrices = _backwards(operation, matrix.tobytes(), rows, bool(inverse))
        result = apply(warp._replace(invert=False, matrices=matrices), x)
    return restore(view(_CHANNELS_LAST, result))


@lru_cache(maxsize=64)
def _backwards(operation: str, elements: bytes, rows: int, inverse: bool) -> tuple[Matrix, ...]:
    """The matrices from the result to the image. On the host they are inverted in float64."""
    matrices = np.frombuffer(elements, np.float64).reshape(-1, rows, 3)
    square = np.tile(np.eye(3), (len(matrices), 1, 1))
    square[:, :rows] = matrices
    if not np.isfinite(square).all() or not (inverse or np.linalg.det(square).all()):
        raise InputError(f"{operation}: the matrix must be finite and invertible.")
    return tuple(map(as_rows, matrices if inverse else np.linalg.inv(square)[:, :rows]))
