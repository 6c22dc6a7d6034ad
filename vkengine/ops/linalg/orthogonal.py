"""Factorizations into orthogonal matrices: QR by reflections, the others by Jacobi's rotations."""

from typing import Literal, NamedTuple

from vkengine.array.array import Array, ArrayLike
from vkengine.array.conversion import asarray
from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.linalg import Factor
from vkengine.core import dtypes
from vkengine.core.errors import InputError
from vkengine.kernels.linalg import factor
from vkengine.ops import reductions
from vkengine.ops.contractions import diagonal
from vkengine.ops.creation import zeros
from vkengine.ops.elementwise import where
from vkengine.ops.grids import tril, triu
from vkengine.ops.indexing import take_along_axis
from vkengine.ops.linalg.matrices import (
    MATRIX_AXES,
    are_finite,
    as_complex,
    as_matrices,
    as_real,
    identities,
    in_full_precision,
    lower_as_real,
    nan_unless,
)
from vkengine.ops.manipulation import concat
from vkengine.ops.sorting import argsort, sort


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

    `Q` has as many columns as the shorter side of `x`, or with "complete" is square. A matrix with
    a NaN or an infinity gives NaN throughout.

    >>> q, r = vke.linalg.qr([[3.0], [4.0]])
    >>> q.shape, round(r.item(), 4)
    ((2, 1), -5.0)
    """
    x = as_matrices("qr", x)
    if mode not in ("reduced", "complete"):
        raise InputError(f"qr: mode must be 'reduced' or 'complete', not {mode!r}.")
    rows, columns = x.shape[-2:]
    q, r = _qr(x, rows if mode == "complete" else min(rows, columns))
    is_valid = are_finite(x)
    return QR(nan_unless(is_valid, q), nan_unless(is_valid, r[..., : q.shape[-1], :]))


def _qr(x: Array, width: int) -> QR:
    """The first `width` columns of Q, and R with as many rows, or more if they are not zero."""
    rows, columns = x.shape[-2:]
    work = concat([x.mT, identities(x, width, rows)], -2)
    work = apply(Factor(factor.reflect, (columns,)), _with_spare_column(work))
    height = max(width, min(rows, columns))
    above, on_diagonal = work[..., :columns, :height].mT, work[..., None, :columns, rows]
    r = where(identities(x, height, columns), on_diagonal, triu(above))
    return QR(work[..., columns:, :rows].mT, r)


def _with_spare_column(*parts: Array) -> Array:
    first = parts[0]
    return concat([*parts, zeros((*first.shape[:-1], 1), first.dtype, device=first.device)], -1)


def _normalised(x: Array) -> tuple[Array, Array]:
    """Matrices whose largest element is 1, or else zeros, and what each was divided by."""
    largest = reductions.reduced("max", abs(x), MATRIX_AXES)
    scale = where(largest > 0, largest, 1)
    return where(are_finite(x)[..., None, None], x / scale, 0), scale[..., 0]


def _longest_first(x: Array) -> tuple[Array, Array]:
    """The columns by descending length, and their order. Rising ones take many more sweeps."""
    order = argsort(reductions.norm(x, 2, -2), descending=True)
    return take_along_axis(x, order), order


def _rotated(x: Array, is_symmetric: bool, tracks: bool = True) -> tuple[Array, Array, Array]:
    """`J @ x`, the orthogonal `J` if it `tracks` that, and whether the rotations ended."""
    size = int(x.shape[-1])
    work = _with_spare_column(x, identities(x, size, size if tracks else 0))
    work = apply(Factor(factor.rotate, (is_symmetric,)), work)
    sweep, rounds = factor.jacobi_rounds(size)
    has_settled = reductions.all(work[..., -1] <= rounds - sweep, -1)
    # Rounding changes the length of a row of J, and that of the product's row with it.
    lengths = reductions.norm(work[..., size:-1], 2, -1) if tracks else 1
    return work[..., :size] / lengths, work[..., size:-1] / lengths, has_settled


@in_full_precision
def eigh(x: ArrayLike, /) -> Eigh:
    """The ascending `eigenvalues` of each symmetric matrix, and its `eigenvectors` as columns.

    Only the lower triangle is read. A NaN or an infinity there gives NaN throughout.

    >>> values, vectors = vke.linalg.eigh([[2.0, 1.0], [1.0, 2.0]])
    >>> values.numpy().round(4), vectors.shape
    (array([1., 3.], dtype=float32), (2, 2))
    """
    lower = tril(as_matrices("eigh", x, square=True))
    unit, scale = _normalised(lower + tril(lower, -1).mT)
    product, vectors, has_settled = _rotated(unit, is_symmetric=True)
    values = reductions.sum(product * vectors, -1) * scale
    order, is_valid = argsort(values), has_settled & are_finite(lower)
    values, vectors = take_along_axis(values, order), take_along_axis(vectors, order[..., None], -2)
    return Eigh(nan_unless(is_valid, values), nan_unless(is_valid, vectors.mT))


def eigvalsh(x: ArrayLike, /) -> Array:
    """The eigenvalues of `eigh` alone.

    >>> vke.linalg.eigvalsh([[2.0, 1.0], [1.0, 2.0]]).numpy().round(4)
    array([1., 3.], dtype=float32)
    """
    x = asarray(x)
    if x.dtype.kind == "c":
        x = as_matrices("eigvalsh", x, square=True, allows_complex=True)
        return eigvalsh(lower_as_real(x))[..., ::2]
    return eigh(x).eigenvalues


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
    # The rows of R are short, and take fewer sweeps than the columns of x would.
    unit, scale = _normalised(x)
    unit, columns = _longest_first(unit)
    q, r = _qr(unit, rows if full_matrices else size)
    product, rotation, has_settled = _rotated(r[..., :size, :], is_symmetric=False)
    values = reductions.norm(product, 2, -1)
    order = argsort(values, -2, descending=True)
    values, product, rotation = (take_along_axis(y, order, -2) for y in (values, product, rotation))
    # Unlike dividing each row by its length, this also finds directions for the rows of zeros.
    v, triangle = _qr(product.mT, size)
    v = where(diagonal(triangle, 0, *MATRIX_AXES)[..., None, :] < 0, -v, v)
    v = take_along_axis(v, argsort(columns).mT, -2)
    u = concat([q[..., :size] @ rotation.mT, q[..., size:]], -1)
    is_valid = has_settled & are_finite(x)
    return SVD(*(nan_unless(is_valid, y) for y in (u, values[..., 0] * scale, v.mT)))


@in_full_precision
def svdvals(x: ArrayLike, /) -> Array:
    """The singular values of `svd` alone, which takes less work.

    >>> vke.linalg.svdvals([[3.0, 0.0], [0.0, -4.0]]).numpy().round(4)
    array([4., 3.], dtype=float32)
    """
    x = as_matrices("svdvals", x, allows_complex=True)
    if x.dtype.kind == "c":
        return svdvals(as_real(x))[..., ::2]
    unit, scale = _normalised(x.mT if x.shape[-2] < x.shape[-1] else x)
    triangle = _qr(_longest_first(unit)[0], 0).R
    product, _, has_settled = _rotated(triangle, is_symmetric=False, tracks=False)
    values = sort(reductions.norm(product, 2, -1)[..., 0], descending=True)
    return nan_unless(has_settled & are_finite(x), values * scale)


@in_full_precision
def pinv(x: ArrayLike, /, *, rtol: ArrayLike | None = None) -> Array:
    """The pseudo-inverse, which gives least-squares solutions. `rtol` is as for `matrix_rank`.

    >>> vke.linalg.pinv([[1.0], [1.0]]).numpy().round(4)
    array([[0.5, 0.5]], dtype=float32)
    """
    x = as_matrices("pinv", x, allows_complex=True)
    if x.dtype.kind == "c":
        return as_complex(pinv(as_real(x), rtol=_tolerance(x, rtol)))
    u, values, vh = svd(x, full_matrices=False)
    return (vh.mT * where(_count(values, x, rtol), 1 / values, 0)[..., None, :]) @ u.mT


def matrix_rank(x: ArrayLike, /, *, rtol: ArrayLike | None = None) -> Array:
    """How many singular values exceed `rtol` times the largest; 0 for a matrix that is not finite.

    `rtol` is one number or one for each matrix. By default it is the longer side times `eps`.

    >>> vke.linalg.matrix_rank([[1.0, 2.0], [2.0, 4.001]], rtol=0.01).item()
    1
    """
    x = as_matrices("matrix_rank", x, allows_complex=True)
    return reductions.count_nonzero(_count(svdvals(x), x, rtol), -1)


def _count(values: Array, x: Array, rtol: ArrayLike | None) -> Array:
    """Which singular values of `x` count as more than zero."""
    return values > values[..., :1] * _tolerance(x, rtol)[..., None]


def _tolerance(x: Array, rtol: ArrayLike | None) -> Array:
    usual = max(x.shape[-2:]) * float(dtypes.float_limits(x.dtype).eps)
    return asarray(usual if rtol is None else rtol, x.real.dtype, device=x.device)
