"""Factorizations into orthogonal matrices: QR, eigenvectors and singular vectors."""

import math
from typing import Literal, NamedTuple

from vkengine.array.array import Array, ArrayLike
from vkengine.array.conversion import asarray
from vkengine.core import dtypes
from vkengine.core.errors import InputError
from vkengine.ops import reductions
from vkengine.ops.creation import zeros, zeros_like
from vkengine.ops.elementwise import conj, maximum, where
from vkengine.ops.grids import tril
from vkengine.ops.linalg.householder import (
    Eigenproblem,
    diagonalized,
    orthonormalized,
    phase,
    triangularized,
)
from vkengine.ops.linalg.matrices import (
    MATRIX_AXES,
    as_matrices,
    identities,
    in_full_precision,
    nan_unless,
)
from vkengine.ops.manipulation import concat, stack, unstack
from vkengine.ops.padding import pad
from vkengine.ops.reductions import Axes


class QR(NamedTuple):
    Q: Array
    R: Array


class Eigh(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class SVD(NamedTuple):
    U: Array
    S: Array
    Vh: Array


@in_full_precision
def qr(x: ArrayLike, /, mode: Literal["reduced", "complete"] = "reduced") -> QR:
    """`Q` with orthonormal columns and an upper triangular `R`, whose product is `x`.

    `Q` has as many columns as the shorter side of `x`, or with "complete" is square. The diagonal
    of `R` is real. A matrix with a NaN or an infinity gives NaN throughout.

    >>> q, r = vke.linalg.qr([[3.0], [4.0]])
    >>> q.shape, round(r.item(), 4)
    ((2, 1), -5.0)
    """
    x = as_matrices("qr", x)
    if mode not in ("reduced", "complete"):
        raise InputError(f"qr: mode must be 'reduced' or 'complete', not {mode!r}.")
    rows, columns = x.shape[-2:]
    unit, scale, is_valid = _normalised(x, -2)
    basis, r = triangularized(unit)
    q, r = basis.columns(rows if mode == "complete" else min(rows, columns)), r * scale
    if q.shape[-1] > columns:
        r = _padded(r, rows - columns, 0)
    if x.dtype.kind == "c" and columns:
        is_diagonal = identities(x.real, *r.shape[-2:]) > 0
        turns = phase(reductions.sum(where(is_diagonal, r, 0), -1, keepdims=True))
        q, r = q * turns.mT, where(is_diagonal, abs(r), r * conj(turns))
    return QR(nan_unless(is_valid, q), nan_unless(is_valid, r))


def _normalised(x: Array, axes: Axes = MATRIX_AXES) -> tuple[Array, Array, Array]:
    """`x` with elements of at most 1, what it was divided by, and which matrices are finite.

    The others become zeros.
    """
    sizes = maximum(abs(x.real), abs(x.imag)) if x.dtype.kind == "c" else abs(x)
    largest = reductions.reduced("max", sizes, axes)
    scale = where(largest > 0, largest, 1)
    is_valid = reductions.all(largest < math.inf, MATRIX_AXES)
    return where(is_valid[..., None, None], x / scale, 0), scale, is_valid


def _padded(x: Array, rows: int, columns: int) -> Array:
    return pad(x, [*[(0, 0)] * (x.ndim - 2), (0, rows), (0, columns)])


@in_full_precision
def eigh(x: ArrayLike, /) -> Eigh:
    """The ascending `eigenvalues` of each Hermitian matrix, and its `eigenvectors` as columns.

    Only the lower triangle is read. A NaN or an infinity there gives NaN throughout.

    >>> values, vectors = vke.linalg.eigh([[2.0, 1.0], [1.0, 2.0]])
    >>> values.numpy().round(4), vectors.shape
    (array([1., 3.], dtype=float32), (2, 2))
    """
    x = as_matrices("eigh", x, square=True)
    if not x.shape[-1]:
        return Eigh(zeros(x.shape[:-1], x.real.dtype, device=x.device), x.copy())
    values, solved, is_valid = _eigenvalues(x)
    return Eigh(values, nan_unless(is_valid, solved.eigenvectors(slice(None))))


def _eigenvalues(x: Array) -> tuple[Array, Eigenproblem, Array]:
    below = tril(x, -1)
    unit, scale, is_valid = _normalised(
        where(identities(x.real, *x.shape[-2:]) > 0, x.real, below + _adjoint(below))
    )
    solved = diagonalized(unit)
    return nan_unless(is_valid, solved.values * scale[..., 0]), solved, is_valid


def _adjoint(x: Array) -> Array:
    return conj(x.mT) if x.dtype.kind == "c" else x.mT


@in_full_precision
def eigvalsh(x: ArrayLike, /) -> Array:
    """The eigenvalues of `eigh` alone.

    >>> vke.linalg.eigvalsh([[2.0, 1.0], [1.0, 2.0]]).numpy().round(4)
    array([1., 3.], dtype=float32)
    """
    x = as_matrices("eigvalsh", x, square=True)
    return _eigenvalues(x)[0] if x.shape[-1] else eigh(x).eigenvalues


@in_full_precision
def svd(x: ArrayLike, /, full_matrices: bool = True) -> SVD:
    """Orthonormal `U` and `Vh`, and descending singular values `S`, with `x = (U * S) @ Vh`.

    With `full_matrices`, further columns or rows make `U` and `Vh` square; turn it off for a matrix
    that is much taller or wider. A matrix with a NaN or an infinity gives NaN throughout.

    >>> u, s, vh = vke.linalg.svd([[3.0, 0.0], [0.0, -4.0], [0.0, 0.0]], full_matrices=False)
    >>> u.shape, s.numpy().round(4), vh.shape
    ((3, 2), array([4., 3.], dtype=float32), (2, 2))
    """
    x = as_matrices("svd", x)
    rows, size = x.shape[-2:]
    if rows < size:
        u, values, vh = svd(x.mT, full_matrices)
        return SVD(vh.mT, values, u.mT)
    width = rows if full_matrices else size
    if not size:
        values = zeros((*x.shape[:-2], 0), x.real.dtype, device=x.device)
        return SVD(identities(x, rows, width).copy(), values, x[..., :0, :].copy())
    unit, scale, is_valid = _normalised(x)
    basis, square = triangularized(unit) if rows > size else (None, unit)
    values, solved = _singular_values(square)
    pairs = solved.eigenvectors(slice(None, size - 1, -1))
    # The halves of the eigenvectors are only orthogonal to within eps / value. Made so from the
    # largest value down, they change the product by no more than eps.
    v, u = unstack(orthonormalized(stack([pairs[..., ::2, :], pairs[..., 1::2, :]])))
    if basis is not None:
        if width > size:
            further = identities(u, rows, rows)[..., size:]
            u = concat([_padded(u, rows - size, 0), further], -1)
        u = basis.times(u)
    return SVD(*(nan_unless(is_valid, y) for y in (u, values * scale[..., 0], _adjoint(v))))


def _singular_values(x: Array) -> tuple[Array, Eigenproblem]:
    """Those of a square matrix, and their negatives, are the eigenvalues of [[0, x'], [x, 0]].

    With the rows and columns of its halves interleaved, its zeros stay exact.
    """
    size, nothing = x.shape[-1], zeros_like(x)
    blocks = stack([stack([nothing, _adjoint(x)], -1), stack([x, nothing], -1)], -3)
    solved = diagonalized(blocks.reshape(*x.shape[:-2], 2 * size, 2 * size))
    return (solved.values[..., : size - 1 : -1] - solved.values[..., :size]) / 2, solved


@in_full_precision
def svdvals(x: ArrayLike, /) -> Array:
    """The singular values of `svd` alone, which takes less work.

    >>> vke.linalg.svdvals([[3.0, 0.0], [0.0, -4.0]]).numpy().round(4)
    array([4., 3.], dtype=float32)
    """
    x = as_matrices("svdvals", x)
    if 0 in x.shape[-2:]:
        return svd(x, full_matrices=False).S
    unit, scale, is_valid = _normalised(x.mT if x.shape[-2] < x.shape[-1] else x)
    values, _ = _singular_values(unit if x.shape[-2] == x.shape[-1] else triangularized(unit)[1])
    return nan_unless(is_valid, values * scale[..., 0])


@in_full_precision
def pinv(x: ArrayLike, /, *, rtol: ArrayLike | None = None) -> Array:
    """The pseudo-inverse, which gives least-squares solutions. `rtol` is as for `matrix_rank`.

    >>> vke.linalg.pinv([[1.0], [1.0]]).numpy().round(4)
    array([[0.5, 0.5]], dtype=float32)
    """
    x = as_matrices("pinv", x)
    u, values, vh = svd(x, full_matrices=False)
    return (_adjoint(vh) * where(_count(values, x, rtol), 1 / values, 0)[..., None, :]) @ _adjoint(
        u
    )


def matrix_rank(x: ArrayLike, /, *, rtol: ArrayLike | None = None) -> Array:
    """How many singular values exceed `rtol` times the largest; 0 for a matrix that is not finite.

    `rtol` is one number or one for each matrix. By default it is the longer side times `eps`.

    >>> vke.linalg.matrix_rank([[1.0, 2.0], [2.0, 4.001]], rtol=0.01).item()
    1
    """
    x = as_matrices("matrix_rank", x)
    return reductions.count_nonzero(_count(svdvals(x), x, rtol), -1)


def _count(values: Array, x: Array, rtol: ArrayLike | None) -> Array:
    """Which singular values of `x` count as more than zero."""
    return values > values[..., :1] * _tolerance(x, rtol)[..., None]


def _tolerance(x: Array, rtol: ArrayLike | None) -> Array:
    usual = max(x.shape[-2:]) * float(dtypes.float_limits(x.dtype).eps)
    return asarray(usual if rtol is None else rtol, x.real.dtype, device=x.device)
