"""The elementwise arithmetic that is one operation of the shader."""

from vkengine.array.array import Array, ArrayLike
from vkengine.array.conversion import asarray
from vkengine.ops.formulas import (
    common_dtype,
)
from vkengine.ops.promotion import (
    compute,
    counting_dtype,
    floating_dtype,
    numeric_dtype,
    quotient_dtype,
    shifting_dtype,
)


def add(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 + x2`, broadcast. Integers wrap.

    Dtypes combine as in NumPy 2, except that the result is float64 only if an operand is a float64
    array. That holds for every function of several operands.

    >>> vke.add([[10], [20]], [1, 2]).tolist()
    [[11, 12], [21, 22]]
    """
    return compute("add", common_dtype, x1, x2)


def subtract(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 - x2`, broadcast. Integers wrap, and two booleans are refused.

    >>> vke.subtract(np.uint8([5, 0]), 1).tolist()
    [4, 255]
    """
    return compute("subtract", numeric_dtype, x1, x2)


def multiply(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 * x2`, broadcast. Integers wrap.

    >>> vke.multiply([1, 2], 0.5).tolist()
    [0.5, 1.0]
    """
    return compute("multiply", common_dtype, x1, x2)


def divide(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 / x2`, broadcast. Integers give float32, where NumPy gives float64.

    >>> vke.divide([1, 3], [2, 0]).tolist()
    [0.5, inf]
    """
    return compute("divide", quotient_dtype, x1, x2)


def floor_divide(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 // x2`, rounded down. An integer over zero gives zero, without a warning.

    >>> vke.floor_divide([7, -7, 7], [2, 2, 0]).tolist()
    [3, -4, 0]
    """
    return compute("floor_divide", counting_dtype, x1, x2)


def truncate_divide(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """C's integer division, towards zero."""
    return compute("truncate_divide", shifting_dtype, x1, x2)


def remainder(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 % x2`, with the sign of `x2`, as in Python.

    >>> vke.remainder([7, -7], 3).tolist()
    [1, 2]
    """
    return compute("remainder", counting_dtype, x1, x2)


def fmod(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """C's remainder, with the sign of `x1`.

    >>> vke.fmod([7, -7], 3).tolist()
    [1, -1]
    """
    return compute("fmod", counting_dtype, x1, x2)


def maximum(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The larger of the two, or NaN if either is.

    >>> vke.maximum([1.0, 5.0, vke.nan], 3).tolist()
    [3.0, 5.0, nan]
    """
    return compute("maximum", common_dtype, x1, x2)


def minimum(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The smaller of the two, or NaN if either is.

    >>> vke.minimum([1.0, 5.0, vke.nan], 3).tolist()
    [1.0, 3.0, nan]
    """
    return compute("minimum", common_dtype, x1, x2)


def negative(x: ArrayLike, /) -> Array:
    """`-x`. Unsigned integers wrap, and booleans are refused.

    >>> vke.negative([1, -2]).tolist()
    [-1, 2]
    """
    return compute("negative", numeric_dtype, x)


def abs(x: ArrayLike, /) -> Array:
    """The absolute value, in the dtype of `x`. So the lowest signed integer stays as it is.

    >>> vke.abs([-1.5, 2.0]).tolist()
    [1.5, 2.0]
    """
    return compute("abs", common_dtype, x)


def sign(x: ArrayLike, /) -> Array:
    """-1, 0, 1 or NaN, in the dtype of `x`.

    >>> vke.sign([-3.0, 0.0, 2.0]).tolist()
    [-1.0, 0.0, 1.0]
    """
    return compute("sign", numeric_dtype, x)


def copysign(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The magnitude of `x1` with the sign of `x2`, as a float.

    >>> vke.copysign([1.0, -2.0], [-0.0, 3.0]).tolist()
    [-1.0, 2.0]
    """
    return compute("copysign", floating_dtype, x1, x2)


def nextafter(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The float next to `x1` in the direction of `x2`.

    >>> vke.nextafter([1.0], 2.0).item() == 1 + 2**-23
    True
    """
    return compute("nextafter", floating_dtype, x1, x2)


def floor(x: ArrayLike, /) -> Array:
    """The nearest whole number at or below `x`, in its dtype.

    >>> vke.floor([-1.5, 1.5]).tolist()
    [-2.0, 1.0]
    """
    return compute("floor", common_dtype, x)


def ceil(x: ArrayLike, /) -> Array:
    """The nearest whole number at or above `x`, in its dtype.

    >>> vke.ceil([-1.5, 1.5]).tolist()
    [-1.0, 2.0]
    """
    return compute("ceil", common_dtype, x)


def trunc(x: ArrayLike, /) -> Array:
    """`x` without its fraction, in its dtype.

    >>> vke.trunc([-1.5, 1.5]).tolist()
    [-1.0, 1.0]
    """
    return compute("trunc", common_dtype, x)


def square(x: ArrayLike, /) -> Array:
    """`x * x`, in the dtype of `x`.

    >>> vke.square([-3, 4]).tolist()
    [9, 16]
    """
    x = asarray(x)
    return compute("multiply", counting_dtype, x, x)


def reciprocal(x: ArrayLike, /) -> Array:
    """`1 / x`. Integers give float32, where NumPy gives integers.

    >>> vke.reciprocal([2, 4]).tolist()
    [0.5, 0.25]
    """
    return divide(1, x)
