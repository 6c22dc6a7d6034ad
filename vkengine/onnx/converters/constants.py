"""Tensors that come from attributes and shapes, and the host's ways of picking from them."""

from functools import partial, reduce
from math import prod
from typing import Any

import numpy as np

from vkengine import ops
from vkengine.array.array import Array
from vkengine.core import dtypes, symbolic
from vkengine.core.errors import InputError, InputIndexError, ModelError
from vkengine.core.shapes import as_axes, as_axis
from vkengine.onnx.converters.registry import Floats, Ints, converts, evaluates
from vkengine.onnx.tracing import movement
from vkengine.onnx.tracing.arithmetic import compute
from vkengine.onnx.tracing.values import SMALL, HostTensor, OnnxTensor, is_plain
from vkengine.onnx.types import ElementType, dtype_of

_ZERO = HostTensor(np.zeros(1, np.float32))


@converts("Constant")
@evaluates("Constant")
def _(
    *,
    value: HostTensor | None = None,
    sparse_value: HostTensor | None = None,
    value_float: float | None = None,
    value_floats: Floats | None = None,
    value_int: int | None = None,
    value_ints: Ints | None = None,
) -> HostTensor:
    given = [x for x in (value, sparse_value) if x is not None]
    given += [HostTensor(np.array(x, np.int64)) for x in (value_int, value_ints) if x is not None]
    given += [
        HostTensor(np.array(x, np.float32)) for x in (value_float, value_floats) if x is not None
    ]
    if len(given) != 1:
        raise ModelError(f"it must have one value, not {len(given)}.")
    return given[0]


@converts("ConstantOfShape", since=9)
@evaluates("ConstantOfShape", since=9)
def _(shape: Ints, *, value: HostTensor = _ZERO) -> OnnxTensor:
    return movement.broadcast(value.reshaped(()), shape)


@converts("EyeLike", since=9)
def _(x: OnnxTensor, *, dtype: ElementType | None = None, k: int = 0) -> Array:
    rows, columns = x.shape
    return ops.eye(rows, columns, k=k, dtype=x.dtype if dtype is None else dtype_of(dtype))


@converts("Shape")
def _(x: OnnxTensor, *, start: int = 0, end: int | None = None) -> HostTensor:
    return HostTensor.of(x.shape[start:end], dtypes.INT64)


@converts("Size")
def _(x: OnnxTensor) -> HostTensor:
    return HostTensor.of([prod(x.shape)], dtypes.INT64, ())


@evaluates("Range", since=11)
def _(start: HostTensor, limit: HostTensor, delta: HostTensor, *, stash_type: int = 1) -> Any:
    numbers = [number for x in (start, limit, delta) for number in x.numbers()]
    if start.dtype.kind != "i" or not is_plain(numbers):
        return NotImplemented  # A symbolic length would need a guard.
    first, last, step = numbers
    if step == 0:
        raise InputError("delta must not be 0.")
    steps = range(first, last, step)
    return NotImplemented if steps[SMALL:] else HostTensor.of(steps, start.dtype)


@evaluates("Gather")
def _(x: HostTensor, indices: HostTensor, *, axis: int = 0) -> Any:
    axis = as_axis(axis, x.ndim)
    size = x.shape[axis]
    if indices.is_symbolic:
        if x.ndim != 1:
            return NotImplemented
        picked = [symbolic.apply(_pick, index, *x.numbers()) for index in indices.numbers()]
        return HostTensor.of(picked, x.dtype, indices.shape)
    for index in indices.numbers():
        _pick(index, *range(size))
    return HostTensor(x.data.take(indices.data.ravel(), axis), x.dtype).reshaped(
        (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    )


def _pick(index: int, *numbers: Any) -> Any:
    if not -len(numbers) <= index < len(numbers):
        raise InputIndexError(f"index {index} is out of range for an axis of size {len(numbers)}.")
    return numbers[index]


def _register_reduction(operator: str, function: Any, axes_input_since: int) -> None:
    @evaluates(operator, axes_input_since)
    def with_input(
        x: HostTensor,
        axes: Ints | None = None,
        *,
        keepdims: bool = True,
        noop_with_empty_axes: bool = False,
    ) -> Any:
        if not axes and noop_with_empty_axes:
            return x
        if x.size == 0 or dtypes.is_half(x.dtype) or len(as_axes(axes or None, x.ndim)) != x.ndim:
            return NotImplemented
        elements = [HostTensor.of([number], x.dtype, ()) for number in x.numbers()]
        total = reduce(partial(compute, function, dtype=x.dtype), elements)
        return total.reshaped((1,) * x.ndim if keepdims else ())

    @evaluates(operator)
    def _(x: HostTensor, *, axes: Ints | None = None, keepdims: bool = True) -> Any:
        return with_input(x, axes, keepdims=keepdims)


_register_reduction("ReduceMax", np.maximum, axes_input_since=18)
_register_reduction("ReduceMin", np.minimum, axes_input_since=18)
_register_reduction("ReduceProd", np.multiply, axes_input_since=18)
_register_reduction("ReduceSum", np.add, axes_input_since=13)
