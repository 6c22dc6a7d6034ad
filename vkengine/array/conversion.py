"""Turns NumPy arrays, lists and numbers into Arrays."""

import sys
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from vkengine.array.array import Array, ArrayLike
from vkengine.array.complex import ComplexArray
from vkengine.array.dispatch import apply
from vkengine.array.operations import ops
from vkengine.compiler.primitives.sources import Held, Literal, Numbers
from vkengine.compiler.trace import current
from vkengine.core import dtypes
from vkengine.core.errors import InputError
from vkengine.core.layout import Shape
from vkengine.core.symbolic import Number, Symbolic, hint
from vkengine.runtime.engine import Device

_SINGLE = {dtypes.FLOAT64: dtypes.FLOAT32, dtypes.COMPLEX128: dtypes.COMPLEX64}


def asarray(
    obj: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    *,
    device: Device | None = None,
    copy: bool | None = None,
) -> Array:
    """`obj` as an Array. NumPy arrays keep their dtype, and Python floats become float32.

    `obj` may be an Array, a NumPy array, a PyTorch tensor, nested lists or a number. `device`
    defaults to that of an Array, or else to the default device. An Array that already fits is
    returned itself, unless `copy` is True; with `copy=False`, anything that needs a copy is an
    `InputError`.

    >>> x = vke.asarray([[1.0, 2.0]])
    >>> x.shape, x.dtype
    ((1, 2), dtype('float32'))
    """
    if isinstance(obj, Array) and device in (None, obj.device):
        if dtype is None or dtypes.as_dtype(dtype, allows_complex=True) == obj.dtype:
            return ops.copy(obj) if copy else obj
        if copy is not False:
            return ops.astype(obj, dtype)
    if copy is False:
        raise InputError("asarray: another device or dtype takes a copy, but copy is False.")
    if isinstance(obj, list | tuple) and any(isinstance(item, Array) for item in obj):
        return asarray(ops.stack(obj), dtype, device=device)  # without a trip to the host
    if current.trace is None:
        return constant(host_array(obj, dtype, allows_complex=True), device)
    items = np.asarray(obj, object) if isinstance(obj, Symbolic | list | tuple) else np.empty(0)
    if any(isinstance(item, Symbolic) for item in items.flat):
        wanted = host_array([hint(item) for item in items.flat], dtype, allows_complex=True).dtype
        if any(isinstance(item, complex | np.complexfloating) for item in items.flat):
            return asarray(ops.stack([asarray(item, wanted) for item in obj]))  # type: ignore[union-attr]
        return asarray(
            from_numbers(tuple(items.flat), items.shape, dtypes.real_part(wanted)), wanted
        )
    if (observer := current.trace.observer) is not None and isinstance(obj, np.ndarray):
        return constant(host_array(observer.frozen(obj), dtype, allows_complex=True))
    return constant(host_array(obj, dtype, allows_complex=True).copy())


def constant(array: NDArray[Any], device: Device | None = None) -> Array:
    """An Array of a supported dtype, without a copy on the host.

    While tracing, `array` must never change again; passing the same object to every trace lets
    them share one packed copy on the device.
    """
    if array.dtype.kind == "c":
        return ComplexArray(*(constant(part.copy(), device) for part in (array.real, array.imag)))
    return apply(Literal(Held(array)), device=device)


def from_numbers(numbers: tuple[Number, ...], shape: Shape, dtype: dtypes.DType) -> Array:
    """A small Array of numbers that may be symbolic, and so may differ from run to run."""
    return apply(Numbers(numbers, shape, dtype))


def host_array(
    obj: Any, dtype: DTypeLike | None = None, allows_complex: bool = False
) -> NDArray[Any]:
    """`obj` as a NumPy array in a supported dtype and native byte order."""
    wanted = None if dtype is None else dtypes.as_dtype(dtype, allows_complex)
    obj = tensor_as_numpy(obj)
    try:
        array = np.asarray(hint(obj), wanted)
    except InputError:
        raise
    except (ValueError, OverflowError, TypeError) as error:
        raise InputError(f"cannot make an array of this {type(obj).__name__}: {error}") from None
    if wanted is None and array.dtype in _SINGLE and not _holds_array(obj):
        array = array.astype(_SINGLE[array.dtype])
    return array.astype(dtypes.as_dtype(array.dtype, allows_complex), copy=False)


def tensor_as_numpy(obj: Any) -> Any:
    """A PyTorch tensor as a NumPy array, and anything else as it is.

    `numpy.asarray` refuses parameters, tensors on a GPU, and bfloat16.
    """
    if not (torch := sys.modules.get("torch")) or not isinstance(obj, torch.Tensor):
        return obj
    if obj.dtype == torch.bfloat16:
        bits = obj.detach().resolve_neg().view(torch.int16)
        return bits.numpy(force=True).view(dtypes.bfloat16())
    return obj.numpy(force=True)


def _holds_array(obj: Any) -> bool:
    if isinstance(obj, list | tuple):
        return any(map(_holds_array, obj))
    return not isinstance(obj, int | float | complex | np.generic | Symbolic)


def as_arrays(*objects: ArrayLike) -> list[Array]:
    """All as Arrays. Those that are not yet go to the device of one that is."""
    device = next((obj.device for obj in objects if isinstance(obj, Array)), None)
    return [obj if isinstance(obj, Array) else asarray(obj, device=device) for obj in objects]
