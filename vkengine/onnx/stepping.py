"""Loops that cannot be written out while tracing, since data decides when they end.

The body is compiled once, and the host replays it step by step in every run.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vkengine import frontend
from vkengine.frontend import dispatch, trees
from vkengine.frontend.array import Array
from vkengine.frontend.compiled import Compiled
from vkengine.graph.trace import current
from vkengine.onnx import interpreter, limits
from vkengine.onnx.graphs import Subgraph
from vkengine.onnx.values import HostTensor, Value, to_arrays

_NO_COUNT = 2**63 - 1
# How a value's arrays are laid out in a flat list, unless it is a sequence: then by its length.
_TENSOR, _NOTHING = -1, -2


def finish_loop(
    body: Subgraph, first: int, count: int | None, state: Sequence[Value], obeys_condition: bool
) -> list[Any]:
    """The carried values after steps `first` to `count`, then the stacked outputs if any step ran.

    `state` is the condition and the carried values before those steps.
    """
    graph, outer = body
    constants = {k: x for k, x in outer.items() if isinstance(x, HostTensor) and not x.is_symbolic}
    varying = {k: to_arrays(x) for k, x in outer.items() if k not in constants}
    arrays: list[Array] = []
    skeleton = trees.flatten((varying, [to_arrays(x) for x in state]), arrays)

    def one_step(captured: dict[str, Value], *inputs: Value) -> list[Any]:
        results = interpreter.call(Subgraph(graph, {**constants, **captured}), *inputs)
        return [to_arrays(result) for result in results]

    trace = current.trace
    assert trace is not None
    step = Compiled(one_step, "fp16" if trace.origin.half else "fp32", trace.device)

    def all_steps(last: int, *arrays: Array) -> list[Any]:
        captured, state = trees.unflatten(skeleton, iter(arrays))
        rows = []
        with limits.LOOP_STEPS.tally() as add_steps:
            for number in range(first, last):
                if obeys_condition and not state[0].numpy().item():
                    break
                add_steps(1)
                results = step(captured, np.array(number, np.int64), *state)
                state = results[: len(state)]
                rows.append(results[len(state) :])
        return _flattened([*state[1:], *map(frontend.stack, zip(*rows, strict=True))])

    return _restored(dispatch.on_host(all_steps, _NO_COUNT if count is None else count, *arrays))


def _flattened(values: Sequence[Any]) -> list[Any]:
    """Each value's layout as a number, followed by its arrays."""
    flat: list[Any] = []
    for value in values:
        if isinstance(value, list):
            flat += [len(value), *value]
        else:
            flat += [_NOTHING] if value is None else [_TENSOR, value]
    return flat


def _restored(flat: Sequence[Any]) -> list[Any]:
    items = iter(flat)
    values: list[Any] = []
    for layout in map(int, items):
        if layout < 0:
            values.append(next(items) if layout == _TENSOR else None)
        else:
            values.append([next(items) for _ in range(layout)])
    return values
