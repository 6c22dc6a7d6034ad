"""The elementwise functions of complex numbers, written with those of real ones."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from vkengine.array.array import Array
from vkengine.array.complex import ComplexArray, by_parts, parts
from vkengine.array.conversion import asarray
from vkengine.array.operations import ops
from vkengine.core import dtypes
from vkengine.core.errors import InputTypeError

_Pair: TypeAlias = tuple[Array, Array]

# Beyond this, tanh is 1 or -1 even in float64, and the squares in its formula might overflow.
_TANH_SATURATES = 20.0
_MOST_MULTIPLIED = 100  # Whole powers up to this are products, as in NumPy, and so exact if small.


def evaluate(op: str, values: Sequence[Any], dtype: dtypes.DType) -> Array:
    """One of the shader's operations, where an operand or the result has this complex dtype."""
    device = next((x.device for x in values if isinstance(x, Array)), None)
    first, last = values[0], values[-1]
    if op == "multiply" and _is_real(first):
        first, last = last, first
    if op in ("multiply", "divide") and _is_real(last):
        return by_parts(getattr(ops, op), asarray(first, dtype, device=device), last)
    if op == "where":
        return by_parts(ops.where, first, *(asarray(x, dtype, device=device) for x in values[1:]))
    if (
        op == "pow"
        and type(last) in (int, float)
        and last % 1 == 0
        and abs(last) <= _MOST_MULTIPLIED
    ):
        return _whole_power(asarray(first, dtype), int(last))
    if op not in _FUNCTIONS:
        raise InputTypeError(f"{op} does not take complex numbers; use x.real, x.imag or abs(x).")
    result = _FUNCTIONS[op](
        *(part for x in values for part in parts(asarray(x, dtype, device=device)))
    )
    return ComplexArray(*result) if isinstance(result, tuple) else result


def cast(x: Array, dtype: dtypes.DType) -> Array:
    """To or from a complex dtype."""
    if dtype == dtypes.BOOL:
        return x != 0
    if dtype.kind != "c":
        raise InputTypeError(
            f"{x.dtype} cannot become {dtype} without loss; use x.real, x.imag or abs(x)."
        )
    if x.dtype.kind == "c":
        return by_parts(ops.astype, x, dtypes.real_part(dtype))
    real = ops.astype(x, dtypes.real_part(dtype))
    return ComplexArray(real, ops.zeros_like(real))


def _is_real(value: Any) -> bool:
    return not isinstance(value, ComplexArray | complex)


def _whole_power(z: Array, exponent: int) -> Array:
    power = z.copy() if exponent else ops.ones_like(z)
    for bit in f"{abs(exponent):b}"[1:]:
        power = power * power * z if bit == "1" else power * power
    return 1 / power if exponent < 0 else power


def _multiply(a: Array, b: Array, c: Array, d: Array) -> _Pair:
    return a * c - b * d, a * d + b * c


def _divide(a: Array, b: Array, c: Array, d: Array) -> _Pair:
    """Smith's method, which squares nothing large."""
    is_wide = abs(c) >= abs(d)
    larger, smaller = ops.where(is_wide, c, d), ops.where(is_wide, d, c)
    ratio = ops.where(smaller == 0, 0, smaller / larger)
    divisor = larger + smaller * ratio
    real = ops.where(is_wide, a + b * ratio, a * ratio + b)
    return real / divisor, ops.where(is_wide, b - a * ratio, b * ratio - a) / divisor


def _sign(x: Array, y: Array) -> _Pair:
    size = ops.hypot(x, y)
    size = ops.where(size == 0, 1, size)
    return x / size, y / size


def _sqrt(x: Array, y: Array) -> _Pair:
    larger = ops.where(ops.isinf(y), math.inf, ops.sqrt(abs(x) / 2 + ops.hypot(x, y) / 2))
    smaller = ops.where(ops.isinf(y), math.inf, abs(y) / ops.where(larger == 0, 1, 2 * larger))
    return ops.where(x < 0, smaller, larger), ops.copysign(ops.where(x < 0, larger, smaller), y)


def _scaled(size: Array, factor: Array) -> Array:
    """Their product, where a factor of 0 prevails over a size that has overflowed."""
    return ops.where(factor == 0, ops.copysign(1, size) * factor, size * factor)


def _cosine(x: Array, y: Array) -> Array:
    """`cos(y)`, as a factor that leaves an infinite function of `x` infinite."""
    return ops.where(ops.isinf(x) & ~ops.isfinite(y), 1, ops.cos(y))


def _exp_sine(x: Array, y: Array) -> Array:
    return ops.where((x == -math.inf) & ~ops.isfinite(y), 0, _scaled(ops.exp(x), ops.sin(y)))


def _exp(x: Array, y: Array) -> _Pair:
    return ops.exp(x) * _cosine(x, y), _exp_sine(x, y)


def _expm1(x: Array, y: Array) -> _Pair:
    real = ops.expm1(x) * _cosine(x, y)
    real = ops.where(x == math.inf, real, real - 2 * ops.sin(y / 2) ** 2)
    return ops.where(x == -math.inf, -1, real), _exp_sine(x, y)


def _log(x: Array, y: Array) -> _Pair:
    return ops.log(ops.hypot(x, y)), ops.atan2(y, x)


def _log_to(base: int) -> Callable[[Array, Array], tuple[Array, ...]]:
    return lambda x, y: tuple(part / math.log(base) for part in _log(x, y))


def _log1p(x: Array, y: Array) -> _Pair:
    size, angle = _log(1 + x, y)
    return ops.where(abs(x) + abs(y) < 0.5, ops.log1p(x * (2 + x) + y * y) / 2, size), angle


def _pow(a: Array, b: Array, c: Array, d: Array) -> _Pair:
    real, imag = _exp(*_multiply(*_log(a, b), c, d))
    is_one = (c == 0) & (d == 0)
    is_plain = is_one | ((a == 0) & (b == 0) & (c > 0))
    return ops.where(is_plain, is_one, real), ops.where(is_plain, 0, imag)


def _sinh(x: Array, y: Array) -> _Pair:
    return _scaled(_cosine(x, y), ops.sinh(x)), _scaled(ops.cosh(x), ops.sin(y))


def _cosh(x: Array, y: Array) -> _Pair:
    sin = ops.where((x == 0) & ~ops.isfinite(y), 1, ops.sin(y))
    return ops.cosh(x) * _cosine(x, y), _scaled(ops.sinh(x), sin)


def _tanh(x: Array, y: Array) -> _Pair:
    y = ops.where(ops.isinf(x) & ~ops.isfinite(y), 0, y)
    near = ops.clip(x, -_TANH_SATURATES, _TANH_SATURATES)
    sinh, cos = ops.sinh(near), ops.cos(y)
    divisor = sinh * sinh + cos * cos
    imag = ops.sin(y) * cos
    imag = ops.where((y == 0) | ops.isinf(x), 0 * imag, imag / divisor)
    return ops.where(x == 0, x, sinh * ops.cosh(near) / divisor), imag


def _with_limits(x: Array, y: Array, usual: _Pair, limits: tuple[Any, Any]) -> _Pair:
    """The `usual` result, or its `limits` where a part of the argument is infinite."""
    is_far = ops.isinf(x) | ops.isinf(y)
    return ops.where(is_far, limits[0], usual[0]), ops.where(is_far, limits[1], usual[1])


# Kahan's formulas, in which the sign of a zero chooses the side of a branch cut.
def _asin(x: Array, y: Array) -> _Pair:
    (a, b), (c, d) = _sqrt(1 - x, -y), _sqrt(1 + x, y)
    usual = ops.where(x == 0, x, ops.atan2(x, a * c - b * d)), ops.asinh(a * d - b * c)
    return _with_limits(x, y, usual, (ops.atan2(x, abs(y)), ops.copysign(math.inf, y)))


def _acos(x: Array, y: Array) -> _Pair:
    (a, b), (c, d) = _sqrt(1 - x, -y), _sqrt(1 + x, y)
    usual = ops.where(x == 0, math.pi / 2, 2 * ops.atan2(a, c)), ops.asinh(c * b - d * a)
    return _with_limits(x, y, usual, (ops.atan2(abs(y), x), ops.copysign(math.inf, -y)))


def _acosh(x: Array, y: Array) -> _Pair:
    angle, size = _acos(x, y)
    return abs(size), ops.copysign(angle, y)


def _atanh(x: Array, y: Array) -> _Pair:
    (a, b), (c, d) = _log1p(x, y), _log1p(-x, -y)
    usual = ops.where(x == 0, x, (a - c) / 2), (b - d) / 2
    angle = ops.where(ops.isnan(y), y, ops.copysign(math.pi / 2, y))
    return _with_limits(x, y, usual, (ops.copysign(0, x), angle))


def _turned(function: Callable[[Array, Array], _Pair]) -> Callable[[Array, Array], _Pair]:
    """`function(i * z) / i`, which leads from a hyperbolic function to a circular one and back."""

    def turned(x: Array, y: Array) -> _Pair:
        real, imag = function(-y, x)
        return imag, -real

    return turned


_FUNCTIONS: dict[str, Callable[..., Array | tuple[Array, ...]]] = {
    "abs": lambda x, y: ops.hypot(x, y),
    "acos": _acos,
    "acosh": _acosh,
    "add": lambda a, b, c, d: (a + c, b + d),
    "asin": _asin,
    "asinh": _turned(_asin),
    "atan": _turned(_atanh),
    "atanh": _atanh,
    "cos": lambda x, y: _cosh(-y, x),
    "cosh": _cosh,
    "divide": _divide,
    "equal": lambda a, b, c, d: (a == c) & (b == d),
    "exp": _exp,
    "expm1": _expm1,
    "isfinite": lambda x, y: ops.isfinite(x) & ops.isfinite(y),
    "isinf": lambda x, y: ops.isinf(x) | ops.isinf(y),
    "isnan": lambda x, y: ops.isnan(x) | ops.isnan(y),
    "log": _log,
    "log10": _log_to(10),
    "log1p": _log1p,
    "log2": _log_to(2),
    "multiply": _multiply,
    "negative": lambda x, y: (-x, -y),
    "not_equal": lambda a, b, c, d: (a != c) | (b != d),
    "pow": _pow,
    "sign": _sign,
    "sin": _turned(_sinh),
    "sinh": _sinh,
    "sqrt": _sqrt,
    "subtract": lambda a, b, c, d: (a - c, b - d),
    "tan": _turned(_tanh),
    "tanh": _tanh,
}
