"""Running totals, and the differences that undo them."""

from numpy.typing import DTypeLike

from vkengine.array.array import Array, ArrayLike
from vkengine.array.complex import by_parts
from vkengine.array.conversion import asarray
from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.indexed import resized
from vkengine.compiler.primitives.reduce import Scan
from vkengine.core import dtypes
from vkengine.core.dtypes import accumulator
from vkengine.core.errors import InputError
from vkengine.core.shapes import as_axis
from vkengine.ops.creation import full
from vkengine.ops.elementwise import isnan, where
from vkengine.ops.indexing import positions_along, take_along_axis
from vkengine.ops.manipulation import broadcast_to, concat, reshape, slice_axis

__all__ = ["cumprod", "cumsum", "cumulative_prod", "cumulative_sum", "diff"]


def cumulative_sum(
    x: ArrayLike,
    /,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    *,
    include_initial: bool = False,
) -> Array:
    """Running sums along an axis, which a vector need not name. Dtypes are as for `sum`.

    `include_initial` puts a zero first.

    >>> vke.cumulative_sum([1, 2, 3]).tolist()
    [1, 3, 6]
    """
    return _running("add", 0, x, axis, dtype, include_initial)


def cumulative_prod(
    x: ArrayLike,
    /,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    *,
    include_initial: bool = False,
) -> Array:
    """Running products along an axis, which a vector need not name. Dtypes are as for `prod`.

    `include_initial` puts a one first.

    >>> vke.cumulative_prod([2, 3, 4]).tolist()
    [2, 6, 24]
    """
    return _running("multiply", 1, x, axis, dtype, include_initial)


def cumsum(x: ArrayLike, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """`cumulative_sum` along an axis, or of the flattened array.

    >>> vke.cumsum([[1, 2], [3, 4]]).tolist()
    [1, 3, 6, 10]
    """
    return cumulative_sum(asarray(x).ravel() if axis is None else x, axis, dtype)


def cumprod(x: ArrayLike, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """`cumulative_prod` along an axis, or of the flattened array.

    >>> vke.cumprod([[1, 2], [3, 4]]).tolist()
    [1, 2, 6, 24]
    """
    return cumulative_prod(asarray(x).ravel() if axis is None else x, axis, dtype)


def running_extremes(op: str, x: Array, axis: int) -> tuple[Array, Array]:
    """The "maximum" or "minimum" so far, and the latest place where it lies. NaN beats all."""
    axis = as_axis(axis, x.ndim)
    numbers = asarray(x, dtypes.UINT8) if x.dtype == dtypes.BOOL else x
    extremes = apply(Scan(op, axis, numbers.dtype), numbers)
    records = where((numbers == extremes) | isnan(numbers), positions_along(x, axis), 0)
    places = apply(Scan("maximum", axis, records.dtype), records)
    return take_along_axis(x, places, axis), places


def _running(
    op: str,
    initial: int,
    x: ArrayLike,
    axis: int | None,
    dtype: DTypeLike | None,
    include_initial: bool,
) -> Array:
    x = asarray(x, dtype)
    if axis is None:
        if x.ndim > 1:
            raise InputError(f"a running total of an array of shape {x.shape} needs an axis.")
        x, axis = reshape(x, x.size), 0
    axis = as_axis(axis, x.ndim)
    if x.dtype.kind == "c" and op == "add":
        return by_parts(lambda part: _running(op, initial, part, axis, None, include_initial), x)
    keeps_dtype = dtypes.is_float(x.dtype) or (dtype is not None and x.dtype != dtypes.BOOL)
    if x.dtype.kind == "c":
        totals = _complex_products(x, axis)
    else:
        scan = Scan(op, axis, x.dtype if keeps_dtype else accumulator(x.dtype))
        totals = asarray(apply(scan, x), dtype)
    if not include_initial:
        return totals
    start = full(resized(x.shape, axis, 1), initial, totals.dtype, device=x.device)
    return concat([start, totals], axis)


def _complex_products(z: Array, axis: int) -> Array:
    """Each step doubles the number of factors that an element has gathered."""
    z, reach = z.copy(), 1
    while reach < z.shape[axis]:
        products = slice_axis(z, axis, None, -reach) * slice_axis(z, axis, reach)
        z, reach = concat([slice_axis(z, axis, None, reach), products], axis), 2 * reach
    return z


def diff(
    x: ArrayLike,
    /,
    n: int = 1,
    axis: int = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> Array:
    """The differences of neighbours along an axis, taken `n` times, after extending the ends.

    `prepend` and `append` are numbers or arrays. Booleans give whether neighbours differ.

    >>> vke.diff([1, 4, 9], prepend=0).tolist()
    [1, 3, 5]
    """
    x = asarray(x)
    axis = as_axis(axis, x.ndim)
    if n < 0:
        raise InputError(f"diff: n cannot be {n}.")
    if n > 0 and (prepend is not None or append is not None):
        parts = [
            asarray(part, device=x.device) for part in (prepend, x, append) if part is not None
        ]
        edge = resized(x.shape, axis, 1)
        x = concat([part if part.ndim else broadcast_to(part, edge) for part in parts], axis)
    for _ in range(n):
        later, earlier = slice_axis(x, axis, 1), slice_axis(x, axis, None, -1)
        x = later != earlier if x.dtype == dtypes.BOOL else later - earlier
    return x
