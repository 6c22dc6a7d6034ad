"""Linear algebra on matrices and batches of them: the array API standard's `linalg`."""

from vkengine.ops.contractions import tensordot, vecdot
from vkengine.ops.linalg.elimination import cholesky, det, inv, matrix_power, slogdet, solve
from vkengine.ops.linalg.measures import (
    cross,
    diagonal,
    matrix_norm,
    norm,
    outer,
    trace,
    vector_norm,
)
from vkengine.ops.linalg.orthogonal import eigh, eigvalsh, matrix_rank, pinv, qr, svd, svdvals
from vkengine.ops.manipulation import matrix_transpose
from vkengine.ops.products import matmul

__all__ = [
    "cholesky", "cross", "det", "diagonal", "eigh", "eigvalsh", "inv", "matmul", "matrix_norm",
    "matrix_power", "matrix_rank", "matrix_transpose", "norm", "outer", "pinv", "qr", "slogdet",
    "solve", "svd", "svdvals", "tensordot", "trace", "vecdot", "vector_norm",
]  # fmt: skip
