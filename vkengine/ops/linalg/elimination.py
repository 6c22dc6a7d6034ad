"""What Gaussian elimination gives: solutions, inverses, determinants and Cholesky factors."""

import math
from typing import NamedTuple

from vkengine.array.array import Array, ArrayLike
from vkengine.array.conversion import as_arrays, asarray
from vkengine.core import dtypes
from vkengine.core.errors import InputError
from vkengine.core.shapes import as_shape, broadcast_shapes
from vkengine.kernels.linalg import elimination
from vkengine.ops import reductions
from vkengine.ops.contractions import diagonal
from vkengine.ops.elementwise import isnan, log, sign, where
from vkengine.ops.linalg.matrices import (
    MATRIX_AXES,
    as_matrices,
    factored,
    identities,
    in_full_precision,
    nan_unless,
)
from vkengine.ops.manipulation import broadcast_to


class SignedLogarithm(NamedTuple):
    sign: Array
    logabsdet: Array


@in_full_precision
def solve(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The `x` for which `x1 @ x` is `x2`, by elimination with row pivoting.

    `x2` is one vector, or matrices whose batch broadcasts with that of `x1`. A matrix in which
    elimination meets a zero pivot gives NaN throughout.

    >>> vke.linalg.solve([[2.0, 0.0], [1.0, 1.0]], [2.0, 4.0]).numpy().round(4)
    array([1., 3.], dtype=float32)
    """
    a, b = as_arrays(x1, x2)
    a, sides = _system(a, b)
    packed = factored(elimination.solve, a.shape[-1], 1 + sides.shape[-1], a, sides)
    solution = packed[..., 1] if b.ndim == 1 else packed[..., 1:]
    return nan_unless(reductions.all(abs(packed[..., 0]) > 0, -1), solution)


@in_full_precision
def solve_triangular(a: Array, b: Array, *, upper: bool, unit_diagonal: bool) -> Array:
    """`solve` for matrices `b`, by substitution. It reads only one triangle of `a`.

    A zero on the diagonal gives NaN throughout.
    """
    a, b = _system(a, b)
    if upper:
        a, b = a[..., ::-1, ::-1], b[..., ::-1, :]
    method = elimination.solve_unit_lower if unit_diagonal else elimination.solve_lower
    solution = factored(method, b.shape[-2], b.shape[-1], a, b)
    if not unit_diagonal:
        solution = nan_unless(reductions.all(diagonal(a, 0, -2, -1) != 0, -1), solution)
    return solution[..., ::-1, :] if upper else solution


def _system(a: Array, b: Array) -> list[Array]:
    """Square matrices and their right-hand sides, with one dtype and one batch."""
    a = as_matrices("solve", a, square=True)
    sides = b[:, None] if b.ndim == 1 else b
    if sides.ndim < 2 or sides.shape[-2] != a.shape[-1]:
        raise InputError(f"solve: right-hand sides of shape {b.shape} do not suit {a.shape}.")
    batch = broadcast_shapes([a.shape[:-2], sides.shape[:-2]], "solve")
    dtype = dtypes.promote([a.dtype, b.dtype])
    return [broadcast_to(asarray(x, dtype), (*batch, *x.shape[-2:])) for x in (a, sides)]


@in_full_precision
def inv(x: ArrayLike, /) -> Array:
    """The inverse of each matrix, or NaN for a singular one. `solve` is quicker and more exact.

    >>> vke.linalg.inv([[2.0, 1.0], [2.0, 2.0]]).tolist()
    [[1.0, -0.5], [-1.0, 1.0]]
    """
    x = as_matrices("inv", x, square=True)
    return solve(x, identities(x, *x.shape[-2:]))


@in_full_precision
def det(x: ArrayLike, /) -> Array:
    """The determinant of each matrix. That of a large one soon overflows; see `slogdet`.

    >>> vke.linalg.det([[1.0, 2.0], [2.0, 1.0]]).item()
    -3.0
    """
    return reductions.prod(_pivots("det", x), -1)


@in_full_precision
def slogdet(x: ArrayLike, /) -> SignedLogarithm:
    """The `sign` of each determinant and `logabsdet`, the logarithm of its size; or 0 and -inf.

    >>> sign, logarithm = vke.linalg.slogdet([[1.0, 2.0], [2.0, 1.0]])
    >>> sign.item(), round(logarithm, 4)
    (-1.0, 1.0986)
    """
    pivots = _pivots("slogdet", x)
    return SignedLogarithm(reductions.prod(sign(pivots), -1), reductions.sum(log(abs(pivots)), -1))


def _pivots(operation: str, x: ArrayLike) -> Array:
    x = as_matrices(operation, x, square=True)
    pivots = factored(elimination.solve, x.shape[-1], 1, x)[..., 0]
    return nan_unless(~reductions.any(isnan(x), MATRIX_AXES), pivots)


@in_full_precision
def cholesky(x: ArrayLike, /, *, upper: bool = False) -> Array:
    """The lower triangular `L` for which `L @ L.mT.conj()` is `x`, or with `upper` the latter.

    Only that triangle of `x` is read. A matrix that is not positive definite gives NaN throughout.

    >>> vke.linalg.cholesky([[4.0, 2.0], [2.0, 10.0]]).tolist()
    [[2.0, 0.0], [1.0, 3.0]]
    """
    x = as_matrices("cholesky", x, square=True)
    size = x.shape[-1]
    transposed = factored(elimination.cholesky, size, size, x.mT if upper else x)
    root = where(transposed.real[..., -1:, -1:] > 0, transposed, math.nan)
    return root if upper else root.mT


def matrix_power(x: ArrayLike, n: int, /) -> Array:
    """Each matrix multiplied by itself `n` times; for a negative `n`, its inverse.

    >>> vke.linalg.matrix_power([[1, 1], [1, 0]], 10).tolist()
    [[89, 55], [55, 34]]
    """
    base, exponent = asarray(x), int(as_shape([n])[0])
    as_matrices("matrix_power", base, square=True)
    if exponent == 0:
        return identities(base, *base.shape[-2:]).copy()
    base = inv(base) if exponent < 0 else base.copy()
    power = base
    for bit in f"{abs(exponent):b}"[1:]:
        power = power @ power @ base if bit == "1" else power @ power
    return power
