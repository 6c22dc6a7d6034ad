"""Roots, exponentials, logarithms and trigonometry. docs/arrays.md gives their accuracy."""

from vkengine.array.array import Array, ArrayLike
from vkengine.ops.promotion import (
    compute,
    floating_dtype,
)


def sqrt(x: ArrayLike, /) -> Array:
    """The square root.

    NaN below zero. Floats keep their dtype. 8-bit integers give float16, and wider ones float32.

    >>> vke.sqrt([4.0, 2.0]).numpy().round(3)
    array([2.   , 1.414], dtype=float32)
    """
    return compute("sqrt", floating_dtype, x)


def hypot(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`sqrt(x1**2 + x2**2)`, without overflow on the way.

    Floats keep their dtype. 8-bit integers give float16, and wider ones float32.

    >>> vke.hypot([3.0, 5.0], [4.0, 12.0]).numpy().round(3)
    array([ 5., 13.], dtype=float32)
    """
    return compute("hypot", floating_dtype, x1, x2)


def exp(x: ArrayLike, /) -> Array:
    """e to the power of `x`.

    Floats keep their dtype. 8-bit integers give float16, and wider ones float32.

    >>> vke.exp([0.0, 1.0]).numpy().round(3)
    array([1.   , 2.718], dtype=float32)
    """
    return compute("exp", floating_dtype, x)


def expm1(x: ArrayLike, /) -> Array:
    """`exp(x) - 1`, accurate near zero.

    Floats keep their dtype. 8-bit integers give float16, and wider ones float32.

    >>> vke.expm1([0.0, 1.0]).numpy().round(3)
    array([0.   , 1.718], dtype=float32)
    """
    return compute("expm1", floating_dtype, x)


def log(x: ArrayLike, /) -> Array:
    """The natural logarithm.

    NaN below zero. Floats keep their dtype. 8-bit integers give float16, and wider ones float32.

    >>> vke.log([0.0, 1.0, 10.0]).numpy().round(3)
    array([ -inf, 0.   , 2.303], dtype=float32)
    """
    return compute("log", floating_dtype, x)


def log1p(x: ArrayLike, /) -> Array:
    """`log(1 + x)`, accurate near zero.

    Floats keep their dtype. 8-bit integers give float16, and wider ones float32.

    >>> vke.log1p([0.0, 1.0]).numpy().round(3)
    array([0.   , 0.693], dtype=float32)
    """
    return compute("log1p", floating_dtype, x)


def log2(x: ArrayLike, /) -> Array:
    """The logarithm to base 2.

    NaN below zero. Floats keep their dtype. 8-bit integers give float16, and wider ones float32.

    >>> vke.log2([1.0, 8.0]).numpy().round(3)
    array([0., 3.], dtype=float32)
    """
    return compute("log2", floating_dtype, x)


def log10(x: ArrayLike, /) -> Array:
    """The logarithm to base 10.

    NaN below zero. Floats keep their dtype. 8-bit integers give float16, and wider ones float32.

    >>> vke.log10([1.0, 1000.0]).numpy().round(3)
    array([0., 3.], dtype=float32)
    """
    return compute("log10", floating_dtype, x)


def logaddexp(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`log(exp(x1) + exp(x2))`, without overflow.

    Floats keep their dtype. 8-bit integers give float16, and wider ones float32.

    >>> vke.logaddexp([0.0, 100.0], [0.0, 100.0]).numpy().round(3)
    array([  0.693, 100.693], dtype=float32)
    """
    return compute("logaddexp", floating_dtype, x1, x2)


def sigmoid(x: ArrayLike, /) -> Array:
    """`1 / (1 + exp(-x))`.

    Floats keep their dtype. 8-bit integers give float16, and wider ones float32.

    >>> vke.sigmoid([0.0, 2.0]).numpy().round(3)
    array([0.5  , 0.881], dtype=float32)
    """
    return compute("sigmoid", floating_dtype, x)


def erf(x: ArrayLike, /) -> Array:
    """The error function.

    Floats keep their dtype. 8-bit integers give float16, and wider ones float32.

    >>> vke.erf([0.0, 1.0]).numpy().round(3)
    array([0.   , 0.843], dtype=float32)
    """
    return compute("erf", floating_dtype, x)


def sin(x: ArrayLike, /) -> Array:
    """The sine of an angle in radians.

    Floats keep their dtype. 8-bit integers give float16, and wider ones float32.

    >>> vke.sin([0.0, vke.pi / 2]).numpy().round(3)
    array([0., 1.], dtype=float32)
    """
    return compute("sin", floating_dtype, x)


def cos(x: ArrayLike, /) -> Array:
    """The cosine of an angle in radians.

    Floats keep their dtype. 8-bit integers give float16, and wider ones float32.

    >>> vke.cos([0.0, vke.pi]).numpy().round(3)
    array([ 1., -1.], dtype=float32)
    """
    return compute("cos", floating_dtype, x)


def tan(x: ArrayLike, /) -> Array:
    """The tangent of an angle in radians.

    Floats keep their dtype. 8-bit integers give float16, and wider ones float32.

    >>> vke.tan([0.0, vke.pi / 4]).numpy().round(3)
    array([0., 1.], dtype=float32)
    """
    return compute("tan", floating_dtype, x)


def asin(x: ArrayLike, /) -> Array:
    """The inverse sine.

    In radians, from -pi/2 to pi/2; NaN outside [-1, 1]. Floats keep their dtype. 8-bit integers
    give float16, and wider ones float32.

    >>> vke.asin([0.0, 1.0]).numpy().round(3)
    array([0.   , 1.571], dtype=float32)
    """
    return compute("asin", floating_dtype, x)


def acos(x: ArrayLike, /) -> Array:
    """The inverse cosine.

    In radians, from 0 to pi; NaN outside [-1, 1]. Floats keep their dtype. 8-bit integers give
    float16, and wider ones float32.

    >>> vke.acos([1.0, -1.0]).numpy().round(3)
    array([0.   , 3.142], dtype=float32)
    """
    return compute("acos", floating_dtype, x)


def atan(x: ArrayLike, /) -> Array:
    """The inverse tangent.

    In radians, from -pi/2 to pi/2. Floats keep their dtype. 8-bit integers give float16, and wider
    ones float32.

    >>> vke.atan([0.0, 1.0]).numpy().round(3)
    array([0.   , 0.785], dtype=float32)
    """
    return compute("atan", floating_dtype, x)


def atan2(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The angle of the point at height `x1` and abscissa `x2`.

    In radians, from -pi to pi. Floats keep their dtype. 8-bit integers give float16, and wider ones
    float32.

    >>> vke.atan2([1.0, 0.0], [1.0, -1.0]).numpy().round(3)
    array([0.785, 3.142], dtype=float32)
    """
    return compute("atan2", floating_dtype, x1, x2)


def sinh(x: ArrayLike, /) -> Array:
    """The hyperbolic sine.

    Floats keep their dtype. 8-bit integers give float16, and wider ones float32.

    >>> vke.sinh([0.0, 1.0]).numpy().round(3)
    array([0.   , 1.175], dtype=float32)
    """
    return compute("sinh", floating_dtype, x)


def cosh(x: ArrayLike, /) -> Array:
    """The hyperbolic cosine.

    Floats keep their dtype. 8-bit integers give float16, and wider ones float32.

    >>> vke.cosh([0.0, 1.0]).numpy().round(3)
    array([1.   , 1.543], dtype=float32)
    """
    return compute("cosh", floating_dtype, x)


def tanh(x: ArrayLike, /) -> Array:
    """The hyperbolic tangent.

    Floats keep their dtype. 8-bit integers give float16, and wider ones float32.

    >>> vke.tanh([0.0, 1.0]).numpy().round(3)
    array([0.   , 0.762], dtype=float32)
    """
    return compute("tanh", floating_dtype, x)


def asinh(x: ArrayLike, /) -> Array:
    """The inverse hyperbolic sine.

    Floats keep their dtype. 8-bit integers give float16, and wider ones float32.

    >>> vke.asinh([0.0, 1.0]).numpy().round(3)
    array([0.   , 0.881], dtype=float32)
    """
    return compute("asinh", floating_dtype, x)


def acosh(x: ArrayLike, /) -> Array:
    """The inverse hyperbolic cosine.

    NaN below 1. Floats keep their dtype. 8-bit integers give float16, and wider ones float32.

    >>> vke.acosh([1.0, 2.0]).numpy().round(3)
    array([0.   , 1.317], dtype=float32)
    """
    return compute("acosh", floating_dtype, x)


def atanh(x: ArrayLike, /) -> Array:
    """The inverse hyperbolic tangent.

    NaN outside [-1, 1]. Floats keep their dtype. 8-bit integers give float16, and wider ones
    float32.

    >>> vke.atanh([0.0, 0.5]).numpy().round(3)
    array([0.   , 0.549], dtype=float32)
    """
    return compute("atanh", floating_dtype, x)
