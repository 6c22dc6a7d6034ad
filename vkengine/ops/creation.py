"""Making arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from vkengine.array.array import Array, ArrayLike
from vkengine.array.conversion import asarray, host_array, tensor_as_numpy
from vkengine.array.dispatch import apply
from vkengine.compiler.ir import Spec
from vkengine.compiler.primitives.sources import Undefined
from vkengine.core import dtypes
from vkengine.core.errors import InputError
from vkengine.core.shapes import as_shape
from vkengine.ops.manipulation import broadcast_to, copy
from vkengine.runtime.engine import Device

__all__ = [
    "asarray", "empty", "empty_like", "from_dlpack", "full", "full_like", "ones", "ones_like",
    "zeros", "zeros_like",
]  # fmt: skip


def from_dlpack(x: Any, /, *, device: Device | None = None, copy: bool | None = None) -> Array:
    """A copy of another library's array, which must be in the host's memory.

    >>> vke.from_dlpack(np.arange(3)).tolist()
    [0, 1, 2]
    """
    x = tensor_as_numpy(x)  # NumPy's DLPack has no bfloat16.
    is_array = isinstance(x, Array | np.ndarray)
    return asarray(x if is_array else np.from_dlpack(x), device=device, copy=copy)


def full(
    shape: int | Sequence[int],
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    device: Device | None = None,
) -> Array:
    """A new array with `fill_value` everywhere. That may be an array which broadcasts.

    The dtype defaults to that of `asarray(fill_value)`.

    >>> vke.full((2, 2), 7).tolist()
    [[7, 7], [7, 7]]
    """
    sizes = _checked_shape(shape)
    return copy(broadcast_to(asarray(fill_value, dtype, device=device), sizes))


def zeros(
    shape: int | Sequence[int], dtype: DTypeLike | None = None, *, device: Device | None = None
) -> Array:
    """A new array of zeros, by default float32.

    >>> vke.zeros((2, 1)).tolist()
    [[0.0], [0.0]]
    """
    return full(shape, 0.0, dtype, device=device)


def ones(
    shape: int | Sequence[int], dtype: DTypeLike | None = None, *, device: Device | None = None
) -> Array:
    """A new array of ones, by default float32.

    >>> vke.ones(3, vke.int32).tolist()
    [1, 1, 1]
    """
    return full(shape, 1.0, dtype, device=device)


def empty(
    shape: int | Sequence[int], dtype: DTypeLike | None = None, *, device: Device | None = None
) -> Array:
    """A new array whose elements are undefined, by default float32.

    >>> vke.empty((2, 3)).shape
    (2, 3)
    """
    wanted = dtypes.as_dtype(float if dtype is None else dtype, allows_complex=True)
    if wanted.kind == "c":
        return zeros(shape, wanted, device=device)
    return apply(Undefined(Spec(_checked_shape(shape), wanted)), device=device)


def _checked_shape(shape: int | Sequence[int]) -> tuple[int, ...]:
    sizes = as_shape(shape)
    if any(size < 0 for size in sizes):
        raise InputError(f"shape {sizes} has a negative size.")
    return sizes


def full_like(
    x: ArrayLike,
    /,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    device: Device | None = None,
) -> Array:
    """`full` with the shape of `x`, and by default its dtype and device.

    >>> vke.full_like([1.0, 2.0], 7).tolist()
    [7.0, 7.0]
    """
    return full(fill_value=fill_value, **_like(x, dtype, device))


def zeros_like(
    x: ArrayLike, /, dtype: DTypeLike | None = None, *, device: Device | None = None
) -> Array:
    """`zeros` with the shape of `x`, and by default its dtype and device.

    >>> vke.zeros_like([1, 2]).tolist()
    [0, 0]
    """
    return zeros(**_like(x, dtype, device))


def ones_like(
    x: ArrayLike, /, dtype: DTypeLike | None = None, *, device: Device | None = None
) -> Array:
    """`ones` with the shape of `x`, and by default its dtype and device.

    >>> vke.ones_like([1, 2], vke.float32).tolist()
    [1.0, 1.0]
    """
    return ones(**_like(x, dtype, device))


def empty_like(
    x: ArrayLike, /, dtype: DTypeLike | None = None, *, device: Device | None = None
) -> Array:
    """`empty` with the shape of `x`, and by default its dtype and device.

    >>> vke.empty_like([[1, 2, 3]]).shape
    (1, 3)
    """
    return empty(**_like(x, dtype, device))


def _like(x: ArrayLike, dtype: DTypeLike | None, device: Device | None) -> dict[str, Any]:
    model = x if isinstance(x, Array) else host_array(x, allows_complex=True)
    return {
        "shape": model.shape,
        "dtype": model.dtype if dtype is None else dtype,
        "device": device or (x.device if isinstance(x, Array) else None),
    }
