"""Activation functions, with PyTorch's names and arguments. Under `compile` each fuses whole."""

import math

from vkengine.array.array import Array, ArrayLike
from vkengine.array.conversion import as_arrays, asarray
from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.rows import Softmax
from vkengine.core.errors import InputError
from vkengine.core.shapes import as_axis
from vkengine.ops.elementwise import (
    abs,
    clip,
    erf,
    exp,
    expm1,
    less,
    log1p,
    maximum,
    multiply,
    sigmoid,
    tanh,
    where,
)
from vkengine.ops.manipulation import reshape
from vkengine.ops.nn.sliding import check_float

__all__ = [
    "elu", "gelu", "hardsigmoid", "hardswish", "leaky_relu", "log_softmax", "mish", "prelu",
    "relu", "relu6", "sigmoid", "silu", "softmax", "softplus", "tanh",
]  # fmt: skip


def relu(input: ArrayLike) -> Array:
    return maximum(input, 0)


def relu6(input: ArrayLike) -> Array:
    return clip(input, 0, 6)


def leaky_relu(input: ArrayLike, negative_slope: ArrayLike = 0.01) -> Array:
    x = asarray(input)
    return where(less(x, 0), multiply(x, negative_slope), x)


def prelu(input: ArrayLike, weight: ArrayLike) -> Array:
    """`leaky_relu` with a slope for each channel, which is axis 1."""
    x, slopes = as_arrays(input, weight)
    return leaky_relu(x, reshape(slopes, (-1, *[1] * (x.ndim - 2))))


def elu(input: ArrayLike, alpha: float = 1.0) -> Array:
    x = asarray(input)
    return where(less(x, 0), alpha * expm1(x), x)


def gelu(input: ArrayLike, approximate: str = "none") -> Array:
    x = asarray(input)
    if approximate == "none":
        return multiply(x, 0.5 * erf(x * math.sqrt(0.5)) + 0.5)
    if approximate == "tanh":  # (1 + tanh(u)) / 2 is sigmoid(2u), which keeps the small tail.
        return multiply(x, sigmoid(x * (x * x * 0.044715 + 1) * math.sqrt(8 / math.pi)))
    raise InputError(f"gelu: approximate must be 'none' or 'tanh', not {approximate!r}.")


def silu(input: ArrayLike) -> Array:
    x = asarray(input)
    return multiply(x, sigmoid(x))


def hardsigmoid(input: ArrayLike) -> Array:
    return clip(asarray(input) * (1 / 6) + 0.5, 0, 1)


def hardswish(input: ArrayLike) -> Array:
    x = asarray(input)
    return multiply(x, hardsigmoid(x))


def softplus(input: ArrayLike) -> Array:
    """`log(1 + exp(x))`, without overflow."""
    x = asarray(input)
    return asarray(relu(x) + log1p(exp(-abs(x))))


def mish(input: ArrayLike) -> Array:
    x = asarray(input)
    return multiply(x, tanh(softplus(x)))


def softmax(input: ArrayLike, dim: int = -1) -> Array:
    return _softmax(asarray(input), dim, logarithm=False)


def log_softmax(input: ArrayLike, dim: int = -1) -> Array:
    return _softmax(asarray(input), dim, logarithm=True)


def _softmax(x: Array, dim: int, logarithm: bool) -> Array:
    check_float(x, "softmax")
    return apply(Softmax(as_axis(dim, x.ndim), logarithm), x)
