"""Linear algebra, distances and Fourier transforms.

Where PyTorch raises an error for a singular matrix, the result is NaN, as in `vkengine.linalg`.
"""

from typing import Any

from vkengine import ops
from vkengine.array.array import Array
from vkengine.ops import distances, linalg, spectra
from vkengine.ops.linalg.elimination import solve_triangular
from vkengine.torch.converters.registry import Ints, converts

converts("linalg_det")(linalg.det)
converts("linalg_inv")(linalg.inv)
converts("linalg_slogdet")(linalg.slogdet)
converts("linalg_cholesky")(linalg.cholesky)
converts("linalg_matrix_power")(linalg.matrix_power)


@converts("linalg_solve")
def _(a: Array, b: Array, *, left: bool) -> Array:
    if not left:
        return linalg.solve(a.mT, b.mT).mT
    is_vectors = b.ndim == a.ndim - 1 and b.shape == a.shape[:-1]
    return linalg.solve(a, b[..., None])[..., 0] if is_vectors else linalg.solve(a, b)


@converts("linalg_solve_triangular")
def _(a: Array, b: Array, *, upper: bool, left: bool, unitriangular: bool) -> Array:
    if left:
        return solve_triangular(a, b, upper=upper, unit_diagonal=unitriangular)
    return solve_triangular(a.mT, b.mT, upper=not upper, unit_diagonal=unitriangular).mT


@converts("linalg_qr")
def _(x: Array, mode: Any) -> Any:
    return (ops.zeros(0), linalg.qr(x).R) if mode == "r" else linalg.qr(x, mode)


@converts("linalg_svd")
def _(x: Array, full_matrices: bool) -> Any:
    return linalg.svd(x, full_matrices)


@converts("linalg_svdvals")
def _(x: Array) -> Array:
    return linalg.svdvals(x)


def _lower(x: Array, triangle: str) -> Array:
    return x if triangle.upper() == "L" else ops.conj(x.mT)


@converts("linalg_eigh")
def _(x: Array, triangle: str) -> Any:
    return linalg.eigh(_lower(x, triangle))


@converts("linalg_eigvalsh")
def _(x: Array, triangle: str) -> Array:
    return linalg.eigvalsh(_lower(x, triangle))


@converts("_cdist_forward")
def _(a: Array, b: Array, order: float, _: int | None) -> Array:
    return distances.between_rows(a, b, order)


converts("_pdist_forward")(distances.among_rows)


def _scaling(normalization: int, forward: bool) -> Any:
    """PyTorch's number says what this very transform divides by: nothing, the root, or all."""
    return ("backward", "ortho", "forward")[normalization if forward else 2 - normalization]


@converts("_fft_c2c")
def _(x: Array, dims: Ints, normalization: int, forward: bool) -> Array:
    transform = spectra.fftn if forward else spectra.ifftn
    return transform(x, None, dims, _scaling(normalization, forward))


@converts("_fft_r2c")
def _(x: Array, dims: Ints, normalization: int, onesided: bool) -> Array:
    transform = spectra.rfftn if onesided else spectra.fftn
    return transform(x, None, dims, _scaling(normalization, True))


@converts("_fft_c2r")
def _(x: Array, dims: Ints, normalization: int, last_size: int) -> Array:
    sizes = [*(x.shape[dim] for dim in dims[:-1]), last_size]
    return spectra.irfftn(x, sizes, dims, _scaling(normalization, False))
