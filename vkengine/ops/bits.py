"""Reading an array's bits as another type."""

from vkengine.array.array import Array
from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.bits import Reinterpret
from vkengine.core.dtypes import DType
from vkengine.core.errors import InputTypeError


def reinterpret(x: Array, dtype: DType) -> Array:
    """The bits of `x` as elements of `dtype`, which has the same size."""
    if dtype.itemsize != x.dtype.itemsize:
        raise InputTypeError(f"{x.dtype} and {dtype} differ in width.")
    return apply(Reinterpret(x.dtype, dtype), x)
