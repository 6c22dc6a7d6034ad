"""The elementwise functions that return booleans."""

from typing import Any

from vkengine.array.array import Array, ArrayLike
from vkengine.array.conversion import asarray, host_array
from vkengine.core import dtypes
from vkengine.core.dtypes import BOOL, INT64, UINT64
from vkengine.ops.formulas import ArrayFormula, common_dtype, fits, operands, operation


def equal(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 == x2`, as booleans. NaN equals nothing, and integers of any two dtypes compare exactly.

    >>> vke.equal([1.0, 2.0, vke.nan], [1.0, 3.0, vke.nan]).tolist()
    [True, False, False]
    """
    return _compare("equal", x1, x2)


def not_equal(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 != x2`, as booleans. NaN differs from everything.

    >>> vke.not_equal([1.0, 2.0, vke.nan], [1.0, 3.0, vke.nan]).tolist()
    [False, True, True]
    """
    return _compare("not_equal", x1, x2)


def less(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 < x2`, as booleans. It is false where either is NaN.

    >>> vke.less([1, 2, 3], 2).tolist()
    [True, False, False]
    """
    return _compare("less", x1, x2)


def less_equal(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 <= x2`, as booleans. It is false where either is NaN.

    >>> vke.less_equal([1, 2, 3], 2).tolist()
    [True, True, False]
    """
    return _compare("less_equal", x1, x2)


def greater(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 > x2`, as booleans. It is false where either is NaN.

    >>> vke.greater([1, 2, 3], 2).tolist()
    [False, False, True]
    """
    return _compare("less", x2, x1)


def greater_equal(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 >= x2`, as booleans. It is false where either is NaN.

    >>> vke.greater_equal([1, 2, 3], 2).tolist()
    [False, True, True]
    """
    return _compare("less_equal", x2, x1)


def logical_and(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Whether both are not zero. The operands may have any dtypes, and broadcast.

    >>> vke.logical_and([0, 1, 2], [1, 0, 3]).tolist()
    [False, False, True]
    """
    return _logical("bitwise_and", x1, x2)


def logical_or(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Whether either is not zero. The operands may have any dtypes, and broadcast.

    >>> vke.logical_or([0, 0, 2], [1, 0, 3]).tolist()
    [True, False, True]
    """
    return _logical("bitwise_or", x1, x2)


def logical_xor(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Whether exactly one is not zero. The operands may have any dtypes, and broadcast.

    >>> vke.logical_xor([0, 0, 2], [1, 0, 3]).tolist()
    [True, False, False]
    """
    return _logical("bitwise_xor", x1, x2)


def logical_not(x: ArrayLike, /) -> Array:
    """Whether each element is zero.

    >>> vke.logical_not([0, 2]).tolist()
    [True, False]
    """
    return _logical("bitwise_invert", x)


def isnan(x: ArrayLike, /) -> Array:
    """Whether each element is NaN. No integer is.

    >>> vke.isnan([1.0, vke.inf, vke.nan]).tolist()
    [False, False, True]
    """
    return _classify("isnan", x)


def isinf(x: ArrayLike, /) -> Array:
    """Whether each element is an infinity of either sign.

    >>> vke.isinf([1.0, -vke.inf, vke.nan]).tolist()
    [False, True, False]
    """
    return _classify("isinf", x)


def isfinite(x: ArrayLike, /) -> Array:
    """Whether each element is neither NaN nor an infinity.

    >>> vke.isfinite([1.0, vke.inf, vke.nan]).tolist()
    [True, False, False]
    """
    return _classify("isfinite", x)


def signbit(x: ArrayLike, /) -> Array:
    """Whether each element's sign bit is set, as it is in -0.0.

    >>> vke.signbit([-1.0, -0.0, 0.0]).tolist()
    [True, True, False]
    """
    return _classify("signbit", x)


def _classify(op: str, obj: ArrayLike) -> Array:
    x = asarray(obj)
    return operation(op, [x], [dtypes.floating(x.dtype)], BOOL)


def _logical(op: str, *objects: ArrayLike) -> Array:
    values = [x if isinstance(x, Array) else bool(x) for x in operands(*objects)]
    return operation(op, values, [BOOL] * len(values), BOOL)


def _compare(op: str, x1: ArrayLike, x2: ArrayLike) -> Array:
    values = operands(x1, x2)
    kinds = {dtypes.like_numpy(common_dtype([value])).kind for value in values}
    dtype = common_dtype(values)
    if dtype.kind == "c":
        return operation(op, values, [dtype, dtype], BOOL)
    numbers = [value for value in values if not isinstance(value, Array)]
    if "f" not in kinds and (dtypes.is_float(dtype) or not all(fits(n, dtype) for n in numbers)):
        return _compare_integers(op, values)
    if dtypes.is_half(dtype):  # Arithmetic keeps a scalar's precision, but 0.1 must equal 0.1.
        values = [host_array(x, dtype).item() if type(x) is float else x for x in values]
    return operation(op, values, [dtype, dtype], BOOL)


def _compare_integers(op: str, values: list[Any]) -> Array:
    """Exactly, although neither's dtype holds the other: by sign if that differs, else by bits."""
    formula = ArrayFormula()
    signs, bits = [], []
    for value in values:
        if isinstance(value, Array) and value.dtype.kind == "i":
            zero = formula.operand(0, value.dtype)
            signs.append(
                formula.step("less_equal", BOOL, zero, formula.operand(value, value.dtype))
            )
        else:
            signs.append(formula.operand(isinstance(value, Array) or value >= 0, BOOL))
        wraps = not isinstance(value, Array) and fits(value, INT64)
        bits.append(formula.operand(value % 2**64 if wraps else value, UINT64))
    same_sign = formula.step("equal", BOOL, *signs)
    formula.step(
        "where", BOOL, same_sign, formula.step(op, BOOL, *bits), formula.step(op, BOOL, *signs)
    )
    return formula.run()
