"""Arrays whose elements follow from their positions."""

from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from vkengine import ops
from vkengine.array.array import Array, ArrayLike
from vkengine.array.complex import ComplexArray
from vkengine.array.conversion import as_arrays, asarray
from vkengine.core import dtypes, symbolic
from vkengine.core.errors import InputError
from vkengine.ops.elementwise import astype, floor, where
from vkengine.ops.manipulation import broadcast_arrays, copy, expand_dims, reshape
from vkengine.runtime.engine import Device

__all__ = ["eye", "linspace", "meshgrid", "tril", "triu"]


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    k: int = 0,
    dtype: DTypeLike | None = None,
    *,
    device: Device | None = None,
) -> Array:
    """A matrix with ones on the `k`th diagonal and zeros elsewhere, by default float32.

    It is square unless `n_cols` is given. A positive `k` lies above the main diagonal.

    >>> vke.eye(2, 3, k=1).tolist()
    [[0.0, 1.0, 0.0], [0.0, 0.0, 1.0]]
    """
    diagonals = _diagonals((n_rows, n_rows if n_cols is None else n_cols), device)
    return astype(diagonals == k, float if dtype is None else dtype, copy=False)


def tril(x: ArrayLike, /, k: int = 0) -> Array:
    """Each matrix in `x` with zeros above its `k`th diagonal.

    The matrices are the last two axes. A positive `k` lies above the main diagonal.

    >>> vke.tril([[1, 2], [3, 4]]).tolist()
    [[1, 0], [3, 4]]
    """
    x = asarray(x)
    return where(_diagonals(x.shape, x.device) <= k, x, False)


def triu(x: ArrayLike, /, k: int = 0) -> Array:
    """Each matrix in `x` with zeros below its `k`th diagonal.

    The matrices are the last two axes. A positive `k` lies above the main diagonal.

    >>> vke.triu([[1, 2], [3, 4]]).tolist()
    [[1, 2], [0, 4]]
    """
    x = asarray(x)
    return where(_diagonals(x.shape, x.device) >= k, x, False)


def _diagonals(shape: tuple[int, ...], device: Device | None) -> Array:
    """The diagonal that each element of a matrix lies on."""
    if len(shape) < 2 or any(size < 0 for size in shape):
        raise InputError(f"{shape} is not the shape of a matrix, or of a stack of them.")
    rows, columns = (ops.arange(n, dtype=dtypes.INT32, device=device) for n in shape[-2:])
    return columns - expand_dims(rows, 1)


def linspace(
    start: complex,
    stop: complex,
    /,
    num: int = 50,
    *,
    endpoint: bool = True,
    dtype: DTypeLike | None = None,
    device: Device | None = None,
) -> Array:
    """`num` evenly spaced numbers from `start` to `stop`, by default float32 or complex64.

    Without `endpoint`, they end one step before `stop`. An integer `dtype` rounds them down.

    >>> vke.linspace(0, 1, 5).tolist()
    [0.0, 0.25, 0.5, 0.75, 1.0]
    """
    if num < 0:
        raise InputError(f"linspace: cannot make {num} numbers.")
    usual = complex if isinstance(start + stop, complex | np.complexfloating) else float
    target = dtypes.as_dtype(usual if dtype is None else dtype, allows_complex=True)
    if target.kind == "c":
        part = np.finfo(target).dtype
        line = partial(linspace, num=num, endpoint=endpoint, dtype=part, device=device)
        return ComplexArray(line(start.real, stop.real), line(start.imag, stop.imag))
    intervals = symbolic.apply(max, num - 1 if endpoint else num, 1)
    counting = target if target == dtypes.FLOAT64 else dtypes.FLOAT32
    steps = ops.arange(num, dtype=counting, device=device)
    # Counting from the nearer end makes both ends exact.
    forward = start + steps * (stop - start) / intervals
    backward = stop - (intervals - steps) * (stop - start) / intervals
    values = where(steps < intervals / 2, forward, backward)
    return astype(floor(values) if target.kind in "iu" else values, target, copy=False)


def meshgrid(*arrays: ArrayLike, indexing: str = "xy") -> tuple[Array, ...]:
    """Coordinate arrays for the grid that vectors span. "xy" swaps the first two axes of "ij".

    >>> x, y = vke.meshgrid([1, 2, 3], [10, 20])
    >>> x.tolist(), y.tolist()
    ([[1, 2, 3], [1, 2, 3]], [[10, 10, 10], [20, 20, 20]])
    """
    if indexing not in ("xy", "ij"):
        raise InputError(f"meshgrid: indexing must be 'xy' or 'ij', not {indexing!r}.")
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    lines = [
        reshape(x, [x.size if a == axis else 1 for a in range(len(axes))])
        for x, axis in zip(as_arrays(*arrays), axes, strict=True)
    ]
    return tuple(map(copy, broadcast_arrays(*lines)))
