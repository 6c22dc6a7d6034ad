"""Operators that cut tensors apart, join them or surround them."""

from typing import Any, Literal

from vkengine import ops
from vkengine.array.array import Array
from vkengine.core import symbolic
from vkengine.core.errors import InputError
from vkengine.core.integers import ceil_div
from vkengine.core.shapes import as_axes, as_axis
from vkengine.core.symbolic import hints
from vkengine.onnx import limits
from vkengine.onnx.converters.registry import ArrayOrNumber, Ints, converts, evaluates
from vkengine.onnx.tracing import movement
from vkengine.onnx.tracing.values import OnnxTensor, is_plain
from vkengine.ops.manipulation import slice_axis

# What exporters write for "to the end", which onnxruntime honours in either direction.
_OPEN_ENDS = (2**31 - 1, 2**63 - 1)
_LONGEST_STEP = 2**31 - 1

_PadMode = Literal["constant", "reflect", "edge", "wrap"]


@converts("Slice", since=10)
@evaluates("Slice", since=10)
def slice_(
    x: OnnxTensor, starts: Ints, ends: Ints, axes: Ints | None = None, steps: Ints | None = None
) -> OnnxTensor:
    axes = as_axes(axes or range(len(starts)), x.ndim)
    steps = steps or (1,) * len(starts)
    if not len(starts) == len(ends) == len(axes) == len(steps):
        raise InputError("starts, ends, axes and steps differ in length.")
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        if step == 0:
            raise InputError("a step must not be 0.")
        if is_plain((start, end, step)) and (start, step) == (0, 1) and end in _OPEN_ENDS:
            continue
        if step < 0:  # Here ONNX differs from Python.
            start = symbolic.apply(max, start, -x.shape[axis])
            end = symbolic.apply(_end_backwards, end)
        step = symbolic.apply(min, symbolic.apply(max, step, -_LONGEST_STEP), _LONGEST_STEP)
        x = movement.slice_axis(x, axis, start, end, step)
    return x


def _end_backwards(end: int) -> int:
    return -(2**63) if end in _OPEN_ENDS else end


@converts("Slice")
@evaluates("Slice")
def _(x: OnnxTensor, *, starts: Ints, ends: Ints, axes: Ints | None = None) -> OnnxTensor:
    return slice_(x, starts, ends, axes)


@converts("Concat", since=4)
@evaluates("Concat", since=4)
def _(*parts: OnnxTensor, axis: int) -> OnnxTensor:
    return movement.concat(parts, axis)


@converts("Split", since=13)
@evaluates("Split", since=13)
def split_(
    x: OnnxTensor,
    lengths: Ints | None = None,
    *,
    axis: int = 0,
    num_outputs: int | None = None,
    outputs: int,
) -> tuple[OnnxTensor, ...]:
    axis = as_axis(axis, x.ndim)
    if not lengths:
        count, size = num_outputs or outputs, x.shape[axis]
        limits.NODES.check(count)
        each = ceil_div(size, count)
        lengths = tuple(symbolic.apply(_share, size, each, part) for part in range(count))
    return tuple(movement.split(x, axis, lengths))


def _share(size: int, each: int, part: int) -> int:
    return len(range(size)[part * each :][:each])


@converts("Split", since=2)
@evaluates("Split", since=2)
def _(
    x: OnnxTensor, *, axis: int = 0, split: Ints | None = None, outputs: int
) -> tuple[OnnxTensor, ...]:
    return split_(x, split, axis=axis, outputs=outputs)


@converts("Pad", since=11)
def pad(
    x: Array,
    pads: Ints,
    value: ArrayOrNumber | None = None,
    axes: Ints | None = None,
    *,
    mode: _PadMode = "constant",
) -> Array:
    axes = as_axes(axes, x.ndim)
    if len(pads) != 2 * len(axes):
        raise InputError(f"pads {pads} must have two numbers for each of {len(axes)} axes.")
    widths: list[Any] = [(0, 0)] * x.ndim
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        size = x.shape[axis]
        if before >= 0 and after >= 0:
            widths[axis] = (before, after)
            continue
        # Negative pads crop. One that is longer than the axis also eats into the other's border.
        total = before + size + after
        if total < 0:
            raise InputError(f"pads {pads} remove more than there is of shape {x.shape}.")
        end = symbolic.apply(max, size + after, 0)
        x = slice_axis(x, axis, symbolic.apply(max, -before, 0), end)
        leading = symbolic.apply(min, symbolic.apply(max, before, 0), total)
        widths[axis] = (leading, total - leading - x.shape[axis])
    if mode in ("reflect", "wrap"):  # Each repetition of the tensor is one more copy.
        for size, pair in zip(hints(x.shape), widths, strict=True):
            limits.LOOP_STEPS.check(sum(hints(pair)) // max(size, 1))
    if isinstance(value, Array):
        value = value.reshape(()) if value.size else None
    return ops.pad(x, widths, mode, 0 if value is None else value)


@converts("Pad", since=2)
def _(x: Array, *, pads: Ints, mode: _PadMode = "constant", value: float = 0.0) -> Array:
    return pad(x, pads, value, mode=mode)


@converts("Trilu", since=14)
def _(x: Array, k: int = 0, *, upper: bool = True) -> Array:
    return (ops.triu if upper else ops.tril)(x, k=k)
