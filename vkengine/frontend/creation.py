"""Making arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from vkengine import frontend
from vkengine.core import dtypes
from vkengine.core.errors import InputError
from vkengine.core.shapes import as_shape
from vkengine.core.symbolic import Symbolic, hint
from vkengine.frontend.array import Array, ArrayLike
from vkengine.frontend.dispatch import apply
from vkengine.graph.ir import Spec
from vkengine.graph.primitives.sources import Held, Literal, Numbers, Undefined
from vkengine.graph.trace import current
from vkengine.runtime.device import Device

__all__ = [
    "asarray", "empty", "empty_like", "from_dlpack", "full", "full_like", "ones", "ones_like",
    "zeros", "zeros_like",
]  # fmt: skip


def asarray(
    obj: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    *,
    device: Device | None = None,
    copy: bool | None = None,
) -> Array:
    """`obj` as an Array. NumPy arrays keep their dtype, and Python floats become float32."""
    if isinstance(obj, Array) and device in (None, obj.device):
        if dtype is None or dtypes.as_dtype(dtype) == obj.dtype:
            return frontend.copy(obj) if copy else obj
        if copy is not False:
            return frontend.astype(obj, dtype)
    if copy is False:
        raise InputError("asarray: another device or dtype takes a copy, but copy is False.")
    if isinstance(obj, list | tuple) and any(isinstance(item, Array) for item in obj):
        return asarray(frontend.stack(obj), dtype, device=device)  # without a trip to the host
    if current.trace is None:
        return constant(host_array(obj, dtype), device)
    items = np.asarray(obj, object) if isinstance(obj, Symbolic | list | tuple) else np.empty(0)
    if any(isinstance(item, Symbolic) for item in items.flat):
        example = host_array([hint(item) for item in items.flat], dtype)
        return apply(Numbers(tuple(items.flat), items.shape, example.dtype))
    return constant(host_array(obj, dtype).copy())


def from_dlpack(x: Any, /, *, device: Device | None = None, copy: bool | None = None) -> Array:
    """A copy of another library's array, which must be in the host's memory."""
    return asarray(x if isinstance(x, Array) else np.from_dlpack(x), device=device, copy=copy)


def constant(array: NDArray[Any], device: Device | None = None) -> Array:
    """An Array of a supported dtype, without a copy on the host.

    While tracing, `array` must never change again; passing the same object to every trace lets
    them share one packed copy on the device.
    """
    return apply(Literal(Held(array)), device=device)


def host_array(obj: Any, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """`obj` as a NumPy array in a supported dtype and native byte order."""
    wanted = None if dtype is None else dtypes.as_dtype(dtype)
    try:
        array = np.asarray(obj, wanted)
    except InputError:
        raise
    except (ValueError, OverflowError, TypeError) as error:
        raise InputError(f"cannot make an array of this {type(obj).__name__}: {error}") from None
    if wanted is None and array.dtype == dtypes.FLOAT64 and not _holds_array(obj):
        return array.astype(dtypes.FLOAT32)
    return array.astype(dtypes.as_dtype(array.dtype), copy=False)


def _holds_array(obj: Any) -> bool:
    if isinstance(obj, list | tuple):
        return any(map(_holds_array, obj))
    return not isinstance(obj, int | float | np.generic)


def as_arrays(*objects: ArrayLike) -> list[Array]:
    """All as Arrays. Those that are not yet go to the device of one that is."""
    device = next((obj.device for obj in objects if isinstance(obj, Array)), None)
    return [obj if isinstance(obj, Array) else asarray(obj, device=device) for obj in objects]


def full(
    shape: int | Sequence[int],
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    device: Device | None = None,
) -> Array:
    """A new array with `fill_value` everywhere. That may be an array which broadcasts."""
    sizes = _checked_shape(shape)
    return frontend.copy(frontend.broadcast_to(asarray(fill_value, dtype, device=device), sizes))


def zeros(
    shape: int | Sequence[int], dtype: DTypeLike | None = None, *, device: Device | None = None
) -> Array:
    """A new array of zeros, by default float32."""
    return full(shape, 0.0, dtype, device=device)


def ones(
    shape: int | Sequence[int], dtype: DTypeLike | None = None, *, device: Device | None = None
) -> Array:
    """A new array of ones, by default float32."""
    return full(shape, 1.0, dtype, device=device)


def empty(
    shape: int | Sequence[int], dtype: DTypeLike | None = None, *, device: Device | None = None
) -> Array:
    """A new array whose elements are undefined, by default float32."""
    spec = Spec(_checked_shape(shape), dtypes.as_dtype(float if dtype is None else dtype))
    return apply(Undefined(spec), device=device)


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
    """`full` with the shape of `x`, and by default its dtype and device."""
    return full(fill_value=fill_value, **_like(x, dtype, device))


def zeros_like(
    x: ArrayLike, /, dtype: DTypeLike | None = None, *, device: Device | None = None
) -> Array:
    """`zeros` with the shape of `x`, and by default its dtype and device."""
    return zeros(**_like(x, dtype, device))


def ones_like(
    x: ArrayLike, /, dtype: DTypeLike | None = None, *, device: Device | None = None
) -> Array:
    """`ones` with the shape of `x`, and by default its dtype and device."""
    return ones(**_like(x, dtype, device))


def empty_like(
    x: ArrayLike, /, dtype: DTypeLike | None = None, *, device: Device | None = None
) -> Array:
    """`empty` with the shape of `x`, and by default its dtype and device."""
    return empty(**_like(x, dtype, device))


def _like(x: ArrayLike, dtype: DTypeLike | None, device: Device | None) -> dict[str, Any]:
    model = x if isinstance(x, Array) else host_array(x)
    return {
        "shape": model.shape,
        "dtype": model.dtype if dtype is None else dtype,
        "device": device or (x.device if isinstance(x, Array) else None),
    }
