"""Loops that are not written out while tracing, since data ends them or they are too long.

The body is compiled once, and the host replays it step by step in every run.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from vkengine.array import dispatch, trees
from vkengine.array.array import Array
from vkengine.array.compiled import Compiled
from vkengine.array.tracing import current_target
from vkengine.onnx.tracing import interpreter
from vkengine.onnx.tracing.graphs import Subgraph
from vkengine.onnx.tracing.values import HostTensor, OnnxValue, to_arrays

# How a value's arrays are laid out in a flat list, unless it is a sequence: then by its length.
_TENSOR, _NOTHING = -1, -2


def run_host_loop(
    loop: Callable[..., Sequence[OnnxValue]],
    body: Subgraph,
    count: int,
    values: Sequence[OnnxValue],
) -> list[Any]:
    """The results of `loop(step, count, *values)`, which every run calls with real Arrays.

    `step` is the compiled body. `loop` must not close over anything traced or symbolic.
    """
    graph, outer = body
    constants = {k: x for k, x in outer.items() if isinstance(x, HostTensor) and not x.is_symbolic}
    varying = {k: to_arrays(x) for k, x in outer.items() if k not in constants}
    arrays: list[Array] = []
    skeleton = trees.flatten((varying, [to_arrays(x) for x in values]), arrays)

    def one_step(captured: dict[str, OnnxValue], *inputs: OnnxValue) -> list[Any]:
        results = interpreter.call(Subgraph(graph, {**constants, **captured}), *inputs)
        return [to_arrays(result) for result in results]

    step = Compiled(one_step, *current_target())

    def all_steps(count: int, *arrays: Array) -> list[Any]:
        captured, values = trees.unflatten(skeleton, iter(arrays))
        return _flattened(loop(partial(step, captured), count, *values))

    return _restored(dispatch.on_host(all_steps, count, *arrays))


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
