"""The array API's dtypes and constants, and its questions about dtypes."""

import builtins
import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from vkengine.array.array import Array
from vkengine.core import dtypes
from vkengine.core.dtypes import DType
from vkengine.core.errors import InputError, InputTypeError
from vkengine.core.symbolic import hint, is_number

__all__ = [
    "bool", "can_cast", "complex64", "complex128", "e", "finfo", "float16", "float32", "float64",
    "iinfo", "inf", "int8", "int16", "int32", "int64", "isdtype", "nan", "newaxis", "pi",
    "result_type", "uint8", "uint16", "uint32", "uint64",
]  # fmt: skip

bool = dtypes.BOOL
int8, int16, int32, int64, uint8, uint16, uint32, uint64 = dtypes.INTEGERS
float16, float32, float64 = dtypes.FLOATS
complex64, complex128 = dtypes.COMPLEX

e, inf, nan, pi = math.e, math.inf, math.nan, math.pi
newaxis = None


def _dtype_of(given: Any) -> DType:
    named = given.dtype if isinstance(given, Array | np.ndarray) else given
    return dtypes.as_dtype(named, allows_complex=True)


def _is_scalar(given: Any) -> builtins.bool:
    return is_number(given) or isinstance(given, complex)


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype of `a + b + ...`, for arrays, dtypes and numbers.

    It is NumPy 2's, except that only float64 itself makes it float64.

    >>> vke.result_type(vke.uint8, 1), vke.result_type(vke.int64, vke.float32)
    (dtype('uint8'), dtype('float32'))
    """
    if not arrays_and_dtypes:
        raise InputError("result_type needs at least one argument.")
    numbers = [x.item() if isinstance(x, np.generic) else x for x in arrays_and_dtypes]
    return dtypes.promote(
        [_dtype_of(x) for x in numbers if not _is_scalar(x)],
        [hint(x) for x in numbers if _is_scalar(x)],
    )


def can_cast(from_: DTypeLike | Array, to: DTypeLike, /) -> builtins.bool:
    """Whether `to` holds every value of a dtype, by NumPy's rule.

    >>> vke.can_cast(vke.uint8, vke.int16), vke.can_cast(vke.int8, vke.uint16)
    (True, False)
    """
    return dtypes.can_cast(_dtype_of(from_), _dtype_of(to))


def isdtype(dtype: DTypeLike, kind: Any) -> builtins.bool:
    """Whether a dtype is of a kind such as "integral" or "real floating", or any of a tuple.

    The other kinds are "bool", "signed integer", "unsigned integer", "complex floating",
    "numeric", and any dtype.

    >>> vke.isdtype(vke.uint8, "integral")
    True
    """
    own, kinds = _dtype_of(dtype), kind if isinstance(kind, tuple) else (kind,)
    names = tuple(x for x in kinds if isinstance(x, str))
    try:
        others = [_dtype_of(x) for x in kinds if not isinstance(x, str)]
        return np.isdtype(dtypes.like_numpy(own), names) or own in others
    except (TypeError, ValueError) as error:
        raise InputError(f"isdtype: {error}") from None


class FloatLimits:
    """NumPy's `finfo`, with Python's floats where the standard asks for them."""

    def __init__(self, dtype: DType) -> None:
        self._limits = limits = dtypes.float_limits(dtype)
        self.eps, self.smallest_normal = float(limits.eps), float(limits.smallest_normal)
        self.max, self.min = float(limits.max), float(limits.min)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_limits"), name)

    def __repr__(self) -> str:
        return repr(self._limits)


def finfo(type: DTypeLike | Array, /) -> FloatLimits:
    """The limits of a float dtype, or of an Array's: `bits`, `eps`, `max`, `min` and so on.

    >>> vke.finfo(vke.float16).max
    65504.0
    """
    if not dtypes.is_inexact(dtype := _dtype_of(type)):
        raise InputTypeError(f"finfo takes a float dtype, not {dtype}.")
    return FloatLimits(dtype)


def iinfo(type: DTypeLike | Array, /) -> "np.iinfo[Any]":
    """The limits of an integer dtype, or of an Array's: `bits`, `max` and `min`.

    >>> vke.iinfo(vke.int8).min
    -128
    """
    if (dtype := _dtype_of(type)).kind not in "iu":
        raise InputTypeError(f"iinfo takes an integer dtype, not {dtype}.")
    return np.iinfo(dtype)
