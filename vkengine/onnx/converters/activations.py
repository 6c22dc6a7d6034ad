"""Activation functions."""

from typing import Literal

from vkengine import ops
from vkengine.array.array import Array
from vkengine.onnx.converters.registry import ArrayOrNumber, converts
from vkengine.ops.elementwise import erf, sigmoid
from vkengine.ops.nn import activations


@converts("Relu", since=6)
def _(x: Array) -> Array:
    return activations.relu(x)


@converts("LeakyRelu", since=6)
def _(x: Array, *, alpha: float = 0.01) -> Array:
    return activations.leaky_relu(x, alpha)


@converts("PRelu", since=7)
def _(x: Array, slope: ArrayOrNumber) -> Array:
    return activations.leaky_relu(x, slope)


@converts("ThresholdedRelu", since=10)
def _(x: Array, *, alpha: float = 1.0) -> Array:
    return ops.where(x > alpha, x, 0)


@converts("Elu", since=6)
def _(x: Array, *, alpha: float = 1.0) -> Array:
    return activations.elu(x, alpha)


@converts("Selu", since=6)
def _(x: Array, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323) -> Array:
    return activations.elu(x, alpha) * gamma


@converts("Celu", since=12)
def _(x: Array, *, alpha: float = 1.0) -> Array:
    return activations.celu(x, alpha)


@converts("Erf", since=9)
def _(x: Array) -> Array:
    return ops.astype(erf(x), x.dtype, copy=False)


@converts("Gelu", since=20)
def _(x: Array, *, approximate: Literal["none", "tanh"] = "none") -> Array:
    return activations.gelu(x, approximate)


@converts("Sigmoid", since=6)
def _(x: Array) -> Array:
    return sigmoid(x)


@converts("Swish", since=24)
def _(x: Array, *, alpha: float = 1.0) -> Array:
    return activations.swish(x, alpha)


@converts("HardSigmoid", since=6)
def _(x: Array, *, alpha: float = 0.2, beta: float = 0.5) -> Array:
    return activations.clipped_line(x, alpha, beta)


@converts("HardSwish", since=14)
def _(x: Array) -> Array:
    return activations.hardswish(x)


@converts("Softplus")
def _(x: Array) -> Array:
    return activations.softplus(x)


@converts("Softsign")
def _(x: Array) -> Array:
    return activations.softsign(x)


@converts("Mish", since=18)
def _(x: Array) -> Array:
    return activations.mish(x)


@converts("Shrink", since=9)
def _(x: Array, *, bias: float = 0.0, lambd: float = 0.5) -> Array:
    return activations.shrink(x, lambd, bias)
