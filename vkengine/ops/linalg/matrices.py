"""What the functions of matrices share: their arguments, their precision, and failing with NaN."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from vkengine.array.array import Array, ArrayLike
from vkengine.array.complex import ComplexArray
from vkengine.array.conversion import asarray
from vkengine.array.tracing import full_precision
from vkengine.core import dtypes
from vkengine.core.errors import InputError, UnsupportedError
from vkengine.ops import reductions
from vkengine.ops.elementwise import isfinite, where
from vkengine.ops.grids import eye, tril
from vkengine.ops.manipulation import broadcast_to, stack

_Function = TypeVar("_Function", bound=Callable[..., Any])

MATRIX_AXES = (-2, -1)


def in_full_precision(function: _Function) -> _Function:
    """Computes in float32 at least, and gives halves only if all operands are of that type."""

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with full_precision():
            result = function(*args, **kwargs)
        operands = [x for x in args if isinstance(x, Array | np.ndarray)]
        given = {x.dtype for x in operands}
        if len(given) != 1 or not dtypes.is_half(half := given.pop()):
            return result
        if isinstance(result, tuple):
            return type(result)(*[_narrowed(x, half) for x in result])
        return _narrowed(result, half)

    return cast("_Function", wrapper)


def _narrowed(x: Array, half: dtypes.DType) -> Array:
    return asarray(x, half) if dtypes.is_float(x.dtype) else x


def as_matrices(
    operation: str, x: ArrayLike, square: bool = False, allows_complex: bool = False
) -> Array:
    x = reductions.at_least_float32(asarray(x))
    if x.dtype.kind == "c" and not allows_complex:
        raise UnsupportedError(f"{operation} of complex matrices is not supported.")
    if x.ndim < 2 or (square and x.shape[-2] != x.shape[-1]):
        kind = "square matrices" if square else "matrices"
        raise InputError(f"{operation} takes {kind} in the last two axes, not shape {x.shape}.")
    return x


def identities(like: Array, rows: int, columns: int) -> Array:
    """A read-only identity for each matrix of a batch."""
    one = eye(rows, columns, dtype=like.dtype, device=like.device)
    return broadcast_to(one, (*like.shape[:-2], rows, columns))


def as_real(z: Array) -> Array:
    """Each x + iy as the block [[x, -y], [y, x]], which adds and multiplies as that number does.

    The real matrix has each of the complex one's singular values twice.
    """
    *batch, rows, columns = z.shape
    blocks = stack([stack([z.real, -z.imag], -1), stack([z.imag, z.real], -1)], -3)
    return blocks.reshape(*batch, 2 * rows, 2 * columns)


def as_complex(x: Array) -> Array:
    """The inverse of `as_real`."""
    return ComplexArray(x[..., ::2, ::2], x[..., 1::2, ::2])


def lower_as_real(z: Array) -> Array:
    """`as_real` of the lower triangles of Hermitian matrices, whose diagonals count as real."""
    return as_real(ComplexArray(z.real, tril(z.imag, -1)))


def are_finite(x: Array) -> Array:
    return reductions.all(isfinite(x), MATRIX_AXES)


def nan_unless(is_valid: Array, x: Array) -> Array:
    """`is_valid` has an element for each matrix, and `x` has those axes first."""
    return where(is_valid[(..., *[None] * (x.ndim - is_valid.ndim))], x, np.nan)
