"""Activation functions, with PyTorch's names and arguments. Under `compile` each fuses whole."""

import math

from vkengine.array.array import Array, ArrayLike
from vkengine.array.conversion import as_arrays, asarray
from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.rows import Softmax
from vkengine.core import dtypes
from vkengine.core.errors import InputError
from vkengine.core.shapes import as_axis
from vkengine.ops import reductions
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
from vkengine.ops.indexing import arange
from vkengine.ops.manipulation import moveaxis, reshape
from vkengine.ops.nn.sliding import check_float

__all__ = [
    "elu", "gelu", "hardsigmoid", "hardswish", "leaky_relu", "log_softmax", "mish", "prelu",
    "relu", "relu6", "sigmoid", "silu", "softmax", "softplus", "tanh",
]  # fmt: skip


def relu(input: ArrayLike) -> Array:
    """`max(x, 0)`, in any dtype. NaN stays NaN.

    >>> vke.nn.relu([-1.0, 2.0]).tolist()
    [0.0, 2.0]
    """
    return maximum(input, 0)


def relu6(input: ArrayLike) -> Array:
    """`x` clipped to [0, 6].

    >>> vke.nn.relu6([-1.0, 2.0, 9.0]).tolist()
    [0.0, 2.0, 6.0]
    """
    return clip(input, 0, 6)


def leaky_relu(input: ArrayLike, negative_slope: ArrayLike = 0.01) -> Array:
    """`x`, times `negative_slope` where it is negative. The slope may be an array that broadcasts.

    >>> vke.nn.leaky_relu([-2.0, 2.0], 0.25).tolist()
    [-0.5, 2.0]
    """
    x = asarray(input)
    return where(less(x, 0), multiply(x, negative_slope), x)


def prelu(input: ArrayLike, weight: ArrayLike) -> Array:
    """`leaky_relu` with a slope for each channel, which is axis 1.

    >>> vke.nn.prelu([[-2.0, -2.0]], [0.5, 0.25]).tolist()
    [[-1.0, -0.5]]
    """
    x, slopes = as_arrays(input, weight)
    return leaky_relu(x, reshape(slopes, (-1, *[1] * (x.ndim - 2))))


def elu(input: ArrayLike, alpha: float = 1.0) -> Array:
    """`x`, or `alpha * (exp(x) - 1)` where it is negative.

    >>> vke.nn.elu([-1.0, 2.0]).numpy().round(3)
    array([-0.632,  2.   ], dtype=float32)
    """
    x = asarray(input)
    return where(less(x, 0), alpha * expm1(x), x)


def gelu(input: ArrayLike, approximate: str = "none") -> Array:
    """`x` times the normal distribution's CDF, or with `approximate="tanh"` the usual estimate.

    >>> vke.nn.gelu([-1.0, 1.0]).numpy().round(3)
    array([-0.159,  0.841], dtype=float32)
    """
    x = asarray(input)
    if approximate == "none":
        return multiply(x, 0.5 * erf(x * math.sqrt(0.5)) + 0.5)
    if approximate == "tanh":  # (1 + tanh(u)) / 2 is sigmoid(2u), which keeps the small tail.
        return multiply(x, sigmoid(x * (x * x * 0.044715 + 1) * math.sqrt(8 / math.pi)))
    raise InputError(f"gelu: approximate must be 'none' or 'tanh', not {approximate!r}.")


def silu(input: ArrayLike) -> Array:
    """`x * sigmoid(x)`, also known as swish.

    >>> vke.nn.silu([0.0, 1.0]).numpy().round(3)
    array([0.   , 0.731], dtype=float32)
    """
    x = asarray(input)
    return multiply(x, sigmoid(x))


def hardsigmoid(input: ArrayLike) -> Array:
    """`x / 6 + 1 / 2`, clipped to [0, 1].

    >>> vke.nn.hardsigmoid([-4.0, 0.0, 4.0]).tolist()
    [0.0, 0.5, 1.0]
    """
    return clipped_line(asarray(input), 1 / 6, 0.5)


def hardswish(input: ArrayLike) -> Array:
    """`x * hardsigmoid(x)`.

    >>> vke.nn.hardswish([-1.5, 0.0, 4.0]).numpy().round(3)
    array([-0.375,  0.   ,  4.   ], dtype=float32)
    """
    x = asarray(input)
    return multiply(x, hardsigmoid(x))


def softplus(input: ArrayLike) -> Array:
    """`log(1 + exp(x))`, without overflow. PyTorch's `beta` and `threshold` are not taken.

    >>> vke.nn.softplus([0.0, 100.0]).numpy().round(3)
    array([  0.693, 100.   ], dtype=float32)
    """
    x = asarray(input)
    return asarray(relu(x) + log1p(exp(-abs(x))))


def mish(input: ArrayLike) -> Array:
    """`x * tanh(softplus(x))`.

    >>> vke.nn.mish([0.0, 1.0]).numpy().round(3)
    array([0.   , 0.865], dtype=float32)
    """
    x = asarray(input)
    return multiply(x, tanh(softplus(x)))


def softmax(input: ArrayLike, dim: int = -1) -> Array:
    """Exponentials scaled to sum to 1 along `dim`, which unlike PyTorch's defaults to the last.

    The input must be a float, and the result has its dtype. float16 is computed in float32.

    >>> vke.nn.softmax([1.0, 1.0]).tolist()
    [0.5, 0.5]
    """
    return _softmax(asarray(input), dim, logarithm=False)


def log_softmax(input: ArrayLike, dim: int = -1) -> Array:
    """The logarithm of `softmax`, which stays finite where that would round to zero.

    >>> vke.nn.log_softmax([0.0, 0.0, -200.0]).numpy().round(3)
    array([  -0.693,   -0.693, -200.693], dtype=float32)
    """
    return _softmax(asarray(input), dim, logarithm=True)


def _softmax(x: Array, dim: int, logarithm: bool) -> Array:
    if x.dtype == dtypes.FLOAT64:  # which the fused kernel lacks
        logarithms = composed_log_softmax(x, as_axis(dim, x.ndim))
        return logarithms if logarithm else exp(logarithms)
    check_float(x, "softmax")
    return apply(Softmax(as_axis(dim, x.ndim), logarithm), x)


def composed_log_softmax(x: Array, axis: int) -> Array:
    """`log_softmax` in float32 at least, which keeps the tiny logarithm of a near-certain class."""
    shifted = reductions.at_least_float32(x) - reductions.reduced("max", x, axis)
    # Each maximum adds 1 to the sum, in which the small terms would be lost, so they count apart.
    rest = reductions.sum(where(shifted == 0, 0, exp(shifted)), axis, keepdims=True)
    return shifted - log1p(rest + (reductions.count_nonzero(shifted == 0, axis, keepdims=True) - 1))


def hardmax(x: Array, axis: int) -> Array:
    """One at the first maximum along an axis, and zero elsewhere."""
    places = arange(x.shape[axis], dtype=dtypes.INT64, device=x.device)
    winners = moveaxis(reductions.argmax(x, axis, keepdims=True), axis, -1)
    return moveaxis((places == winners).astype(x.dtype), -1, axis)


def clipped_line(x: Array, slope: float = 0.2, offset: float = 0.5) -> Array:
    """The general hard sigmoid: a straight line clipped to [0, 1]."""
    return clip(x * slope + offset, 0, 1)


def swish(x: Array, slope: float) -> Array:
    """`silu` with a steeper or flatter gate."""
    return silu(x) if slope == 1 else x * sigmoid(x * slope)


def celu(x: Array, alpha: float) -> Array:
    """`elu`, stretched so that its slope is continuous at zero."""
    return where(x < 0, expm1(x / alpha) * alpha, x)


def softsign(x: Array) -> Array:
    return x / (abs(x) + 1)


def shrink(x: Array, threshold: float, bias: float) -> Array:
    """Zero within `threshold` of zero, and elsewhere `x` moved towards zero by `bias`."""
    return asarray(where(x < -threshold, x + bias, where(x > threshold, x - bias, 0)), x.dtype)
