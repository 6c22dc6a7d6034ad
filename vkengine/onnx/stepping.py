"""Loops that cannot be written out while tracing, since data decides when they end.

The body is compiled once, and the host replays it step by step in every run.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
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


class Loop:
    def __init__(self, body: Subgraph, carried: int, obeys_condition: bool) -> None:
        assert current.trace is not None
        constants = {
            name: x
            for name, x in body.captured.items()
            if isinstance(x, HostTensor) and not x.is_symbolic
        }

        def step(captured: dict[str, Value], *inputs: Value) -> list[Any]:
            results = interpreter.call(Subgraph(graph, {**constants, **captured}), *inputs)
            return [to_arrays(result) for result in results]

        graph = body.graph
        self._captured = {k: to_arrays(x) for k, x in body.captured.items() if k not in constants}
        self._carried = carried
        self._obeys_condition = obeys_condition
        precision = "fp16" if current.trace.origin.half else "fp32"
        self._step = Compiled(step, precision, current.trace.device)

    def run(
        self, first: int, count: int | None, going: Value, carried: Sequence[Value]
    ) -> tuple[list[Any], list[Any]]:
        """The carried values after the last step, and the stacked outputs if there was a step."""
        arrays: list[Array] = []
        skeleton = trees.flatten((self._captured, [*map(to_arrays, [going, *carried])]), arrays)
        self._captured = {}

        def finish(last: int, *arrays: Array) -> list[Any]:
            captured, state = trees.unflatten(skeleton, iter(arrays))
            return _flattened(self._steps(range(first, last), captured, state))

        results = _restored(
            dispatch.on_host(finish, _NO_COUNT if count is None else count, *arrays)
        )
        return results[: self._carried], results[self._carried :]

    def _steps(self, numbers: range, captured: dict[str, Any], state: list[Any]) -> list[Any]:
        rows = []
        with _counting() as count_step:
            for number in numbers:
                if self._obeys_condition and not state[0].numpy().item():
                    break
                count_step()
                results = self._step(captured, np.array(number, np.int64), *state)
                state = results[: len(state)]
                rows.append(results[len(state) :])
        return [*state[1:], *(frontend.stack(column) for column in zip(*rows, strict=True))]


class _Steps(threading.local):
    """The steps of the outermost running loop and of all within it, which share one limit."""

    taken: int | None = None


_steps = _Steps()


@contextmanager
def _counting() -> Iterator[Any]:
    def count_step() -> None:
        _steps.taken = (_steps.taken or 0) + 1
        limits.LOOP_STEPS.check(_steps.taken)

    is_outermost = _steps.taken is None
    try:
        yield count_step
    finally:
        if is_outermost:
            _steps.taken = None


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
