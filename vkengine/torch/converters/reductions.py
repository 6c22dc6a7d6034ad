"""Reductions, scans, sorting and searching."""

from collections.abc import Callable
from typing import Any

from vkengine import ops
from vkengine.array.array import Array
from vkengine.array.tracing import full_precision
from vkengine.core import dtypes
from vkengine.core.dtypes import DType
from vkengine.ops import linalg, nn, reductions, scans, sorting, statistics
from vkengine.torch.converters.registry import Ints, converts

Dims = int | Ints | None


def _axes(dims: Dims) -> Dims:
    """An empty list means all."""
    return dims if isinstance(dims, int) or dims else None


def _reduction(function: Callable[..., Array]) -> Callable[..., Array]:
    def convert(x: Array, dims: Dims = None, keepdim: bool = False) -> Array:
        return function(x, _axes(dims), keepdims=keepdim)

    return convert


for _names, _function in {
    "amax max": ops.max,
    "amin min": ops.min,
    "argmax": ops.argmax,
    "argmin": ops.argmin,
}.items():
    converts(*_names.split(), scalars_as_vectors=True)(_reduction(_function))


@converts("any", "any.dim", "any.dims", scalars_as_vectors=True)
def _(x: Array, dims: Dims = None, keepdim: bool = False) -> Array:
    return ops.any(x, dims, keepdims=keepdim)


@converts("all", "all.dim", "all.dims", scalars_as_vectors=True)
def _(x: Array, dims: Dims = None, keepdim: bool = False) -> Array:
    return ops.all(x, dims, keepdims=keepdim)


@converts("sum", "sum.dim_IntList", scalars_as_vectors=True)
def _(x: Array, dims: Dims = None, keepdim: bool = False, *, out: DType) -> Array:
    is_counted = out == dtypes.INT64 and x.dtype.kind in "biu"  # `sum` widens these by itself.
    return ops.sum(x if is_counted else ops.asarray(x, out), _axes(dims), keepdims=keepdim)


@converts("prod", "prod.dim_int", scalars_as_vectors=True)
def _(x: Array, dims: Dims = None, keepdim: bool = False, *, out: DType) -> Array:
    return ops.prod(ops.asarray(x, out), _axes(dims), keepdims=keepdim)


@converts("mean", "mean.dim", scalars_as_vectors=True)
def _(x: Array, dims: Dims = None, keepdim: bool = False, *, out: DType) -> Array:
    return ops.mean(ops.asarray(x, out), _axes(dims), keepdims=keepdim)


@converts("var.correction", scalars_as_vectors=True)
def _variance(x: Array, dims: Dims, *, correction: float | None, keepdim: bool) -> Array:
    correction = 1 if correction is None else correction
    return ops.var(x, _axes(dims), correction=correction, keepdims=keepdim)


@converts("var_mean.correction", scalars_as_vectors=True)
def _(x: Array, dims: Dims, *, correction: float | None, keepdim: bool) -> tuple[Array, Array]:
    variance = _variance(x, dims, correction=correction, keepdim=keepdim)
    return variance, ops.mean(x, _axes(dims), keepdims=keepdim)


@converts("linalg_vector_norm", scalars_as_vectors=True)
def _(x: Array, order: float, dims: Dims, keepdim: bool, *, out: DType) -> Array:
    x = x if x.dtype.kind == "c" else ops.asarray(x, out)
    return linalg.vector_norm(x, axis=_axes(dims), keepdims=keepdim, ord=order)


@converts("max.dim", scalars_as_vectors=True)
def _(x: Array, dim: int, keepdim: bool) -> tuple[Array, Array]:
    return ops.max(x, dim, keepdims=keepdim), ops.argmax(x, dim, keepdims=keepdim)


@converts("min.dim", scalars_as_vectors=True)
def _(x: Array, dim: int, keepdim: bool) -> tuple[Array, Array]:
    return ops.min(x, dim, keepdims=keepdim), ops.argmin(x, dim, keepdims=keepdim)


@converts("cumsum", scalars_as_vectors=True)
def _(x: Array, dim: int, *, out: DType) -> Array:
    return ops.cumsum(ops.asarray(x, out), dim)


@converts("cumprod", scalars_as_vectors=True)
def _(x: Array, dim: int, *, out: DType) -> Array:
    return ops.cumprod(ops.asarray(x, out), dim)


@converts("cummax", scalars_as_vectors=True)
def _(x: Array, dim: int) -> tuple[Array, Array]:
    return scans.running_extremes("maximum", x, dim)


@converts("cummin", scalars_as_vectors=True)
def _(x: Array, dim: int) -> tuple[Array, Array]:
    return scans.running_extremes("minimum", x, dim)


@converts("_softmax", scalars_as_vectors=True)
def _(x: Array, dim: int, _: bool, *, out: DType) -> Array:
    return nn.softmax(ops.asarray(x, out), dim)


@converts("_log_softmax", scalars_as_vectors=True)
def _(x: Array, dim: int, _: bool, *, out: DType) -> Array:
    return nn.log_softmax(ops.asarray(x, out), dim)


@converts("sort", scalars_as_vectors=True)
def _sort(x: Array, dim: int, descending: bool) -> tuple[Array, Array]:
    order = ops.argsort(x, dim, descending=descending)
    return ops.take_along_axis(x, order, dim), order


@converts("sort.stable", scalars_as_vectors=True)
def _(x: Array, *, stable: bool | None, dim: int, descending: bool) -> tuple[Array, Array]:
    return _sort(x, dim, descending)


@converts("topk", scalars_as_vectors=True)
def _(x: Array, k: int, dim: int, largest: bool, _sorted: bool) -> Any:
    return ops.top_k(x, k, dim, largest=largest)


@converts("kthvalue", scalars_as_vectors=True)
def _kth(x: Array, k: int, dim: int, keepdim: bool) -> list[Array]:
    parts = [ops.take(part, [k - 1], dim) for part in _sort(x, dim, False)]
    return parts if keepdim else [ops.squeeze(part, dim) for part in parts]


@converts("median.dim", scalars_as_vectors=True)
def _median(x: Array, dim: int, keepdim: bool) -> list[Array]:
    """The lower of two middle elements, or the first NaN."""
    has_nan = ops.any(ops.isnan(x), dim, keepdims=keepdim)
    middle = _kth(x, (x.shape[dim] + 1) // 2, dim, keepdim)
    nans = ops.max(x, dim, keepdims=keepdim), ops.argmax(x, dim, keepdims=keepdim)
    return [ops.where(has_nan, *pair) for pair in zip(nans, middle, strict=True)]


@converts("median")
def _(x: Array) -> Array:
    return _median(x.ravel(), 0, False)[0] if x.size else ops.asarray(float("nan"))


@converts("searchsorted.Tensor", "searchsorted.Scalar")
def _(
    ordered: Array, values: Any, *, out_int32: bool, right: bool, side: str | None, sorter: Any
) -> Array:
    is_right = right or side == "right"
    if ordered.ndim == 1:
        return ops.searchsorted(ordered, values, "right" if is_right else "left", sorter)
    lines = ordered if sorter is None else ops.take_along_axis(ordered, sorter, -1)
    return sorting.search_lines(lines, values, is_right)


@converts("bucketize.Tensor", "bucketize.Scalar")
def _(values: Any, bounds: Array, *, out_int32: bool, right: bool) -> Array:
    return ops.searchsorted(bounds, values, "right" if right else "left")


@converts("_unique2")
def _(x: Array, _sorted: bool, has_inverse: bool, has_counts: bool) -> tuple[Array | None, ...]:
    values, _, inverse, counts = ops.unique_all(x)
    return values, inverse if has_inverse else None, counts if has_counts else None


@converts("bincount")
def _(x: Array, weights: Array | None, minlength: int) -> Array:
    return ops.bincount(x, weights, minlength)


converts("histc")(statistics.scaled_counts)


@converts("logsumexp", scalars_as_vectors=True)
def _(x: Array, dims: Ints, keepdim: bool, *, out: DType) -> Array:
    with full_precision():
        total = reductions.log_sum_exp(ops.asarray(x, out), _axes(dims))
    return total if keepdim else ops.squeeze(total, _axes(dims))
