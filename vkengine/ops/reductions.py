"""Reductions, with the array API's names and result types."""

import builtins
import math
from collections.abc import Sequence
from typing import TypeAlias

from numpy.typing import DTypeLike

from vkengine.array.array import Array, ArrayLike
from vkengine.array.conversion import asarray
from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.reduce import Reduce
from vkengine.core import dtypes, symbolic
from vkengine.core.errors import InputError
from vkengine.core.shapes import as_axes, as_axis
from vkengine.ops.elementwise import divide, exp, isfinite, log, sqrt, square, where
from vkengine.ops.manipulation import reshape

__all__ = [
    "all", "any", "argmax", "argmin", "count_nonzero", "max", "mean", "min", "prod", "std", "sum",
    "var",
]  # fmt: skip

Axes: TypeAlias = int | Sequence[int] | None


def reduced(op: str, x: Array, axis: Axes, keepdims: bool = True) -> Array:
    """One of `Reduce`'s operations. Over no elements, "max" and "min" give the dtype's limits."""
    axes = tuple(sorted(as_axes(axis, x.ndim)))
    result = apply(Reduce(op, axes), x)
    if keepdims:
        return result
    return reshape(result, [size for a, size in enumerate(x.shape) if a not in axes])


def count_along(x: Array, axis: Axes) -> int:
    """How many elements go into each result of a reduction."""
    return math.prod(x.shape[a] for a in as_axes(axis, x.ndim))


def at_least_float32(x: Array) -> Array:
    """`x` in a dtype that has room for squares, exponentials and long sums."""
    return asarray(x, dtypes.promote([x.dtype, dtypes.FLOAT32]))


def sum(
    x: ArrayLike, /, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Array:
    """The sum. Without `dtype`, integers and booleans give 64 bits."""
    return asarray(reduced("sum", asarray(x, dtype), axis, keepdims), dtype)


def prod(
    x: ArrayLike, /, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Array:
    """The product. Without `dtype`, integers and booleans give 64 bits."""
    return asarray(reduced("prod", asarray(x, dtype), axis, keepdims), dtype)


def mean(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The arithmetic mean. Integers and booleans give float32."""
    return reduced("mean", _as_floats(x), axis, keepdims)


def var(
    x: ArrayLike, /, axis: Axes = None, *, correction: float = 0, keepdims: bool = False
) -> Array:
    """The variance, whose divisor is the number of elements less `correction`."""
    x = _as_floats(x)
    return asarray(_variance(x, axis, correction, keepdims), x.dtype)


def std(
    x: ArrayLike, /, axis: Axes = None, *, correction: float = 0, keepdims: bool = False
) -> Array:
    """The standard deviation: the square root of `var`."""
    x = _as_floats(x)
    return asarray(sqrt(_variance(x, axis, correction, keepdims)), x.dtype)


def max(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The largest element, or NaN if there is one."""
    return _extreme("max", asarray(x), axis, keepdims)


def min(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The smallest element, or NaN if there is one."""
    return _extreme("min", asarray(x), axis, keepdims)


def argmax(x: ArrayLike, /, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The index of the first NaN, or else of the first largest element."""
    return _position("argmax", asarray(x), axis, keepdims)


def argmin(x: ArrayLike, /, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The index of the first NaN, or else of the first smallest element."""
    return _position("argmin", asarray(x), axis, keepdims)


def any(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Whether some element is not zero."""
    return reduced("max", asarray(x, dtypes.BOOL), axis, keepdims)


def all(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Whether no element is zero."""
    return reduced("min", asarray(x, dtypes.BOOL), axis, keepdims)


def count_nonzero(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """How many elements are not zero."""
    return reduced("sum", asarray(x, dtypes.BOOL), axis, keepdims)


def log_sum_exp(x: Array, axis: Axes) -> Array:
    """`log(sum(exp(x)))` without overflow, in float32 at least and with the axes kept."""
    x = at_least_float32(x)
    peak = reduced("max", x, axis)
    shift = where(isfinite(peak), peak, 0)
    return log(reduced("sum", exp(x - shift), axis)) + shift


def _as_floats(x: ArrayLike) -> Array:
    x = asarray(x)
    return x if x.dtype.kind == "f" else asarray(x, dtypes.FLOAT32)


def _variance(x: Array, axis: Axes, correction: float, keepdims: bool) -> Array:
    x = at_least_float32(x)
    squares = square(x - reduced("mean", x, axis))
    if correction == 0:
        return reduced("mean", squares, axis, keepdims)
    divisor = symbolic.apply(builtins.max, count_along(x, axis) - correction, 0)
    return divide(reduced("sum", squares, axis, keepdims), divisor)


def _extreme(op: str, x: Array, axis: Axes, keepdims: bool) -> Array:
    if builtins.any(x.shape[a] == 0 for a in as_axes(axis, x.ndim)):
        raise InputError(f"{op}: an array of shape {x.shape} has no elements along axis {axis}.")
    return reduced(op, x, axis, keepdims)


def _position(op: str, x: Array, axis: int | None, keepdims: bool) -> Array:
    if axis is not None:
        return _extreme(op, x, as_axis(axis, x.ndim), keepdims)
    return reshape(_extreme(op, reshape(x, x.size), 0, True), (1,) * x.ndim if keepdims else ())
