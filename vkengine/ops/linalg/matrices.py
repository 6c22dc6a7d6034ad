"""What the functions of matrices share: their arguments, their precision, and failing with NaN."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from vkengine.array.array import Array, ArrayLike
from vkengine.array.complex import ComplexArray, parts
from vkengine.array.conversion import asarray
from vkengine.array.dispatch import apply
from vkengine.array.tracing import full_precision
from vkengine.compiler.primitives.linalg import Factor
from vkengine.core import dtypes
from vkengine.core.errors import InputError
from vkengine.ops import reductions
from vkengine.ops.elementwise import where
from vkengine.ops.grids import eye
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


def as_matrices(operation: str, x: ArrayLike, square: bool = False) -> Array:
    x = reductions.at_least_float32(asarray(x))
    if x.ndim < 2 or (square and x.shape[-2] != x.shape[-1]):
        kind = "square matrices" if square else "matrices"
        raise InputError(f"{operation} takes {kind} in the last two axes, not shape {x.shape}.")
    return x


def identities(like: Array, rows: int, columns: int) -> Array:
    """A read-only identity for each matrix of a batch."""
    one = eye(rows, columns, dtype=like.dtype, device=like.device)
    return broadcast_to(one, (*like.shape[:-2], rows, columns))


def factored(method: Callable[..., None], rows: int, columns: int, *operands: Array) -> Array:
    """`Factor`, for operands of one dtype and batch."""
    if operands[0].dtype.kind != "c":
        return apply(Factor(method, rows, columns), *operands)
    result = apply(Factor(method, rows, columns, (2,)), *[stack(parts(x), -1) for x in operands])
    return ComplexArray(result[..., 0], result[..., 1])


def nan_unless(is_valid: Array, x: Array) -> Array:
    """`is_valid` has an element for each matrix, and `x` has those axes first."""
    return where(is_valid[(..., *[None] * (x.ndim - is_valid.ndim))], x, np.nan)
