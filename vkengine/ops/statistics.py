"""Order statistics and histograms."""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vkengine.array.array import Array, ArrayLike
from vkengine.array.conversion import asarray
from vkengine.array.dispatch import on_host
from vkengine.array.tracing import full_precision
from vkengine.core import dtypes
from vkengine.core.errors import InputError, InputTypeError
from vkengine.core.shapes import as_axes, as_shape
from vkengine.ops import reductions
from vkengine.ops.creation import full, zeros
from vkengine.ops.elementwise import floor, isnan, maximum, minimum, subtract, where
from vkengine.ops.indexing import scatter_elements, take_along_axis
from vkengine.ops.manipulation import moveaxis, permute_dims, reshape, stack
from vkengine.ops.reductions import Axes, as_floats, at_least_float32
from vkengine.ops.sorting import searchsorted, sort

__all__ = [
    "bincount", "histogram", "median", "nanmedian", "nanpercentile", "nanquantile", "percentile",
    "ptp", "quantile",
]  # fmt: skip

_FRACTION_BITS = 31  # A rank is below 2**31 too, so their product fits int64.


class Histogram(NamedTuple):
    counts: Array
    edges: Array


def ptp(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The largest element less the smallest. `axis` and `keepdims` are as for `sum`.

    >>> vke.ptp([3, 9, 4]).item()
    6
    """
    x = asarray(x)
    return subtract(*(f(x, axis, keepdims=keepdims) for f in (reductions.max, reductions.min)))


def quantile(x: ArrayLike, /, q: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The values below which the shares `q` of the elements lie, interpolated linearly.

    `q` runs from 0 to 1 and is read on the host; its axes come first in the result. Integers give
    float32. A NaN, or no element at all, gives NaN. `axis` and `keepdims` are as for `sum`.

    >>> vke.quantile([1, 2, 3, 5], [0.5, 1]).tolist()
    [2.5, 5.0]
    """
    return _quantiles(x, _shares(q, 1), axis, keepdims, skips_nan=False)


def percentile(
    x: ArrayLike, /, q: ArrayLike, axis: Axes = None, *, keepdims: bool = False
) -> Array:
    """`quantile`, with `q` from 0 to 100.

    >>> vke.percentile([1, 2, 3, 5], 25).item()
    1.75
    """
    return _quantiles(x, _shares(q, 100), axis, keepdims, skips_nan=False)


def median(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The middle element, or the mean of the middle two: `quantile` at one half.

    >>> vke.median([[1, 9, 2], [4, 4, 7]], axis=1).tolist()
    [2.0, 4.0]
    """
    return quantile(x, 0.5, axis, keepdims=keepdims)


def nanquantile(
    x: ArrayLike, /, q: ArrayLike, axis: Axes = None, *, keepdims: bool = False
) -> Array:
    """`quantile` of the elements that are not NaN.

    >>> vke.nanquantile([1, vke.nan, 3], 0.25).item()
    1.5
    """
    return _quantiles(x, _shares(q, 1), axis, keepdims, skips_nan=True)


def nanpercentile(
    x: ArrayLike, /, q: ArrayLike, axis: Axes = None, *, keepdims: bool = False
) -> Array:
    """`percentile` of the elements that are not NaN.

    >>> vke.nanpercentile([1, vke.nan, 3], 25).item()
    1.5
    """
    return _quantiles(x, _shares(q, 100), axis, keepdims, skips_nan=True)


def nanmedian(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """`median` of the elements that are not NaN.

    >>> vke.nanmedian([1, vke.nan, 3]).item()
    2.0
    """
    return nanquantile(x, 0.5, axis, keepdims=keepdims)


def _shares(q: ArrayLike, whole: int) -> NDArray[np.float64]:
    shares = np.asarray(q, np.float64) / whole
    if not np.all((shares >= 0) & (shares <= 1)):
        raise InputError(f"q must lie between 0 and {whole}, not {q!r}.")
    return np.asarray(shares)


def _quantiles(
    obj: ArrayLike, shares: NDArray[np.float64], axis: Axes, keepdims: bool, skips_nan: bool
) -> Array:
    x = as_floats(obj)
    axes = as_axes(axis, x.ndim)
    others = [a for a in range(x.ndim) if a not in axes]
    shape = [1 if a in axes else n for a, n in enumerate(x.shape) if keepdims or a in others]
    length = reductions.count_along(x, axes)
    if length == 0:
        return full((*shares.shape, *shape), np.nan, x.dtype, device=x.device)
    lines = sort(reshape(permute_dims(x, [*others, *axes]), (prod(shape), length)))
    counts = reductions.count_nonzero(~isnan(lines), -1, keepdims=True)  # NaN sorts last.
    last = maximum(counts - 1, 0)
    rank, fraction = _ranks(shares.ravel(), last, x.dtype)
    below = at_least_float32(take_along_axis(lines, rank))
    above = at_least_float32(take_along_axis(lines, minimum(rank + 1, last)))
    between = below * (1 - fraction) + above * fraction
    result = where((fraction == 0) | (below == above), below, between)
    if not skips_nan:
        result = where(counts < length, np.nan, result)
    return reshape(asarray(moveaxis(result, -1, 0), x.dtype), (*shares.shape, *shape))


def _ranks(shares: NDArray[np.float64], last: Array, dtype: dtypes.DType) -> tuple[Array, Array]:
    """The whole and the fractional part of `shares * last`.

    float32 could not tell the ranks of a long line apart, so the product is in fixed point.
    """
    if dtype == dtypes.FLOAT64:
        position = last * shares
        return asarray(position, dtypes.INT64), position - floor(position)
    one = 1 << _FRACTION_BITS
    high, low = np.divmod(np.int64(shares * one * one), one)
    position = last * high + ((last * low + one // 2) >> _FRACTION_BITS)
    return position >> _FRACTION_BITS, asarray(position & (one - 1), dtypes.FLOAT32) / one


def bincount(x: ArrayLike, /, weights: ArrayLike | None = None, minlength: int = 0) -> Array:
    """How often each of 0, 1, 2 and so on occurs in a vector, or the sum of its `weights`.

    The result reaches the largest element, or has `minlength`, so this waits for the GPU.

    >>> vke.bincount([1, 3, 1]).tolist()
    [0, 2, 0, 1]
    """
    x = asarray(x)
    if x.ndim != 1 or minlength < 0:
        raise InputError(
            f"bincount takes a vector and a minlength of 0 or more, not {x.shape} and {minlength}."
        )
    if x.dtype.kind not in "biu" and x.size != 0:
        raise InputTypeError(f"bincount counts integers, not {x.dtype}.")
    x = asarray(x, dtypes.INT64)
    (length,) = on_host(_bins_to_reach, _extremes(x), minlength)
    if weights is not None:
        weights = at_least_float32(asarray(weights, device=x.device))
    return _totals(x, weights, length)


def _extremes(x: Array) -> Array:
    """Of no elements, the first is the larger."""
    return stack([reductions.reduced(op, x, None, keepdims=False) for op in ("min", "max")])


def _bins_to_reach(extremes: Array, fewest: int) -> list[int]:
    lowest, highest = extremes.tolist()
    if lowest < 0:
        raise InputError(f"bincount cannot count the negative number {lowest}.")
    return [max(highest + 1, fewest)]


def _totals(bins: Array, weights: ArrayLike | None, length: int) -> Array:
    """Elements whose bin is `length` are left out."""
    values = asarray(1 if weights is None else weights, device=bins.device)
    if weights is not None and values.shape != bins.shape:
        raise InputError(f"weights of shape {values.shape} do not match shape {bins.shape}.")
    values = asarray(values, dtypes.accumulator(values.dtype))
    blank = zeros(length, values.dtype, device=bins.device)
    return scatter_elements(blank, bins.ravel(), values.ravel(), 0, "add")


def histogram(
    x: ArrayLike,
    /,
    bins: ArrayLike = 10,
    range: Sequence[float] | None = None,
    density: bool = False,
    weights: ArrayLike | None = None,
) -> Histogram:
    """How many elements, or how much of `weights`, each bin holds, and the bins' edges.

    `bins` is a number of equal bins over `range`, or their ascending edges. Only the last bin
    includes its upper edge. `density` scales the result so that its integral is 1. If the edges
    are an Array, or follow from the extremes of `x`, this waits for the GPU.

    >>> counts, edges = vke.histogram([1, 2, 2, 5], bins=2)
    >>> counts.tolist(), edges.tolist()
    ([3, 1], [1.0, 3.0, 5.0])
    """
    x = asarray(x)
    exact = dtypes.INT64 if dtypes.can_cast(x.dtype, dtypes.INT64) else at_least_float32(x).dtype
    x = asarray(x, exact)
    if isinstance(bins, Array):
        tables = on_host(lambda edges: _bin_tables(edges.numpy(), None, exact, edges.device), bins)
    elif np.ndim(bins) == 0 and range is None and x.size != 0:
        tables = on_host(partial(_spanning_tables, as_shape([bins])[0]), _extremes(x))
    else:
        tables = _bin_tables(bins, range, exact, x.device)
    edges, starts, end = tables
    place = searchsorted(starts, x, "right") - 1
    counts = _totals(where((place >= 0) & (x <= end), place, starts.size), weights, starts.size)
    if density:
        counts = counts / (edges[1:] - edges[:-1]) / reductions.sum(counts)
    return Histogram(counts, edges)


def scaled_counts(x: Array, bins: int, low: float, high: float) -> Array:
    """PyTorch's `histc`, which finds an element's bin by scaling it, not by comparing with edges.

    Equal bounds stand for the extremes of `x`, and then this waits for the GPU.
    """
    if bins < 1:
        raise InputError(f"a histogram needs at least one bin, not {bins}.")
    with full_precision():
        x = at_least_float32(x)
        if low == high and x.size != 0:
            (span,) = on_host(lambda ends: [_span(ends.tolist(), ends)], _extremes(x))
        else:
            span = _span([low, high], x)
        first, last = span[0], span[1]
        place = minimum((x - first) * bins // (last - first), bins - 1)
        return _totals(asarray(where((x >= first) & (x <= last), place, bins), int), None, bins)


def _span(ends: list[float], like: Array) -> Array:
    low, high = ends
    if not -np.inf < low <= high < np.inf:
        raise InputError(f"a histogram needs a finite, ascending range, not {low} to {high}.")
    margin = int(low == high)
    return asarray([low - margin, high + margin], like.dtype, device=like.device)


def _spanning_tables(bins: int, extremes: Array) -> list[Array]:
    return _bin_tables(bins, tuple(extremes.numpy()), extremes.dtype, extremes.device)


def _bin_tables(bins: Any, span: Any, dtype: dtypes.DType, device: Any) -> list[Array]:
    """The edges, the least value of `dtype` in each bin, and the greatest in the last one."""
    if isinstance(bins, str):
        raise InputError(f"histogram: bins must be a number or the edges, not {bins!r}.")
    try:
        edges = np.histogram_bin_edges(np.empty(0, dtype), bins, span)
    except (TypeError, ValueError) as error:
        raise InputError(f"histogram: {error}.") from None
    if len(edges) < 2:
        raise InputError(f"histogram: a bin needs two edges, not {len(edges)}.")
    starts, end = _rounded_up(edges[:-1], dtype), -_rounded_up(np.array([-edges[-1].item()]), dtype)
    shown = edges.astype(dtypes.promote([dtype, dtypes.FLOAT32]))
    return [asarray(table, device=device) for table in (shown, starts, end.reshape(()))]


def _rounded_up(values: NDArray[Any], dtype: dtypes.DType) -> NDArray[Any]:
    if dtypes.is_float(dtype):
        near = values.astype(dtype)
        return np.where(near < values, np.nextafter(near, dtype.type(np.inf)), near)
    largest = np.nextafter(2.0**63, 0)
    whole = np.ceil(values).clip(-largest, largest) if dtypes.is_float(values.dtype) else values
    return np.asarray(whole, dtype)
