"""Reductions and running totals."""

from collections.abc import Callable
from typing import TypeAlias

from vkengine.array.array import Array
from vkengine.array.conversion import asarray
from vkengine.core import dtypes
from vkengine.core.shapes import as_axis
from vkengine.onnx.converters.registry import Ints, converts
from vkengine.ops import elementwise, reductions, scans
from vkengine.ops.manipulation import flip, narrow, squeeze
from vkengine.ops.reductions import at_least_float32, reduced

# It keeps the reduced axes, and may return another dtype.
_Reducer: TypeAlias = Callable[[Array, Ints], Array]


def _reduces(name: str, axes_as_input_since: int = 18) -> Callable[[_Reducer], _Reducer]:
    def register(reduction: _Reducer) -> _Reducer:
        @converts(name, since=axes_as_input_since)
        def convert(
            x: Array, axes: Ints = (), *, keepdims: bool = True, noop_with_empty_axes: bool = False
        ) -> Array:
            if not axes and not noop_with_empty_axes:
                axes = tuple(range(x.ndim))
            result = asarray(reduction(x, axes), x.dtype)
            return result if keepdims else squeeze(result, axes)

        @converts(name)
        def _(x: Array, *, axes: Ints = (), keepdims: bool = True) -> Array:
            return convert(x, axes, keepdims=keepdims)

        return reduction

    return register


@_reduces("ReduceSum", axes_as_input_since=13)
def _sum(x: Array, axes: Ints) -> Array:
    return reduced("sum", x, axes)


@_reduces("ReduceProd")
def _(x: Array, axes: Ints) -> Array:
    return reduced("prod", x, axes)


@_reduces("ReduceMax")
def _(x: Array, axes: Ints) -> Array:
    return reduced("max", x, axes)


@_reduces("ReduceMin")
def _(x: Array, axes: Ints) -> Array:
    return reduced("min", x, axes)


@_reduces("ReduceMean")
def _(x: Array, axes: Ints) -> Array:
    if dtypes.is_float(x.dtype):
        return reduced("mean", x, axes)
    total, count = _sum(x, axes), reductions.count_along(x, axes)
    return elementwise.sign(total) * (abs(total) // count)  # rounds towards zero


@_reduces("ReduceL1")
def _(x: Array, axes: Ints) -> Array:
    return _sum(abs(x), axes)


@_reduces("ReduceL2")
def _(x: Array, axes: Ints) -> Array:
    return elementwise.sqrt(_sum(elementwise.square(at_least_float32(x)), axes))


@_reduces("ReduceSumSquare")
def _(x: Array, axes: Ints) -> Array:
    return _sum(elementwise.square(at_least_float32(x) if dtypes.is_float(x.dtype) else x), axes)


@_reduces("ReduceLogSum")
def _(x: Array, axes: Ints) -> Array:
    return elementwise.log(_sum(at_least_float32(x), axes))


@_reduces("ReduceLogSumExp")
def _(x: Array, axes: Ints) -> Array:
    return reductions.log_sum_exp(x, axes)


def _locates(name: str, find: Callable[..., Array]) -> None:
    @converts(name)
    def _(
        x: Array, *, axis: int = 0, keepdims: bool = True, select_last_index: bool = False
    ) -> Array:
        if select_last_index:
            return x.shape[axis] - 1 - find(flip(x, axis), axis, keepdims=keepdims)
        return find(x, axis, keepdims=keepdims)


_locates("ArgMax", reductions.argmax)
_locates("ArgMin", reductions.argmin)


def _accumulates(name: str, since: int, accumulate: Callable[..., Array]) -> None:
    @converts(name, since)
    def _(x: Array, axis: int, *, exclusive: bool = False, reverse: bool = False) -> Array:
        axis = as_axis(axis, x.ndim)
        flipped = (axis,) if reverse else ()
        totals = accumulate(flip(x, flipped), axis, x.dtype, include_initial=exclusive)
        return flip(narrow(totals, axis, 0, x.shape[axis]), flipped)


_accumulates("CumSum", 11, scans.cumulative_sum)
_accumulates("CumProd", 26, scans.cumulative_prod)
