"""Elementwise functions, with NumPy's names, broadcasting and promotion.

Most are one shader operation of the same name, and a rule for the dtype that it computes in.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

from numpy.typing import DTypeLike

from vkengine.array.array import Array, ArrayLike
from vkengine.array.conversion import asarray
from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.elementwise import Elementwise
from vkengine.compiler.primitives.movement import Clone
from vkengine.core import dtypes
from vkengine.core.dtypes import BOOL, DType
from vkengine.core.errors import InputError, InputTypeError
from vkengine.core.symbolic import hint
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
from vkengine.ops.formulas import (
    ArrayFormula,
    common_dtype,
    fits,
    known_number,
    operands,
    operation,
    single_step,
)
from vkengine.runtime.engine import Device

__all__ = [
    "abs", "acos", "acosh", "add", "asin", "asinh", "astype", "atan", "atan2", "atanh",
    "bitwise_and", "bitwise_invert", "bitwise_left_shift", "bitwise_or", "bitwise_right_shift",
    "bitwise_xor", "ceil", "clip", "conj", "copysign", "cos", "cosh", "divide", "equal", "erf",
    "exp", "expm1", "floor", "floor_divide", "fmod", "greater", "greater_equal", "hypot", "imag",
    "isfinite", "isinf", "isnan", "less", "less_equal", "log", "log1p", "log2", "log10",
    "logaddexp", "logical_and", "logical_not", "logical_or", "logical_xor", "maximum", "minimum",
    "multiply", "negative", "nextafter", "not_equal", "positive", "pow", "real", "reciprocal",
    "remainder", "round", "sigmoid", "sign", "signbit", "sin", "sinh", "sqrt", "square",
    "subtract", "tan", "tanh", "trunc", "where",
]  # fmt: skip

# The dtype that a function computes in, given its operands. None if it does not take them.
_Rule: TypeAlias = Callable[[Sequence[Any]], DType | None]
# Without scalars, the dtypes alone decide what a function does.
_on_arrays: dict[Hashable, Elementwise] = {}


def _numeric(values: Sequence[Any]) -> DType | None:
    dtype = common_dtype(values)
    return None if dtype == BOOL else dtype


def _counting(values: Sequence[Any]) -> DType:
    dtype = common_dtype(values)
    return dtypes.INT8 if dtype == BOOL else dtype


def _bits(values: Sequence[Any]) -> DType | None:
    dtype = common_dtype(values)
    return None if dtype.kind == "f" else dtype


def _shifting(values: Sequence[Any]) -> DType | None:
    return None if _bits(values) is None else _counting(values)


def _floating(values: Sequence[Any]) -> DType:
    if all(isinstance(value, Array) for value in values):
        return dtypes.promote([dtypes.floating(value.dtype) for value in values])
    return dtypes.floating(common_dtype(values))


def _quotient(values: Sequence[Any]) -> DType:
    dtype = common_dtype(values)
    return dtype if dtype.kind == "f" else dtypes.FLOAT32


def _compute(name: str, rule: _Rule, *objects: ArrayLike) -> Array:
    """A function of one or two operands."""
    first, last, key = objects[0], objects[-1], None
    if type(first) is Array and type(last) is Array:
        key = name, first.content.dtype, last.content.dtype, first is last
        if known := _on_arrays.get(key):
            return apply(known, first) if first is last else apply(known, first, last)
    values = operands(*objects)
    dtype = rule(values)
    if dtype is None:
        given = [x.dtype.name if isinstance(x, Array) else type(hint(x)).__name__ for x in values]
        raise InputTypeError(f"{name} does not take {' and '.join(given)}; use astype.")
    primitive, arrays = single_step(name, values, [dtype] * len(values), dtype)
    if key is not None:
        _on_arrays[key] = primitive
    return apply(primitive, *arrays)


def _unary(name: str, rule: _Rule, summary: str) -> Callable[[ArrayLike], Array]:
    def function(x: ArrayLike, /) -> Array:
        return _compute(name, rule, x)

    function.__name__, function.__qualname__, function.__doc__ = name, name, summary
    return function


def _binary(name: str, rule: _Rule, summary: str) -> Callable[[ArrayLike, ArrayLike], Array]:
    def function(x1: ArrayLike, x2: ArrayLike, /) -> Array:
        return _compute(name, rule, x1, x2)

    function.__name__, function.__qualname__, function.__doc__ = name, name, summary
    return function


add = _binary("add", common_dtype, "`x1 + x2`.")
subtract = _binary("subtract", _numeric, "`x1 - x2`.")
multiply = _binary("multiply", common_dtype, "`x1 * x2`.")
divide = _binary("divide", _quotient, "`x1 / x2`, a float.")
floor_divide = _binary("floor_divide", _counting, "`x1 // x2`. An integer over zero gives zero.")
truncate_divide = _binary("truncate_divide", _shifting, "C's integer division, towards zero.")
remainder = _binary("remainder", _counting, "`x1 % x2`, with the sign of `x2`.")
fmod = _binary("fmod", _counting, "C's remainder, with the sign of `x1`.")
maximum = _binary("maximum", common_dtype, "The larger of the two, or NaN if either is.")
minimum = _binary("minimum", common_dtype, "The smaller of the two, or NaN if either is.")
negative = _unary("negative", _numeric, "`-x`.")
abs = _unary("abs", common_dtype, "The absolute value.")
sign = _unary("sign", _numeric, "-1, 0, 1 or NaN.")
copysign = _binary("copysign", _floating, "The magnitude of `x1` with the sign of `x2`.")
nextafter = _binary("nextafter", _floating, "The neighbour of `x1` in the direction of `x2`.")

floor = _unary("floor", common_dtype, "The nearest whole number at or below `x`.")
ceil = _unary("ceil", common_dtype, "The nearest whole number at or above `x`.")
trunc = _unary("trunc", common_dtype, "`x` without its fraction.")

bitwise_and = _binary("bitwise_and", _bits, "`x1 & x2`.")
bitwise_or = _binary("bitwise_or", _bits, "`x1 | x2`.")
bitwise_xor = _binary("bitwise_xor", _bits, "`x1 ^ x2`.")
bitwise_invert = _unary("bitwise_invert", _bits, "`~x`.")
bitwise_left_shift = _binary("bitwise_left_shift", _shifting, "`x1 << x2`.")
bitwise_right_shift = _binary("bitwise_right_shift", _shifting, "`x1 >> x2`, keeping the sign.")

sqrt = _unary("sqrt", _floating, "The square root.")
hypot = _binary("hypot", _floating, "`sqrt(x1**2 + x2**2)`, without overflow on the way.")
exp = _unary("exp", _floating, "e to the power of `x`.")
expm1 = _unary("expm1", _floating, "`exp(x) - 1`, accurate near zero.")
log = _unary("log", _floating, "The natural logarithm.")
log1p = _unary("log1p", _floating, "`log(1 + x)`, accurate near zero.")
log2 = _unary("log2", _floating, "The logarithm to base 2.")
log10 = _unary("log10", _floating, "The logarithm to base 10.")
logaddexp = _binary("logaddexp", _floating, "`log(exp(x1) + exp(x2))`, without overflow.")
sigmoid = _unary("sigmoid", _floating, "`1 / (1 + exp(-x))`.")
erf = _unary("erf", _floating, "The error function.")

sin = _unary("sin", _floating, "The sine of an angle in radians.")
cos = _unary("cos", _floating, "The cosine of an angle in radians.")
tan = _unary("tan", _floating, "The tangent of an angle in radians.")
asin = _unary("asin", _floating, "The inverse sine.")
acos = _unary("acos", _floating, "The inverse cosine.")
atan = _unary("atan", _floating, "The inverse tangent.")
atan2 = _binary("atan2", _floating, "The angle of the point at height `x1` and abscissa `x2`.")
sinh = _unary("sinh", _floating, "The hyperbolic sine.")
cosh = _unary("cosh", _floating, "The hyperbolic cosine.")
tanh = _unary("tanh", _floating, "The hyperbolic tangent.")
asinh = _unary("asinh", _floating, "The inverse hyperbolic sine.")
acosh = _unary("acosh", _floating, "The inverse hyperbolic cosine.")
atanh = _unary("atanh", _floating, "The inverse hyperbolic tangent.")


def astype(
    x: ArrayLike, dtype: DTypeLike, /, *, copy: bool = True, device: Device | None = None
) -> Array:
    """`x` in another dtype. Floats become integers by truncation, and integers wrap."""
    target = dtypes.as_dtype(dtype)
    if not isinstance(x, Array) or device not in (None, x.device):
        return asarray(x, target, device=device)
    if target == x.dtype:
        return apply(Clone(), x) if copy else x
    return operation("cast", [x], [x.dtype], target)


def where(condition: ArrayLike, x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1` where the condition holds, and `x2` elsewhere."""
    values = operands(condition, x1, x2)
    dtype = common_dtype(values[1:])
    if not isinstance(values[0], Array):
        values[0] = bool(values[0])
    return operation("where", values, [BOOL, dtype, dtype], dtype)


def clip(x: ArrayLike, /, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Array:
    """`x` held between two bounds. If they cross, `max` wins."""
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
    """`x1 ** x2`. Integers to negative powers that come from an array truncate towards zero."""
    base, exponent = values = operands(x1, x2)
    dtype = _counting(values)
    known = known_number(exponent, base.ndim) if isinstance(base, Array) else None
    if dtype.kind != "f" and known is not None and known < 0:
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
    """The nearest number with so many decimal places. Ties go to the even one."""
    x = asarray(x)
    if decimals == 0 or (decimals > 0 and x.dtype.kind != "f"):
        return _compute("round", common_dtype, x)
    if x.dtype.kind != "f":
        raise InputTypeError(f"round: negative decimals take a float, not {x.dtype}; use astype.")
    if decimals < 0:
        return round(x / 10.0**-decimals) * 10.0**-decimals
    return round(x * 10.0**decimals) / 10.0**decimals


def square(x: ArrayLike, /) -> Array:
    """`x * x`."""
    x = asarray(x)
    return _compute("multiply", _counting, x, x)


def reciprocal(x: ArrayLike, /) -> Array:
    """`1 / x`, a float."""
    return divide(1, x)


def positive(x: ArrayLike, /) -> Array:
    """`+x`, a copy."""
    return asarray(x, copy=True)


def real(x: ArrayLike, /) -> Array:
    """`x` itself, since no dtype is complex."""
    return asarray(x)


def imag(x: ArrayLike, /) -> Array:
    """Zeros, since no dtype is complex."""
    return zeros_like(x)


def conj(x: ArrayLike, /) -> Array:
    """A copy, since no dtype is complex."""
    return positive(x)
