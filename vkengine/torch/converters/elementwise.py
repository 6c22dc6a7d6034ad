"""Arithmetic, comparisons and activations, with PyTorch's promotion of dtypes."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import torch

from vkengine import ops
from vkengine.array.array import Array
from vkengine.core import dtypes, symbolic
from vkengine.core.dtypes import DType
from vkengine.ops import arithmetic, nn, special
from vkengine.ops.formulas import fits, known_number
from vkengine.ops.reductions import at_least_float32
from vkengine.torch.converters.creation import filler
from vkengine.torch.converters.registry import converts
from vkengine.torch.tensors import our_dtype


def promoted(dtype: DType, *operands: Any) -> list[Any]:
    """Arrays in `dtype`, and numbers that it can hold. Constants become numbers, for the passes."""
    arrays = [x for x in operands if isinstance(x, Array)]
    anchor = max(arrays, key=lambda x: x.ndim, default=operands[0])
    values = []
    for x in operands:
        if x is not anchor and isinstance(x, Array) and (known := known_number(x, 0)) is not None:
            x = known
        if x is anchor or isinstance(x, Array):
            x = ops.asarray(x, dtype)
        elif x is not None and dtype == dtypes.BOOL:
            x = symbolic.apply(bool, x)
        elif isinstance(x, int) and not fits(x, dtype):
            x = np.array(x).astype(dtype).item()  # PyTorch wraps it.
        values.append(x)
    return values


def _in_result_dtype(function: Callable[..., Array]) -> Callable[..., Array]:
    def convert(*operands: Any, out: DType) -> Array:
        return function(*promoted(out, *operands))

    return convert


def _in_common_dtype(function: Callable[..., Array]) -> Callable[..., Array]:
    def convert(a: Any, b: Any) -> Array:
        return function(*promoted(our_dtype(torch.result_type(_like(a), _like(b))), a, b))

    return convert


def _like(x: Any) -> Any:
    if not isinstance(x, Array):
        return symbolic.hint(x)
    return torch.empty([1] * x.ndim, dtype=getattr(torch, x.dtype.name), device="meta")


def _widening(function: Callable[[Any, Any], Array]) -> Callable[[Any, Any], Array]:
    """PyTorch keeps a number in float32 when it scales 16-bit floats, which may not hold it."""

    @wraps(function)
    def scale(x: Any, factor: Any) -> Array:
        if isinstance(x, Array) and dtypes.is_half(x.dtype) and isinstance(factor, int | float):
            limits = dtypes.float_limits(x.dtype)
            if factor and not float(limits.tiny) <= abs(factor) <= float(limits.max):
                x = at_least_float32(x)
        return function(x, factor)

    return scale


_SAME_NAME = """
    acos acosh asin asinh atan atan2 atanh ceil cos cosh erf exp expm1 floor hypot log log10 log1p
    log2 logaddexp maximum minimum nextafter reciprocal round sigmoid sin sinh sqrt tan tanh trunc
"""
_IN_RESULT_DTYPE: dict[str, Callable[..., Array]] = {
    **{name: getattr(ops, name) for name in _SAME_NAME.split()},
    "bitwise_and.Scalar bitwise_and.Tensor bitwise_and.Scalar_Tensor": ops.bitwise_and,
    "bitwise_or.Scalar bitwise_or.Tensor bitwise_or.Scalar_Tensor": ops.bitwise_or,
    "bitwise_xor.Scalar bitwise_xor.Tensor bitwise_xor.Scalar_Tensor": ops.bitwise_xor,
    "bitwise_not": ops.bitwise_invert,
    "bitwise_left_shift.Tensor bitwise_left_shift.Tensor_Scalar": ops.bitwise_left_shift,
    "__lshift__.Scalar __lshift__.Tensor": ops.bitwise_left_shift,
    "bitwise_right_shift.Tensor bitwise_right_shift.Tensor_Scalar": ops.bitwise_right_shift,
    "__rshift__.Scalar __rshift__.Tensor": ops.bitwise_right_shift,
    "clamp clamp.Tensor": ops.clip,
    "copysign.Scalar copysign.Tensor": ops.copysign,
    "div.Scalar div.Tensor": _widening(ops.divide),
    "erfc": special.erfc,
    "erfinv": special.erfinv,
    "exp2": lambda x: ops.pow(2.0, x),
    "fmax": lambda a, b: ops.where(ops.isnan(a) | (b > a), b, a),
    "fmin": lambda a, b: ops.where(ops.isnan(a) | (b < a), b, a),
    "fmod.Scalar fmod.Tensor": ops.fmod,
    "hardsigmoid": nn.hardsigmoid,
    "hardswish": nn.hardswish,
    "hardtanh": ops.clip,
    "leaky_relu": nn.leaky_relu,
    "_prelu_kernel": nn.leaky_relu,
    "mish": nn.mish,
    "mul.Scalar mul.Tensor": _widening(ops.multiply),
    "neg _neg_view": ops.negative,
    "relu": nn.relu,
    "remainder.Scalar remainder.Tensor remainder.Scalar_Tensor": ops.remainder,
    "rsqrt": lambda x: 1 / ops.sqrt(x),
    "silu": nn.silu,
}
for _names, _function in _IN_RESULT_DTYPE.items():
    converts(*_names.split())(_in_result_dtype(_function))

_COMPARISONS = {
    "eq": ops.equal,
    "ne": ops.not_equal,
    "lt": ops.less,
    "le": ops.less_equal,
    "gt": ops.greater,
    "ge": ops.greater_equal,
}
for _name, _comparison in _COMPARISONS.items():
    converts(f"{_name}.Scalar", f"{_name}.Tensor")(_in_common_dtype(_comparison))

for _name in [
    "abs",
    "isinf",
    "isnan",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "signbit",
]:
    converts(_name)(getattr(ops, _name))
converts("_conj", "_conj_physical")(ops.conj)


def _scaled(x: Any, alpha: Any) -> Any:
    return x if not isinstance(alpha, symbolic.Symbolic) and alpha == 1 else x * alpha


@converts("add.Tensor", "add.Scalar")
def _(a: Any, b: Any, scalar_alpha: Any = 1, *, alpha: Any = 1, out: DType) -> Array:
    a, b, alpha = promoted(out, a, b, alpha * scalar_alpha)
    return ops.add(a, _scaled(b, alpha))


@converts("sub.Tensor", "sub.Scalar")
def _(a: Any, b: Any, scalar_alpha: Any = 1, *, alpha: Any = 1, out: DType) -> Array:
    a, b, alpha = promoted(out, a, b, alpha * scalar_alpha)
    return ops.subtract(a, _scaled(b, alpha))


@converts("div.Tensor_mode", "div.Scalar_mode")
def _(a: Any, b: Any, *, rounding_mode: str | None, out: DType) -> Array:
    a, b = promoted(out, a, b)
    if rounding_mode == "trunc":
        return ops.trunc(a / b) if dtypes.is_float(out) else arithmetic.truncate_divide(a, b)
    return ops.floor_divide(a, b) if rounding_mode else ops.divide(a, b)


@converts("pow.Scalar", "pow.Tensor_Scalar", "pow.Tensor_Tensor")
def _(base: Any, exponent: Any, *, out: DType) -> Array:
    return ops.pow(*promoted(out, base, exponent))


@converts("where.self")
def _(condition: Array, a: Array, b: Array, *, out: DType) -> Array:
    return ops.where(condition, *promoted(out, a, b))


@converts("masked_fill.Scalar", "masked_fill.Tensor")
def _(x: Array, mask: Array, value: Any, *, out: DType) -> Array:
    x, value = promoted(out, x, value if isinstance(value, Array) else filler(value, out))
    return ops.where(mask, value, x)


@converts("sign")
def _(x: Array) -> Array:
    return x if x.dtype == dtypes.BOOL else ops.where(ops.isnan(x), 0, ops.sign(x))


@converts("round.decimals")
def _(x: Array, *, decimals: int) -> Array:
    return ops.round(x, decimals)


@converts("gelu")
def _(x: Array, *, approximate: str) -> Array:
    return nn.gelu(x, approximate)


@converts("elu")
def _(x: Array, alpha: float, scale: float, input_scale: float) -> Any:
    return _scaled(ops.where(x < 0, ops.expm1(_scaled(x, input_scale)) * alpha, x), scale)


@converts("softplus")
def _(x: Array, beta: float, threshold: float) -> Array:
    scaled = _scaled(x, beta)
    return ops.where(scaled > threshold, x, _scaled(nn.softplus(scaled), 1 / beta))


@converts("angle")
def _(x: Array, *, out: DType) -> Array:
    if x.dtype.kind == "c":
        return ops.angle(x)
    x = ops.asarray(x, out)
    return ops.where(x < 0, math.pi, ops.where(ops.isnan(x), x, 0))
