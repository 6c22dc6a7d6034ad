"""If, Loop and Scan. A trace holds the branch that was taken, and loops written out in full."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from vkengine.array.array import Array
from vkengine.core import dtypes
from vkengine.core.errors import InputError, ModelError, UnsupportedError
from vkengine.core.shapes import as_axis
from vkengine.onnx import limits
from vkengine.onnx.converters.registry import Ints, converts
from vkengine.onnx.tracing import interpreter, movement
from vkengine.onnx.tracing.graphs import Subgraph
from vkengine.onnx.tracing.host_loops import run_host_loop
from vkengine.onnx.tracing.values import HostTensor, OnnxTensor, OnnxValue
from vkengine.onnx.types import ValueInfo

# Tracing this many nodes takes seconds. Longer loops go step by step.
_NODES_UNROLLED = 20_000

_Step: TypeAlias = Callable[..., list[Any]]


@converts("If")
def _(condition: bool, *, then_branch: Subgraph, else_branch: Subgraph) -> tuple[OnnxValue, ...]:
    return tuple(interpreter.call(then_branch if condition else else_branch))


@converts("Loop")
def _(
    count: int = sys.maxsize, condition: bool = True, *initial: OnnxValue, body: Subgraph
) -> tuple[OnnxValue, ...]:
    """As in onnxruntime, the body's condition counts even if the node has none."""
    state: list[Any] = [HostTensor.of([condition], dtypes.BOOL, ()), *initial]
    declared = body.graph.declared[len(state) :]
    collected: list[list[OnnxTensor]] = [[] for _ in declared]
    number = 0
    with limits.LOOP_STEPS.tally() as add_steps:
        while isinstance(going := state[0], HostTensor) and _is_unrolled(body, number):
            if number >= count or not going.numbers()[0]:
                break
            add_steps(1)
            results = interpreter.call(body, HostTensor.of([number], dtypes.INT64, ()), *state)
            if results[0] is going:  # Nothing can end this loop early.
                limits.LOOP_STEPS.check(count)
            state, number = results[: len(state)], number + 1
            row: list[Any] = results[len(state) :]
            for parts, item in zip(collected, row, strict=True):
                parts.append(movement.unsqueeze(item, [0]))
        else:
            rest = run_host_loop(partial(_loop_from, number), body, count, state)
            state = rest[: len(state)]
            for parts, stack in zip(collected, rest[len(state) :], strict=False):
                parts.append(stack)
    stacks = [
        movement.concat(parts, 0) if parts else _without_steps(info, 0)
        for parts, info in zip(collected, declared, strict=True)
    ]
    return (*state[1:], *stacks)


def _loop_from(first: int, step: _Step, count: int, *initial: Array) -> list[OnnxValue]:
    """The last condition and carried values, then the stacked outputs if any step ran."""
    state, rows = list(initial), []
    with limits.LOOP_STEPS.tally() as add_steps:
        for number in range(first, count):
            if not state[0].numpy().item():
                break
            add_steps(1)
            results = step(np.array(number, np.int64), *state)
            state = results[: len(state)]
            rows.append(results[len(state) :])
    return [*state, *(movement.stack(parts, 0) for parts in zip(*rows, strict=True))]


@converts("Scan", since=9)
def scan(
    *inputs: OnnxTensor,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: Ints = (),
    scan_input_directions: Ints = (),
    scan_output_axes: Ints = (),
    scan_output_directions: Ints = (),
) -> tuple[OnnxTensor, ...]:
    if not 0 < num_scan_inputs <= len(inputs):
        raise ModelError(f"it cannot scan {num_scan_inputs} of {len(inputs)} inputs.")
    carried = len(inputs) - num_scan_inputs
    declared = body.graph.declared[carried:]
    input_axes = scan_input_axes or [0] * num_scan_inputs
    input_directions = scan_input_directions or [0] * num_scan_inputs
    output_axes = scan_output_axes or [0] * len(declared)
    output_directions = scan_output_directions or [0] * len(declared)
    lengths = [
        x.shape[as_axis(axis, x.ndim)] for x, axis in zip(inputs[carried:], input_axes, strict=True)
    ]
    if any(length != lengths[0] for length in lengths):
        raise InputError(f"its inputs differ in length: {lengths}.")
    if lengths[0] == 0:
        return (*inputs[:carried], *map(_without_steps, declared, output_axes))

    def loop(step: _Step, count: int, *values: OnnxTensor) -> list[OnnxTensor]:
        state, rows = list(values[:carried]), []
        with limits.LOOP_STEPS.tally() as add_steps:
            add_steps(int(count))
            columns = [
                _directed(movement.unstack(x, as_axis(axis, x.ndim)), backwards)
                for x, axis, backwards in zip(
                    values[carried:], input_axes, input_directions, strict=True
                )
            ]
            for items in zip(*columns, strict=True):
                results = step(*state, *items)
                state = results[:carried]
                rows.append(results[carried:])
        outputs = zip(zip(*rows, strict=True), output_axes, output_directions, strict=True)
        return [*state, *(movement.stack(_directed(x, back), axis) for x, axis, back in outputs)]

    if _is_unrolled(body, lengths[0]):
        return tuple(loop(partial(interpreter.call, body), lengths[0], *inputs))
    return tuple(run_host_loop(loop, body, lengths[0], inputs))


@converts("Scan", since=8)
def _(
    lengths: Ints | None,
    *inputs: OnnxTensor,
    body: Subgraph,
    num_scan_inputs: int,
    directions: Ints = (),
) -> tuple[OnnxTensor, ...]:
    if lengths and any(length != inputs[-1].shape[1] for length in lengths):
        raise UnsupportedError("sequences of different lengths are not supported.")
    limits.LOOP_STEPS.check(max(x.shape[0] for x in inputs))
    batch = [
        scan(*example, body=body, num_scan_inputs=num_scan_inputs, scan_input_directions=directions)
        for example in zip(*[movement.unstack(x, 0) for x in inputs], strict=True)
    ]
    return tuple(movement.stack(parts, 0) for parts in zip(*batch, strict=True))


def _is_unrolled(body: Subgraph, steps: int) -> bool:
    return steps * body.graph.size <= _NODES_UNROLLED


def _directed(items: Sequence[OnnxTensor], backwards: int) -> Sequence[OnnxTensor]:
    return items[::-1] if backwards else items


def _without_steps(info: ValueInfo, axis: int) -> HostTensor:
    """What a loop that never ran has collected. Only the body's declaration can tell."""
    shape = [size if isinstance(size, int) else 0 for size in info.shape or ()]
    shape.insert(as_axis(axis, len(shape) + 1), 0)
    return HostTensor(np.empty(shape, info.dtype or dtypes.FLOAT32))
