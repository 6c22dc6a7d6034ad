"""The steps of QR, `eigh` and the SVD, for finite matrices whose elements are at most about 1."""

from typing import NamedTuple

from vkengine.array.array import Array
from vkengine.kernels.linalg import reflections, tridiagonal
from vkengine.ops import reductions
from vkengine.ops.contractions import diagonal
from vkengine.ops.creation import ones_like
from vkengine.ops.elementwise import sign, where
from vkengine.ops.grids import triu
from vkengine.ops.linalg.matrices import MATRIX_AXES, factored, identities
from vkengine.ops.manipulation import concat, stack
from vkengine.ops.scans import cumulative_prod


class Reflections(NamedTuple):
    """A square unitary matrix Q, as a product of reflections."""

    reflectors: Array  # as columns
    size: int

    def times(self, x: Array) -> Array:
        """`Q[..., :k] @ x`, for an `x` of k rows."""
        return factored(reflections.reflect, self.size, x.shape[-1], self.reflectors, x)

    def columns(self, count: int) -> Array:
        return self.times(identities(self.reflectors, count, count))


class Eigenproblem(NamedTuple):
    """The eigenvectors of a Hermitian matrix are `basis` times `phases * vectors`."""

    values: Array  # ascending
    basis: Reflections
    phases: Array
    vectors: Array

    def eigenvectors(self, which: slice) -> Array:
        return self.basis.times(self.phases[..., None] * self.vectors[..., which])


def phase(x: Array) -> Array:
    """Numbers of size 1 that point as `x` does."""
    return where(x == 0, 1, sign(x))


def triangularized(x: Array) -> tuple[Reflections, Array]:
    """Q, and as many rows of R as the shorter side of `x` has."""
    rows, columns = x.shape[-2:]
    size = min(rows, columns)
    packed = factored(reflections.triangularize, rows + size, columns, x)
    return Reflections(packed[..., :rows, :size], rows), triu(packed[..., rows:, :])


def orthonormalized(x: Array) -> Array:
    """Each column made orthogonal to those before it. One of zeros gets a direction too."""
    q, r = triangularized(x)
    return q.columns(x.shape[-1]) * phase(diagonal(r, 0, *MATRIX_AXES))[..., None, :]


def diagonalized(x: Array) -> Eigenproblem:
    """Of Hermitian matrices that are not empty."""
    size = x.shape[-1]
    packed = factored(reflections.tridiagonalize, size + 2, size, x)
    on, below = packed[..., size, :].real, packed[..., size + 1, :]  # `below` ends in a zero.
    # Turning each basis vector makes the elements below the diagonal real and positive.
    turns = concat([ones_like(below[..., :1]), phase(below[..., :-1])], -1)
    couplings = abs(below)
    torn = on - couplings - concat([couplings[..., -1:], couplings[..., :-1]], -1)
    bands = stack([torn, couplings], -2)
    largest = reductions.reduced("max", abs(bands), MATRIX_AXES)
    solved = factored(
        tridiagonal.diagonalize, size + 1, size, bands / where(largest > 0, largest, 1)
    )
    return Eigenproblem(
        solved[..., size, :] * largest[..., 0],
        Reflections(packed[..., : size - 1, 1:].mT, size),
        sign(cumulative_prod(turns, axis=-1)),
        solved[..., :size, :],
    )
