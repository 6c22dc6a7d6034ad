"""Norms, and the small functions of vectors and matrices."""

import math

from numpy.typing import DTypeLike

from vkengine.array.array import Array, ArrayLike
from vkengine.array.conversion import as_arrays, asarray
from vkengine.core.errors import InputError
from vkengine.core.shapes import as_axes
from vkengine.ops import contractions, reductions
from vkengine.ops.linalg.matrices import MATRIX_AXES, as_matrices, in_full_precision
from vkengine.ops.linalg.orthogonal import svdvals
from vkengine.ops.manipulation import expand_dims, moveaxis, squeeze, stack, unstack
from vkengine.ops.reductions import Axes, at_least_float32


@in_full_precision
def vector_norm(
    x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2
) -> Array:
    """`sum(abs(x) ** ord) ** (1 / ord)` over `axis`, without overflow on the way.

    An `ord` of 0 counts the elements that are not zero; inf and -inf give the extremes of `abs(x)`.

    >>> vke.linalg.vector_norm([3.0, -4.0]).item()
    5.0
    """
    x = at_least_float32(asarray(x))
    if isinstance(ord, str):
        raise InputError(f"the order of a vector's norm is a number, not {ord!r}.")
    result = reductions.norm(x, ord, axis)
    return result if keepdims else squeeze(result, as_axes(axis, x.ndim))


@in_full_precision
def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: float | str = "fro") -> Array:
    """A norm of each matrix: "fro", or "nuc", the sum of its singular values, or an extreme.

    For an `ord` of 1, inf and 2, that is the largest of the columns' 1-norms, of the rows' and of
    the singular values. Their negatives give the smallest.

    >>> vke.linalg.matrix_norm([[1.0, -2.0], [3.0, 4.0]], ord=1).item()
    6.0
    """
    x = as_matrices("matrix_norm", x)
    if ord == "fro":
        return vector_norm(x, axis=MATRIX_AXES, keepdims=keepdims)
    if ord in ("nuc", 2, -2):
        sizes = svdvals(x)
    elif ord in (1, -1, math.inf, -math.inf):
        sizes = reductions.sum(abs(x), -2 if ord in (1, -1) else -1)
    else:
        raise InputError(f"a matrix has no norm of order {ord!r}.")
    result = vector_norm(sizes, axis=-1, ord=1 if isinstance(ord, str) else ord * math.inf)
    return result[..., None, None] if keepdims else result


def norm(
    x: ArrayLike, /, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False
) -> Array:
    """NumPy's `norm`: `vector_norm` over one axis, and `matrix_norm` over two.

    Without `ord`, it is the root of the sum of the squares, over any axes.

    >>> vke.linalg.norm([[3.0, 4.0], [0.0, 2.0]], axis=1).tolist()
    [5.0, 2.0]
    """
    x = asarray(x)
    axes = as_axes(axis, x.ndim)
    if ord is None or (len(axes) == 1 and not isinstance(ord, str)):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2:
        raise InputError(f"norm: there is no norm of order {ord!r} over {len(axes)} axes.")
    result = matrix_norm(moveaxis(x, axes, MATRIX_AXES), ord=ord)
    return expand_dims(result, axes) if keepdims else result


def cross(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    """The cross products of the vectors of three elements along an axis. The others broadcast.

    >>> vke.linalg.cross([1, 0, 0], [0, 1, 0]).tolist()
    [0, 0, 1]
    """
    first, second = (moveaxis(x, axis, 0) for x in as_arrays(x1, x2))
    if first.shape[0] != 3 or second.shape[0] != 3:
        raise InputError(f"cross: vectors have lengths {first.shape[0]} and {second.shape[0]}.")
    a, b = unstack(first), unstack(second)
    return stack([a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)], axis)


def outer(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`vkengine.outer`, of vectors only.

    >>> vke.linalg.outer([1, 2], [1, 10]).tolist()
    [[1, 10], [2, 20]]
    """
    a, b = as_arrays(x1, x2)
    if a.ndim != 1 or b.ndim != 1:
        raise InputError(f"outer takes vectors, not shapes {a.shape} and {b.shape}.")
    return contractions.outer(a, b)


def diagonal(x: ArrayLike, /, *, offset: int = 0) -> Array:
    """The elements at (i, i + offset) of each matrix in the last two axes.

    >>> vke.linalg.diagonal([[1, 2], [3, 4]], offset=1).tolist()
    [2]
    """
    return contractions.diagonal(x, offset, *MATRIX_AXES)


def trace(x: ArrayLike, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Array:
    """The `sum` of each matrix's `diagonal`.

    >>> vke.linalg.trace([[1, 2], [3, 4]]).item()
    5
    """
    return contractions.trace(x, offset, *MATRIX_AXES, dtype)
