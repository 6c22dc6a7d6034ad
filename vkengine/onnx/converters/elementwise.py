"""Arithmetic, comparisons and logic. Unlike NumPy's, these never change their operands' type."""

from collections.abc import Callable
from functools import reduce
from typing import Any, Literal

import numpy as np

from vkengine import ops
from vkengine.array.array import Array
from vkengine.core import dtypes
from vkengine.core.dtypes import array_dtype
from vkengine.core.errors import InputTypeError
from vkengine.onnx.converters.registry import converts, evaluates
from vkengine.onnx.tracing.arithmetic import compute
from vkengine.onnx.tracing.values import HostTensor, OnnxTensor, to_array, to_operands
from vkengine.ops.arithmetic import truncate_divide
from vkengine.ops.formulas import operation

# Each operator with its first opset, and the name that both NumPy and `ops` have for it.
_UNARY = {
    "Abs": (6, "abs"),
    "Acos": (7, "acos"),
    "Acosh": (9, "acosh"),
    "Asin": (7, "asin"),
    "Asinh": (9, "asinh"),
    "Atan": (7, "atan"),
    "Atanh": (9, "atanh"),
    "BitwiseNot": (18, "bitwise_invert"),
    "Ceil": (6, "ceil"),
    "Cos": (7, "cos"),
    "Cosh": (9, "cosh"),
    "Exp": (6, "exp"),
    "Expm1": (29, "expm1"),
    "Floor": (6, "floor"),
    "IsNaN": (9, "isnan"),
    "Log": (6, "log"),
    "Log1p": (29, "log1p"),
    "Neg": (6, "negative"),
    "Not": (1, "logical_not"),
    "Reciprocal": (6, "reciprocal"),
    "Round": (11, "round"),
    "Sign": (9, "sign"),
    "Sin": (7, "sin"),
    "Sinh": (9, "sinh"),
    "Sqrt": (6, "sqrt"),
    "Tan": (7, "tan"),
    "Tanh": (6, "tanh"),
}
_BINARY = {
    "Add": (7, "add"),
    "And": (7, "logical_and"),
    "BitwiseAnd": (18, "bitwise_and"),
    "BitwiseOr": (18, "bitwise_or"),
    "BitwiseXor": (18, "bitwise_xor"),
    "Equal": (7, "equal"),
    "Greater": (7, "greater"),
    "GreaterOrEqual": (12, "greater_equal"),
    "Less": (7, "less"),
    "LessOrEqual": (12, "less_equal"),
    "Mul": (7, "multiply"),
    "Or": (7, "logical_or"),
    "Sub": (7, "subtract"),
    "Xor": (7, "logical_xor"),
}
_VARIADIC = {"Max": (6, "maximum"), "Min": (6, "minimum"), "Sum": (6, "add")}
_PREDICATES = {"equal", "greater", "greater_equal", "isnan", "less", "less_equal"}


def _on_device(function: Callable[..., Array], *tensors: OnnxTensor) -> Array:
    _require_one_dtype(*tensors)
    operands = to_operands(tensors)
    if not any(isinstance(operand, Array) for operand in operands):
        operands[0] = to_array(tensors[0])  # Numbers alone would not say what type to compute in.
    return function(*operands)


def _on_host(name: str, *tensors: HostTensor) -> HostTensor:
    _require_one_dtype(*tensors)
    dtype = dtypes.BOOL if name in _PREDICATES else tensors[0].dtype
    return compute(getattr(np, name), *tensors, dtype=dtype)


def _require_one_dtype(*tensors: OnnxTensor) -> None:
    if len({array_dtype(x.dtype) for x in tensors}) > 1:
        listed = " and ".join(str(x.dtype) for x in tensors)
        raise InputTypeError(f"its operands must have one type, not {listed}.")


def _register_unary(operator: str, since: int, name: str) -> None:
    @converts(operator, since)
    def _(x: Array) -> Array:
        return _on_device(getattr(ops, name), x)

    @evaluates(operator, since)
    def _(x: HostTensor) -> HostTensor:
        return _on_host(name, x)


def _register_binary(operator: str, since: int, name: str) -> None:
    @converts(operator, since)
    def _(a: OnnxTensor, b: OnnxTensor) -> Array:
        return _on_device(getattr(ops, name), a, b)

    @evaluates(operator, since)
    def _(a: HostTensor, b: HostTensor) -> HostTensor:
        return _on_host(name, a, b)


def _register_variadic(operator: str, since: int, name: str) -> None:
    @converts(operator, since)
    def _(first: OnnxTensor, *rest: OnnxTensor) -> OnnxTensor:
        return reduce(lambda a, b: _on_device(getattr(ops, name), a, b), rest, first)

    @evaluates(operator, since)
    def _(first: HostTensor, *rest: HostTensor) -> HostTensor:
        return reduce(lambda a, b: _on_host(name, a, b), rest, first)


for _register, _table in [
    (_register_unary, _UNARY),
    (_register_binary, _BINARY),
    (_register_variadic, _VARIADIC),
]:
    for _operator, (_since, _name) in _table.items():
        _register(_operator, _since, _name)


@converts("Mean", since=6)
def _(first: Array, *rest: Array) -> Array:
    return ops.divide(reduce(ops.add, rest, first), 1 + len(rest))


@converts("Div", since=7)
def _(a: OnnxTensor, b: OnnxTensor) -> Array:
    is_float = dtypes.is_float(array_dtype(a.dtype))
    return _on_device(ops.divide if is_float else truncate_divide, a, b)


@evaluates("Div", since=7)
def _(a: HostTensor, b: HostTensor) -> HostTensor:
    return compute(
        np.divide if dtypes.is_float(a.dtype) else _truncating_divide, a, b, dtype=a.dtype
    )


def _truncating_divide(a: Any, b: Any) -> Any:
    return (a - np.fmod(a, b)) // b


@converts("Mod", since=10)
def _(a: OnnxTensor, b: OnnxTensor, *, fmod: bool = False) -> Array:
    return _on_device(ops.fmod if fmod else ops.remainder, a, b)


@evaluates("Mod", since=10)
def _(a: HostTensor, b: HostTensor, *, fmod: bool = False) -> HostTensor:
    return _on_host("fmod" if fmod else "remainder", a, b)


@converts("Pow", since=7)
def _(base: OnnxTensor, exponent: OnnxTensor) -> Array:
    if base.dtype == exponent.dtype:
        return _on_device(ops.pow, base, exponent)
    x = to_array(base)
    return ops.astype(ops.pow(*to_operands([x, exponent])), x.dtype, copy=False)


@evaluates("Pow", since=7)
def _(base: HostTensor, exponent: HostTensor) -> HostTensor:
    return compute(np.pow, base, exponent, dtype=base.dtype)


@converts("BitShift", since=11)
def _(x: OnnxTensor, places: OnnxTensor, *, direction: Literal["LEFT", "RIGHT"]) -> Array:
    left = direction == "LEFT"
    return _on_device(ops.bitwise_left_shift if left else ops.bitwise_right_shift, x, places)


@converts("IsInf", since=10)
def _(x: Array, *, detect_negative: bool = True, detect_positive: bool = True) -> Array:
    if detect_negative and detect_positive:
        return ops.isinf(x)
    if detect_negative or detect_positive:
        return ops.equal(x, np.inf if detect_positive else -np.inf)
    return ops.zeros_like(x, dtype=dtypes.BOOL)


@converts("Where", since=9)
def _(condition: Array, a: OnnxTensor, b: OnnxTensor) -> Array:
    _require_one_dtype(a, b)
    dtype = array_dtype(a.dtype)
    return operation("where", to_operands([condition, a, b]), [dtypes.BOOL, dtype, dtype], dtype)


@evaluates("Where", since=9)
def _(condition: HostTensor, a: HostTensor, b: HostTensor) -> HostTensor:
    return compute(np.where, condition, a, b, dtype=a.dtype)


@converts("Clip", since=11)
def _(x: Array, low: OnnxTensor | None = None, high: OnnxTensor | None = None) -> Array:
    given = {end: bound for end, bound in (("min", low), ("max", high)) if bound is not None}
    _require_one_dtype(x, *given.values())
    bounds = to_operands(list(given.values()), x.ndim)
    return ops.clip(x, **dict(zip(given, bounds, strict=True)))


@evaluates("Clip", since=11)
def _(x: HostTensor, low: HostTensor | None = None, high: HostTensor | None = None) -> HostTensor:
    if low is not None:
        x = _on_host("maximum", x, low)
    return x if high is None else _on_host("minimum", x, high)


@converts("Clip", since=6)
def _(x: Array, *, min: float | None = None, max: float | None = None) -> Array:
    return ops.clip(x, min, max)
