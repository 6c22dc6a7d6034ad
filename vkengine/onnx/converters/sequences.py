"""Sequences and optionals. They exist only while tracing, as lists and None."""

from typing import Any

from vkengine.core import dtypes
from vkengine.core.errors import InputError, InputIndexError
from vkengine.core.shapes import as_axis
from vkengine.onnx import limits
from vkengine.onnx.converters.registry import converts
from vkengine.onnx.tracing import interpreter, movement
from vkengine.onnx.tracing.graphs import Subgraph
from vkengine.onnx.tracing.values import HostTensor, OnnxTensor, OnnxValue


@converts("SequenceEmpty", since=11)
def _(*, dtype: int = 1) -> list[OnnxTensor]:
    return []


@converts("SequenceConstruct", since=11)
def _(*items: OnnxTensor) -> list[OnnxTensor]:
    return list(items)


@converts("SequenceLength", since=11)
def _(items: list[OnnxTensor]) -> HostTensor:
    return HostTensor.of([len(items)], dtypes.INT64, ())


@converts("SequenceAt", since=11)
def _(items: list[OnnxTensor], position: int) -> OnnxTensor:
    return items[_checked(position, items)]


@converts("SequenceInsert", since=11)
def _(items: list[OnnxTensor], item: OnnxTensor, position: int | None = None) -> list[OnnxTensor]:
    at = len(items) if position is None or position == len(items) else _checked(position, items)
    return [*items[:at], item, *items[at:]]


@converts("SequenceErase", since=11)
def _(items: list[OnnxTensor], position: int = -1) -> list[OnnxTensor]:
    at = _checked(position, items)
    return items[:at] + items[at + 1 :]


def _checked(position: int, items: list[OnnxTensor]) -> int:
    if not -len(items) <= position < len(items):
        raise InputIndexError(f"position {position} is outside a sequence of {len(items)} items.")
    return int(position) % len(items)


@converts("ConcatFromSequence", since=11)
def _(items: list[OnnxTensor], *, axis: int, new_axis: bool = False) -> OnnxTensor:
    return (movement.stack if new_axis else movement.concat)(items, axis)


@converts("SplitToSequence", since=11)
def _(
    x: OnnxTensor, split: HostTensor | None = None, *, axis: int = 0, keepdims: bool = True
) -> list[OnnxTensor]:
    axis = as_axis(axis, x.ndim)
    if split is not None and split.ndim:
        return movement.split(x, axis, split.numbers())
    each = 1 if split is None else split.numbers()[0]
    if each <= 0:
        raise InputError(f"parts cannot have length {each}.")
    whole, rest = x.shape[axis] // each, x.shape[axis] % each
    limits.NODES.check(whole)
    if split is None and not keepdims:
        return movement.unstack(x, axis)
    return movement.split(x, axis, [each] * int(whole) + [rest] * bool(rest))


@converts("SequenceMap", since=17)
def _(items: list[OnnxTensor], *others: OnnxValue, body: Subgraph) -> tuple[list[Any], ...]:
    columns = [x if isinstance(x, list) else [x] * len(items) for x in others]
    if any(len(column) != len(items) for column in columns):
        raise InputError("its sequences differ in length.")
    rows = [interpreter.call(body, *row) for row in zip(items, *columns, strict=True)]
    return tuple([row[i] for row in rows] for i in range(len(body.graph.outputs)))


@converts("Optional", since=15)
def _(element: OnnxValue = None, *, type: str = "") -> OnnxValue:
    return element


@converts("OptionalHasElement", since=15)
def _(optional: OnnxValue = None) -> HostTensor:
    return HostTensor.of([optional is not None], dtypes.BOOL, ())


@converts("OptionalGetElement", since=15)
def _(optional: OnnxValue) -> OnnxValue:
    if optional is None:
        raise InputError("the optional is empty.")
    return optional
