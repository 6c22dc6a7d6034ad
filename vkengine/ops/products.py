"""The matrix product."""

from math import prod

from vkengine.array.array import Array, ArrayLike
from vkengine.array.complex import ComplexArray, by_parts, parts
from vkengine.array.conversion import as_arrays, asarray
from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.matmul import MatMul
from vkengine.core import dtypes
from vkengine.core.errors import InputError
from vkengine.core.symbolic import hints
from vkengine.ops import reductions
from vkengine.ops.elementwise import add, multiply
from vkengine.ops.manipulation import expand_dims, split, squeeze

__all__ = ["matmul"]

_MOST_TERMS_AT_ONCE = 1 << 24


def matmul(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The matrix product, with NumPy's rules for vectors and batches. Sums are at least float32.

    float16, float32 and complex64 use the fast kernels. Other dtypes are exact, but much slower.

    >>> vke.matmul([[1.0, 2.0], [3.0, 4.0]], [1.0, 1.0]).tolist()
    [3.0, 7.0]
    """
    a, b = as_arrays(x1, x2)
    if a.ndim == 0 or b.ndim == 0:
        raise InputError(f"matmul: operands of shapes {a.shape} and {b.shape} need an axis each.")
    if b.ndim == 1:
        return squeeze(matmul(a, expand_dims(b, 1)), -1)
    if a.ndim == 1:
        return squeeze(matmul(expand_dims(a, 0), b), -2)
    dtype = dtypes.promote([a.dtype, b.dtype])
    if a.dtype.kind == b.dtype.kind == "c":
        (p, q), (r, s) = parts(a), parts(b)
        return ComplexArray(p @ r - q @ s, p @ s + q @ r)
    if dtype.kind == "c":
        return by_parts(matmul, a, b)
    a, b = asarray(a, dtype), asarray(b, dtype)
    if dtypes.computes_in_float32(dtype):
        return apply(MatMul(), a, b)
    return _sum_of_products(a, b)


def _sum_of_products(a: Array, b: Array) -> Array:
    """The exact but slow way, for the types that the product shaders lack."""
    terms = prod(hints(MatMul().infer(a, b).shape)) * hints(a.shape)[-1]
    if terms > _MOST_TERMS_AT_ONCE and a.shape[-1] > 1:
        middle = [a.shape[-1] // 2]
        first, second = map(_sum_of_products, split(a, middle, -1), split(b, middle, -2))
        return add(first, second)
    products = multiply(expand_dims(a, -1), expand_dims(b, -3))
    return asarray(reductions.sum(products, axis=-2), a.dtype)
