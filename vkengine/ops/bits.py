"""Bitwise operators, and reading an array's bits as another type."""

from vkengine.array.array import Array, ArrayLike
from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.bits import Reinterpret
from vkengine.core.dtypes import DType
from vkengine.core.errors import InputTypeError
from vkengine.ops.promotion import (
    bitwise_dtype,
    compute,
    shifting_dtype,
)


def bitwise_and(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 & x2`, of integers or booleans. The operands broadcast.

    >>> vke.bitwise_and([12, 5], 6).tolist()
    [4, 4]
    """
    return compute("bitwise_and", bitwise_dtype, x1, x2)


def bitwise_or(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 | x2`, of integers or booleans. The operands broadcast.

    >>> vke.bitwise_or([12, 5], 6).tolist()
    [14, 7]
    """
    return compute("bitwise_or", bitwise_dtype, x1, x2)


def bitwise_xor(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 ^ x2`, of integers or booleans. The operands broadcast.

    >>> vke.bitwise_xor([12, 5], 6).tolist()
    [10, 3]
    """
    return compute("bitwise_xor", bitwise_dtype, x1, x2)


def bitwise_invert(x: ArrayLike, /) -> Array:
    """`~x`: every bit of an integer flipped, or a boolean negated.

    >>> vke.bitwise_invert(np.uint8([0, 15])).tolist()
    [255, 240]
    """
    return compute("bitwise_invert", bitwise_dtype, x)


def bitwise_left_shift(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 << x2`, of integers. Bits that leave the dtype are lost.

    >>> vke.bitwise_left_shift(np.uint8([1, 129]), 1).tolist()
    [2, 2]
    """
    return compute("bitwise_left_shift", shifting_dtype, x1, x2)


def bitwise_right_shift(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 >> x2`, of integers. Signed ones keep their sign.

    >>> vke.bitwise_right_shift([8, -8], 2).tolist()
    [2, -2]
    """
    return compute("bitwise_right_shift", shifting_dtype, x1, x2)


def reinterpret(x: Array, dtype: DType) -> Array:
    """The bits of `x` as elements of `dtype`, which has the same size."""
    if dtype.itemsize != x.dtype.itemsize:
        raise InputTypeError(f"{x.dtype} and {dtype} differ in width.")
    return apply(Reinterpret(x.dtype, dtype), x)
