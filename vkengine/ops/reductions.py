"""Reductions, with the array API's names and result types."""

import builtins
import functools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

from numpy.typing import DTypeLike

from vkengine.array.array import Array, ArrayLike
from vkengine.array.conversion import asarray
from vkengine.array.dispatch import apply
from vkengine.array.operations import ops
from vkengine.compiler.primitives.reduce import Reduce
from vkengine.core import dtypes, symbolic
from vkengine.core.errors import InputError
from vkengine.core.shapes import as_axes, as_axis
from vkengine.ops.elementwise import add, divide, exp, isfinite, log, sqrt, square, where
from vkengine.ops.manipulation import concat, reshape, slice_axis

__all__ = [
    "all", "any", "argmax", "argmin", "count_nonzero", "max", "mean", "min", "prod", "std", "sum",
    "var",
]  # fmt: skip

Axes: TypeAlias = int | Sequence[int] | None

_COMBINED_BY = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}


def reduced(op: str, x: Array, axis: Axes, keepdims: bool = True) -> Array:
    """One of `Reduce`'s operations. Over no elements, "max" and "min" give the dtype's limits."""
    axes = tuple(sorted(as_axes(axis, x.ndim)))
    if op == "prod" and x.dtype.kind == "c":
        result = functools.reduce(_complex_product, axes, x.copy())
    else:
        result = apply(Reduce(op, axes), x)
    if keepdims:
        return result
    return reshape(result, [size for a, size in enumerate(x.shape) if a not in axes])


def _complex_product(z: Array, axis: int) -> Array:
    """Multiplies the halves of an axis until one element is left."""
    if not z.shape[axis]:
        return reduced("sum", z, axis) + 1
    while (half := z.shape[axis] // 2) > 0:
        products = slice_axis(z, axis, None, half) * slice_axis(z, axis, -half)
        z = concat([products, slice_axis(z, axis, half, -half)], axis)
    return z


def count_along(x: Array, axis: Axes) -> int:
    """How many elements go into each result of a reduction."""
    return math.prod(x.shape[a] for a in as_axes(axis, x.ndim))


def at_least_float32(x: Array) -> Array:
    """`x` in a dtype that has room for squares, exponentials and long sums."""
    return asarray(x, dtypes.promote([x.dtype, dtypes.FLOAT32]))


def sum(
    x: ArrayLike, /, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Array:
    """The sum over `axis`: one axis, several, or by default all. `keepdims` leaves them as size 1.

    Without `dtype`, integers and booleans give 64 bits. float16 is added in float32. The order of
    the additions is not NumPy's, but it is the same on every run.

    >>> vke.sum([[1, 2], [3, 4]], axis=0).tolist()
    [4, 6]
    """
    return asarray(reduced("sum", asarray(x, dtype), axis, keepdims), dtype)


def prod(
    x: ArrayLike, /, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Array:
    """The product. Without `dtype`, integers and booleans give 64 bits.

    `axis` and `keepdims` are as for `sum`.

    >>> vke.prod([[1, 2], [3, 4]], axis=0).tolist()
    [3, 8]
    """
    return asarray(reduced("prod", asarray(x, dtype), axis, keepdims), dtype)


def mean(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The arithmetic mean. Integers and booleans give float32.

    `axis` and `keepdims` are as for `sum`.

    >>> vke.mean([[1, 2], [3, 4]], axis=1).tolist()
    [1.5, 3.5]
    """
    return reduced("mean", as_floats(x), axis, keepdims)


def var(
    x: ArrayLike, /, axis: Axes = None, *, correction: float = 0, keepdims: bool = False
) -> Array:
    """The variance, whose divisor is the number of elements less `correction`.

    `correction` is NumPy's `ddof`. Integers give float32. `axis` and `keepdims` are as for `sum`.

    >>> vke.var([1.0, 3.0]).item(), vke.var([1.0, 3.0], correction=1).item()
    (1.0, 2.0)
    """
    x = as_floats(x)
    return asarray(_variance(x, axis, correction, keepdims), x.real.dtype)


def std(
    x: ArrayLike, /, axis: Axes = None, *, correction: float = 0, keepdims: bool = False
) -> Array:
    """The standard deviation: the square root of `var`, with the same arguments.

    >>> vke.std([1.0, 5.0]).item()
    2.0
    """
    x = as_floats(x)
    return asarray(sqrt(_variance(x, axis, correction, keepdims)), x.real.dtype)


def max(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The largest element, or NaN if there is one.

    `axis` and `keepdims` are as for `sum`. An empty axis is an `InputError`.

    >>> vke.max([[1, 4], [3, 2]], axis=0).tolist()
    [3, 4]
    """
    return _extreme("max", asarray(x), axis, keepdims)


def min(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The smallest element, or NaN if there is one.

    `axis` and `keepdims` are as for `sum`. An empty axis is an `InputError`.

    >>> vke.min([[1, 4], [3, 2]], axis=0).tolist()
    [1, 2]
    """
    return _extreme("min", asarray(x), axis, keepdims)


def argmax(x: ArrayLike, /, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The index of the first NaN, or else of the first largest element.

    The result is int64. Without an axis, it counts through the flattened array.

    >>> vke.argmax([[1, 4], [3, 2]], axis=0).tolist()
    [1, 0]
    """
    return _position("argmax", asarray(x), axis, keepdims)


def argmin(x: ArrayLike, /, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The index of the first NaN, or else of the first smallest element.

    The result is int64. Without an axis, it counts through the flattened array.

    >>> vke.argmin([[1, 4], [3, 2]], axis=0).tolist()
    [0, 1]
    """
    return _position("argmin", asarray(x), axis, keepdims)


def any(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Whether some element is not zero. `axis` and `keepdims` are as for `sum`.

    >>> vke.any([[0, 1], [0, 0]], axis=1).tolist()
    [True, False]
    """
    return reduced("max", asarray(x, dtypes.BOOL), axis, keepdims)


def all(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Whether no element is zero. `axis` and `keepdims` are as for `sum`.

    >>> vke.all([[0, 1], [2, 3]], axis=1).tolist()
    [False, True]
    """
    return reduced("min", asarray(x, dtypes.BOOL), axis, keepdims)


def count_nonzero(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """How many elements are not zero, as int64. `axis` and `keepdims` are as for `sum`.

    >>> vke.count_nonzero([[0, 1], [2, 3]], axis=1).tolist()
    [1, 2]
    """
    return reduced("sum", asarray(x, dtypes.BOOL), axis, keepdims)


def log_sum_exp(x: Array, axis: Axes) -> Array:
    """`log(sum(exp(x)))` without overflow, in float32 at least and with the axes kept."""
    x = at_least_float32(x)
    peak = reduced("max", x, axis)
    shift = where(isfinite(peak), peak, 0)
    return log(reduced("sum", exp(x - shift), axis)) + shift


def norm(x: Array, order: float, axis: Axes) -> Array:
    """The `order`-norm of floats, with the axes kept. Scaling keeps the powers within range."""
    sizes = abs(x)
    if order == 0:
        return asarray(count_nonzero(sizes, axis, keepdims=True), sizes.dtype)
    if order == 1 or count_along(x, axis) == 0:
        return reduced("sum", sizes, axis)
    extreme = reduced("max" if order > 0 else "min", sizes, axis)
    if math.isinf(order):
        return extreme
    scale = where(isfinite(extreme) & (extreme > 0), extreme, 1)
    total = reduced("sum", (sizes / scale) ** order, axis)
    return (sqrt(total) if order == 2 else total ** (1 / order)) * scale


def as_method(
    name: str, x: Array, axis: Axes, *, initial: Any = None, where: Any = None, **options: Any
) -> Array:
    """A reduction with the further options of `ndarray`'s method, which `numpy.sum` passes on."""
    if "ddof" in options:
        options["correction"] = options.pop("ddof")
    if name in ("mean", "std", "var") and "dtype" in options:
        x = asarray(x, options.pop("dtype"))
    function = getattr(ops, name)
    if initial is None and where is None:
        result: Array = function(x, axis, **options)
        return result
    if name not in _COMBINED_BY or (initial is None and name in ("max", "min")):
        raise InputError(
            f"{name}: only sum, prod, max and min take `where` and `initial`, and with `where` the "
            "last two need `initial`."
        )
    if where is not None:
        neutral = {"sum": False, "prod": True}.get(name, initial)
        x = ops.where(where, x, asarray(neutral, x.dtype, device=x.device))
    if name in ("max", "min"):  # With `initial`, an axis may be empty.
        result = reduced(name, x, axis, **{"keepdims": False, **options})
    else:
        result = function(x, axis, **options)
    if initial is not None:
        start = asarray(initial, result.dtype, device=x.device)
        result = getattr(ops, _COMBINED_BY[name])(result, start)
    return result


def as_floats(x: ArrayLike) -> Array:
    """`x` itself if it holds real or complex floats, and otherwise as float32."""
    x = asarray(x)
    return x if dtypes.is_inexact(x.dtype) else asarray(x, dtypes.FLOAT32)


def _variance(x: Array, axis: Axes, correction: float, keepdims: bool) -> Array:
    if x.dtype.kind == "c":
        return add(*(_variance(part, axis, correction, keepdims) for part in (x.real, x.imag)))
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
