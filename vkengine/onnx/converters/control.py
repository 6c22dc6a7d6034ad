"""If, Loop and Scan. A trace holds the branch that was taken, and loops written out in full."""

import itertools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from vkengine.core import dtypes
from vkengine.core.errors import InputError, UnsupportedError
from vkengine.core.shapes import as_axis
from vkengine.onnx import interpreter, limits, movement
from vkengine.onnx.graphs import Subgraph
from vkengine.onnx.registry import Ints, converts
from vkengine.onnx.stepping import finish_loop
from vkengine.onnx.types import ValueInfo
from vkengine.onnx.values import HostTensor, Tensor, Value

# Tracing this many nodes takes seconds. What remains of a longer loop goes step by step.
_NODES_UNROLLED = 20_000


@converts("If")
def _(condition: bool, *, then_branch: Subgraph, else_branch: Subgraph) -> tuple[Value, ...]:
    return tuple(interpreter.call(then_branch if condition else else_branch))


@converts("Loop")
def _(
    count: int | None = None, condition: bool | None = None, *initial: Value, body: Subgraph
) -> tuple[Value, ...]:
    carried, end = list(initial), 1 + len(initial)
    declared = body.graph.declared[end:]
    collected: list[list[Tensor]] = [[] for _ in declared]
    obeys_condition = condition is not None
    going: Any = HostTensor.of([condition if obeys_condition else True], dtypes.BOOL, ())
    with limits.LOOP_STEPS.tally() as add_steps:
        for step in itertools.count():
            is_open = obeys_condition and not isinstance(going, HostTensor)
            if is_open or step * body.graph.size > _NODES_UNROLLED:
                results = finish_loop(body, step, count, [going, *carried], obeys_condition)
                carried = results[: len(carried)]
                for parts, stack in zip(collected, results[len(carried) :], strict=False):
                    parts.append(stack)
                break
            if (count is not None and step >= count) or (
                obeys_condition and not going.numbers()[0]
            ):
                break
            add_steps(1)
            results = interpreter.call(
                body, HostTensor.of([step], dtypes.INT64, ()), going, *carried
            )
            if results[0] is going or not obeys_condition:  # Nothing can end this loop early.
                limits.LOOP_STEPS.check(sys.maxsize if count is None else count)
            going, carried = results[0], results[1:end]
            for parts, item in zip(collected, results[end:], strict=True):
                parts.append(movement.unsqueeze(item, [0]))
    stacks = [
        movement.concat(parts, 0) if parts else _without_steps(info, 0)
        for parts, info in zip(collected, declared, strict=True)
    ]
    return (*carried, *stacks)


@converts("Scan", since=9)
def scan(
    *inputs: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: Ints = (),
    scan_input_directions: Ints = (),
    scan_output_axes: Ints = (),
    scan_output_directions: Ints = (),
) -> tuple[Tensor, ...]:
    state: Sequence[Any] = inputs[:-num_scan_inputs]
    scanned = zip(
        inputs[-num_scan_inputs:],
        scan_input_axes or [0] * num_scan_inputs,
        scan_input_directions or [0] * num_scan_inputs,
        strict=True,
    )
    columns = [_slices(x, axis)[:: -1 if backwards else 1] for x, axis, backwards in scanned]
    if len(set(map(len, columns))) != 1:
        raise InputError(f"its inputs differ in length: {list(map(len, columns))}.")
    rows: list[list[Any]] = []
    with limits.LOOP_STEPS.tally() as add_steps:
        add_steps(len(columns[0]))
        for items in zip(*columns, strict=True):
            results = interpreter.call(body, *state, *items)
            state = results[: len(state)]
            rows.append(results[len(state) :])
    declared = body.graph.declared[len(state) :]
    stacks = []
    for i, info in enumerate(declared):
        axis = scan_output_axes[i] if scan_output_axes else 0
        order = rows[::-1] if scan_output_directions and scan_output_directions[i] else rows
        parts = [row[i] for row in order]
        stacks.append(movement.stack(parts, axis) if parts else _without_steps(info, axis))
    return (*state, *stacks)


@converts("Scan", since=8)
def _(
    lengths: Ints | None,
    *inputs: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    directions: Ints = (),
) -> tuple[Tensor, ...]:
    if lengths and any(length != inputs[-1].shape[1] for length in lengths):
        raise UnsupportedError("sequences of different lengths are not supported.")
    batch = [
        scan(*example, body=body, num_scan_inputs=num_scan_inputs, scan_input_directions=directions)
        for example in zip(*[_slices(x, 0) for x in inputs], strict=True)
    ]
    return tuple(movement.stack(parts, 0) for parts in zip(*batch, strict=True))


def _slices(x: Tensor, axis: int) -> list[Tensor]:
    axis = as_axis(axis, x.ndim)
    limits.LOOP_STEPS.check(x.shape[axis])
    return movement.unstack(x, axis)


def _without_steps(info: ValueInfo, axis: int) -> HostTensor:
    """What a loop that never ran has collected. Only the body's declaration can tell."""
    shape = [size if isinstance(size, int) else 0 for size in info.shape or ()]
    shape.insert(as_axis(axis, len(shape) + 1), 0)
    return HostTensor(np.empty(shape, info.dtype or dtypes.FLOAT32))
