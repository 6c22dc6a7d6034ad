"""Elementwise functions, with NumPy's names, broadcasting and promotion.

This gathers those that are one shader operation, and defines the casts and composed ones.
"""

from numpy.typing import DTypeLike

from vkengine.array.array import Array, ArrayLike
from vkengine.array.complex import ComplexArray, by_parts, parts
from vkengine.array.conversion import asarray
from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.movement import Clone
from vkengine.core import dtypes
from vkengine.core.dtypes import BOOL
from vkengine.core.errors import InputError, InputTypeError
from vkengine.ops import complex_math
from vkengine.ops.arithmetic import (
    abs,
    add,
    ceil,
    copysign,
    divide,
    floor,
    floor_divide,
    fmod,
    maximum,
    minimum,
    multiply,
    negative,
    nextafter,
    reciprocal,
    remainder,
    sign,
    square,
    subtract,
    trunc,
)
from vkengine.ops.bits import (
    bitwise_and,
    bitwise_invert,
    bitwise_left_shift,
    bitwise_or,
    bitwise_right_shift,
    bitwise_xor,
)
from vkengine.ops.comparisons import (
    equal,
    greater,
    greater_equal,
    isfinite,
    isinf,
    isnan,
    less,
    less_equal,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    not_equal,
    signbit,
)
from vkengine.ops.creation import zeros_like
from vkengine.ops.float_functions import (
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    cos,
    cosh,
    erf,
    exp,
    expm1,
    hypot,
    log,
    log1p,
    log2,
    log10,
    logaddexp,
    sigmoid,
    sin,
    sinh,
    sqrt,
    tan,
    tanh,
)
from vkengine.ops.formulas import (
    ArrayFormula,
    common_dtype,
    fits,
    known_number,
    operands,
    operation,
)
from vkengine.ops.promotion import (
    compute,
    counting_dtype,
)
from vkengine.runtime.engine import Device

__all__ = [
    "abs", "acos", "acosh", "add", "angle", "asin", "asinh", "astype", "atan", "atan2", "atanh",
    "bitwise_and", "bitwise_invert", "bitwise_left_shift", "bitwise_or", "bitwise_right_shift",
    "bitwise_xor", "ceil", "clip", "conj", "copysign", "cos", "cosh", "divide", "equal", "erf",
    "exp", "expm1", "floor", "floor_divide", "fmod", "greater", "greater_equal", "hypot", "imag",
    "isfinite", "isinf", "isnan", "less", "less_equal", "log", "log1p", "log2", "log10",
    "logaddexp", "logical_and", "logical_not", "logical_or", "logical_xor", "maximum", "minimum",
    "multiply", "negative", "nextafter", "not_equal", "positive", "pow", "real", "reciprocal",
    "remainder", "round", "sigmoid", "sign", "signbit", "sin", "sinh", "sqrt", "square", "subtract",
    "tan", "tanh", "trunc", "where",
]  # fmt: skip


def astype(
    x: ArrayLike, dtype: DTypeLike, /, *, copy: bool = True, device: Device | None = None
) -> Array:
    """`x` in another dtype. Floats become integers by truncation, and integers wrap.

    The result is new unless `copy` is False and nothing changes. `device` moves it too.

    >>> vke.astype(vke.asarray([1.9, -1.9]), vke.int32).tolist()
    [1, -1]
    """
    target = dtypes.as_dtype(dtype, allows_complex=True)
    if not isinstance(x, Array) or device not in (None, x.device):
        return asarray(x, target, device=device)
    if target == x.dtype:
        return apply(Clone(), x) if copy else x
    if x.dtype.kind == "c" or target.kind == "c":
        return complex_math.cast(x, target)
    return operation("cast", [x], [x.dtype], target)


def where(condition: ArrayLike, x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1` where the condition holds, and `x2` elsewhere.

    All three broadcast. Unlike NumPy's, it has no form with one argument; that is `nonzero`.

    >>> vke.where([True, False], [1, 2], 0).tolist()
    [1, 0]
    """
    values = operands(condition, x1, x2)
    dtype = common_dtype(values[1:])
    if not isinstance(values[0], Array):
        values[0] = bool(values[0])
    return operation("where", values, [BOOL, dtype, dtype], dtype)


def clip(x: ArrayLike, /, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Array:
    """`x` held between two bounds. If they cross, `max` wins.

    Either bound may be None, a number, or an array that broadcasts. NaN stays NaN.

    >>> vke.clip([-5, 3, 9], 0, 6).tolist()
    [0, 3, 6]
    """
    bounds = {op: end for op, end in (("maximum", min), ("minimum", max)) if end is not None}
    values = operands(x, *bounds.values())
    dtype = common_dtype(values)
    formula = ArrayFormula()
    result = unclipped = formula.operand(values[0], dtype)
    for op, end in zip(bounds, values[1:], strict=True):
        # A bound that the whole dtype lies within is allowed, although the dtype cannot hold it.
        if isinstance(end, Array) or fits(end, dtype) or (end < 0) != (op == "maximum"):
            result = formula.step(op, dtype, result, formula.operand(end, dtype))
    return astype(x, dtype) if result == unclipped else formula.run()


def pow(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 ** x2`. Integers to negative powers that come from an array truncate towards zero.

    A negative Python exponent is refused for integers.

    >>> vke.pow([2, 3], 2).tolist()
    [4, 9]
    """
    base, exponent = values = operands(x1, x2)
    dtype = counting_dtype(values)
    if dtype.kind == "c":
        return complex_math.evaluate("pow", values, dtype)
    known = known_number(exponent, base.ndim) if isinstance(base, Array) else None
    if not dtypes.is_float(dtype) and known is not None and known < 0:
        raise InputError(f"pow: an array of {dtype} has no power {known}; convert it to a float.")
    if known not in (-1, -0.5, 0.5, 1, 2, 3, 4):
        return operation("pow", values, [dtype, dtype], dtype)
    if known == 1:
        return astype(base, dtype)
    # These are faster and more exact, and matrix kernels can fuse them.
    formula = ArrayFormula()
    result = first = formula.operand(base, dtype)
    if known in (-0.5, 0.5):
        result = formula.step("sqrt", dtype, first)
    if known < 0:
        formula.step("divide", dtype, formula.operand(1, dtype), result)
    if known >= 2:
        result = formula.step("multiply", dtype, first, first)
    if known >= 3:
        formula.step("multiply", dtype, result, first if known == 3 else result)
    return formula.run()


def round(x: ArrayLike, /, decimals: int = 0) -> Array:
    """The nearest number with so many decimal places. Ties go to the even one.

    Negative `decimals` round to tens, hundreds and so on, and need a float.

    >>> vke.round([0.5, 1.5, 2.6]).tolist()
    [0.0, 2.0, 3.0]
    """
    x = asarray(x)
    if x.dtype.kind == "c":
        return by_parts(round, x, decimals)
    if decimals == 0 or (decimals > 0 and not dtypes.is_float(x.dtype)):
        return compute("round", common_dtype, x)
    if not dtypes.is_float(x.dtype):
        raise InputTypeError(f"round: negative decimals take a float, not {x.dtype}; use astype.")
    if decimals < 0:
        return round(x / 10.0**-decimals) * 10.0**-decimals
    return round(x * 10.0**decimals) / 10.0**decimals


def positive(x: ArrayLike, /) -> Array:
    """`+x`, a copy.

    >>> vke.positive([1, -2]).tolist()
    [1, -2]
    """
    return asarray(x, copy=True)


def real(x: ArrayLike, /) -> Array:
    """A view of the real parts; for a dtype that is not complex, `x` itself.

    >>> vke.real([1 + 2j, -2]).tolist()
    [1.0, -2.0]
    """
    x = asarray(x)
    return parts(x)[0] if x.dtype.kind == "c" else x


def imag(x: ArrayLike, /) -> Array:
    """A view of the imaginary parts; for a dtype that is not complex, new zeros.

    >>> vke.imag([1 + 2j, -2]).tolist()
    [2.0, 0.0]
    """
    x = asarray(x)
    return parts(x)[1] if x.dtype.kind == "c" else zeros_like(x)


def conj(x: ArrayLike, /) -> Array:
    """A copy with the imaginary parts negated.

    >>> vke.conj([1 + 2j]).tolist()
    [(1-2j)]
    """
    x = asarray(x)
    return ComplexArray(+x.real, -x.imag) if x.dtype.kind == "c" else +x


def angle(x: ArrayLike, /) -> Array:
    """The angle of each complex number, in radians from -pi to pi.

    >>> vke.angle([1j, -1]).numpy().round(4)
    array([1.5708, 3.1416], dtype=float32)
    """
    x = asarray(x)
    return atan2(x.imag, x.real)
