"""Reductions that leave NaN out, and comparisons that allow for rounding."""

import numpy as np
from numpy.typing import DTypeLike

from vkengine.array.array import Array, ArrayLike
from vkengine.array.complex import by_parts
from vkengine.array.conversion import as_arrays, asarray
from vkengine.core import dtypes
from vkengine.ops import reductions
from vkengine.ops.elementwise import isfinite, isnan, sqrt, square, where
from vkengine.ops.reductions import Axes, as_floats, at_least_float32

__all__ = [
    "allclose", "isclose", "nan_to_num", "nanargmax", "nanargmin", "nanmax", "nanmean", "nanmin",
    "nanprod", "nanstd", "nansum", "nanvar",
]  # fmt: skip


def _replaced(x: ArrayLike, value: float) -> Array:
    x = asarray(x)
    return where(isnan(x), value, x) if dtypes.is_inexact(x.dtype) else x


def _count(x: Array, axis: Axes, keepdims: bool) -> Array:
    return reductions.count_nonzero(~isnan(x), axis, keepdims=keepdims)


def nansum(
    x: ArrayLike, /, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Array:
    """`sum` of the elements that are not NaN.

    >>> vke.nansum([1, vke.nan, 3]).item()
    4.0
    """
    return reductions.sum(_replaced(x, 0), axis, dtype, keepdims=keepdims)


def nanprod(
    x: ArrayLike, /, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Array:
    """`prod` of the elements that are not NaN.

    >>> vke.nanprod([2, vke.nan, 3]).item()
    6.0
    """
    return reductions.prod(_replaced(x, 1), axis, dtype, keepdims=keepdims)


def nanmean(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """`mean` of the elements that are not NaN, or NaN if there are none.

    >>> vke.nanmean([1, vke.nan, 3]).item()
    2.0
    """
    x = as_floats(x)
    total = nansum(at_least_float32(x), axis, keepdims=keepdims)
    return asarray(total / _count(x, axis, keepdims), x.dtype)


def nanvar(
    x: ArrayLike, /, axis: Axes = None, *, correction: float = 0, keepdims: bool = False
) -> Array:
    """`var` of the elements that are not NaN, or NaN if there are no more than `correction`.

    >>> vke.nanvar([1, vke.nan, 3], correction=1).item()
    2.0
    """
    x = as_floats(x)
    wide = at_least_float32(x)
    squares = where(isnan(x), 0, square(abs(wide - nanmean(wide, axis, keepdims=True))))
    divisor = asarray(_count(x, axis, keepdims), squares.dtype) - correction
    variance = reductions.sum(squares, axis, keepdims=keepdims) / divisor
    return asarray(where(divisor > 0, variance, np.nan), x.real.dtype)


def nanstd(
    x: ArrayLike, /, axis: Axes = None, *, correction: float = 0, keepdims: bool = False
) -> Array:
    """The square root of `nanvar`, with the same arguments.

    >>> vke.nanstd([1, vke.nan, 5]).item()
    2.0
    """
    x = as_floats(x)
    variance = nanvar(at_least_float32(x), axis, correction=correction, keepdims=keepdims)
    return asarray(sqrt(variance), x.real.dtype)


def nanmax(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """`max` of the elements that are not NaN, or NaN if there are none.

    >>> vke.nanmax([1, vke.nan, 3]).item()
    3.0
    """
    x = asarray(x)
    largest = reductions.max(_replaced(x, -np.inf), axis, keepdims=keepdims)
    return (
        where(_count(x, axis, keepdims), largest, np.nan) if dtypes.is_float(x.dtype) else largest
    )


def nanmin(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """`min` of the elements that are not NaN, or NaN if there are none.

    >>> vke.nanmin([1, vke.nan, 3]).item()
    1.0
    """
    x = asarray(x)
    if dtypes.is_float(x.dtype):
        return -nanmax(-x, axis, keepdims=keepdims)
    return reductions.min(x, axis, keepdims=keepdims)


def nanargmax(x: ArrayLike, /, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The index of the first largest element that is not NaN, or -1 if all are NaN.

    >>> vke.nanargmax([1, vke.nan, 3]).item()
    2
    """
    x = asarray(x)
    return _first(x == nanmax(x, axis, keepdims=True), axis, keepdims)


def nanargmin(x: ArrayLike, /, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The index of the first smallest element that is not NaN, or -1 if all are NaN.

    >>> vke.nanargmin([vke.nan, 1, 3]).item()
    1
    """
    x = asarray(x)
    return _first(x == nanmin(x, axis, keepdims=True), axis, keepdims)


def _first(mask: Array, axis: int | None, keepdims: bool) -> Array:
    exists = reductions.any(mask, axis, keepdims=keepdims)
    return where(exists, reductions.argmax(mask, axis, keepdims=keepdims), -1)


def nan_to_num(
    x: ArrayLike, /, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Array:
    """A copy with numbers in place of NaN and of the infinities, by default the dtype's limits.

    >>> vke.nan_to_num([vke.nan, vke.inf, 2], posinf=9).tolist()
    [0.0, 9.0, 2.0]
    """
    x = asarray(x)
    if x.dtype.kind in "biu":
        return x.copy()
    if x.dtype.kind == "c":
        return by_parts(lambda part: nan_to_num(part, nan=nan, posinf=posinf, neginf=neginf), x)
    largest = float(dtypes.float_limits(x.dtype).max)
    result = where(x == np.inf, largest if posinf is None else posinf, _replaced(x, nan))
    return where(x == -np.inf, -largest if neginf is None else neginf, result)


def isclose(
    x1: ArrayLike, x2: ArrayLike, /, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Array:
    """Where `abs(x1 - x2) <= atol + rtol * abs(x2)`. An infinity is close only to itself.

    >>> vke.isclose([1.0, 2.0], [1.000001, 2.1]).tolist()
    [True, False]
    """
    a, b = as_arrays(x1, x2)
    dtype = dtypes.promote([a.dtype, b.dtype, dtypes.FLOAT32])
    a, b = asarray(x1, dtype, device=a.device), asarray(x2, dtype, device=a.device)
    close = ((abs(a - b) <= atol + rtol * abs(b)) & isfinite(b)) | (a == b)
    return close | (isnan(a) & isnan(b)) if equal_nan else close


def allclose(
    x1: ArrayLike, x2: ArrayLike, /, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Array:
    """Whether `isclose` holds everywhere, as an Array without axes, which `if` can test.

    >>> bool(vke.allclose([1.0, 2.0], [1.000001, 2.0]))
    True
    """
    return reductions.all(isclose(x1, x2, rtol, atol, equal_nan))
