"""Runs one of AOTAutograd's graphs on CPU tensors."""

import contextlib
import weakref
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch._functorch._aot_autograd.schemas import OutputType
from torch.fx import GraphModule

from vkengine import ops
from vkengine.array.conversion import tensor_as_numpy
from vkengine.core.errors import UnsupportedError
from vkengine.torch.interpreter import AtenGraph, size_owners
from vkengine.torch.programs import BoundGraph, Inputs, WeightsChangedError
from vkengine.torch.tensors import as_tensor, memory_order
from vkengine.torch.views import HostViews
from vkengine.torch.weights import Weights

_ALIASES = (OutputType.alias_of_input, OutputType.is_input, OutputType.custom_function_view)
# A buffer that has changed this often is state, such as a counter, and is fed like an argument.
_MOST_BUFFER_CHANGES = 2


class GraphRunner:
    """Dynamo passes weights as arguments, and uses one graph for all modules that are alike."""

    _boxed_call = True  # AOTAutograd then passes the arguments as one list.

    def __init__(self, module: GraphModule, precision: str) -> None:
        facts = torch._guards.TracingContext.get().fw_metadata
        written = {n for n, info in enumerate(facts.input_info) if info.mutates_data}
        results = module.graph.output_node().args[0]
        first = len(facts.mutated_inp_runtime_indices)  # Their new values precede the results.
        aliases = {n for n, x in enumerate(facts.output_info, first) if x.output_type in _ALIASES}
        aliases |= {  # An input whose shape alone was changed in place.
            n for n, x in enumerate(facts.mutated_inp_runtime_indices) if x not in written
        }
        self._views = HostViews(module.graph.find_nodes(op="placeholder"), results, aliases)
        self._graph = AtenGraph(module, self._views.computed)
        self._graph.check_supported()
        self._precision = precision
        self._layouts = [_ResultLayout(node.meta.get("val")) for node in self._views.computed]
        self._inputs = _sorted_inputs(self._graph, set(facts.static_input_indices) - written)
        self._buffer_changes = Counter[int]()
        # By the ids of the weights. The references remove an entry once one of those is dropped.
        self._bound: dict[tuple[int, ...], tuple[BoundGraph, list[Any]]] = {}

    def __call__(self, arguments: list[Any]) -> list[Any]:
        if self._graph.is_empty:
            return self._views.results(arguments, [])
        for position in self._graph.addressed_inputs:
            if arguments[position].storage_offset():
                raise UnsupportedError("as_strided cannot address a slice of a tensor; clone it.")
        outputs = zip(self._layouts, self._run(arguments), strict=True)
        return self._views.results(arguments, [layout.on_host(x) for layout, x in outputs])

    def _run(self, arguments: list[Any]) -> Any:
        inputs = self._inputs
        tensors = [arguments[position] for position in inputs.weights]
        arrays = [tensor_as_numpy(arguments[position]) for position in inputs.arrays]
        numbers = [arguments[position] for position in inputs.numbers]
        key = tuple(map(id, tensors))
        old, _ = self._bound.get(key, (None, None))
        if old is not None:
            with contextlib.suppress(WeightsChangedError):
                return old.run_checked(tensors, arrays, numbers)
        weights = Weights(tensors)
        if old is not None and self._find_state(old.weights.differences(weights), tensors):
            return self._run(arguments)
        finish = partial(_arranged, self._layouts)
        bound = BoundGraph(self._graph, inputs, weights, self._precision, finish, old)
        del old  # Its packed weights can go before the new ones are made.
        forget = partial(_forget, self._bound, key)
        self._bound[key] = bound, [weakref.ref(tensor, forget) for tensor in tensors]
        return bound.run(arrays, numbers, to_host=True)

    def _find_state(self, changed: list[int], tensors: list[torch.Tensor]) -> bool:
        """Count these changes. True if that turns some buffers from weights into arguments."""
        weights, arrays, numbers = self._inputs
        buffers = [weights[n] for n in changed if not isinstance(tensors[n], torch.nn.Parameter)]
        self._buffer_changes.update(buffers)
        state = [x for x in buffers if self._buffer_changes[x] >= _MOST_BUFFER_CHANGES]
        if state:
            self._inputs = Inputs([x for x in weights if x not in state], arrays + state, numbers)
            self._bound.clear()
        return bool(state)


def _forget(bound: dict[Any, Any], key: tuple[int, ...], _: Any) -> None:
    bound.pop(key, None)


def _sorted_inputs(graph: AtenGraph, static: set[int]) -> Inputs:
    """Only those that the graph reads, less the sizes that the shapes of the others tell."""
    inputs = Inputs([], [], [])
    read = [node for node in graph.inputs if graph.reads(node)]
    sizes = size_owners(read)
    for position, node in enumerate(graph.inputs):
        if not graph.reads(node):
            continue
        if isinstance(example := node.meta.get("val"), torch.Tensor):
            (inputs.weights if position in static else inputs.arrays).append(position)
        elif not (isinstance(example, torch.SymInt) and example.node.expr in sizes):
            inputs.numbers.append(position)
    return inputs


class _ResultLayout:
    """Gives a result the strides that PyTorch expects, since its views depend on them."""

    def __init__(self, example: Any) -> None:
        self._is_tensor = isinstance(example, torch.Tensor)
        order = memory_order(example) if self._is_tensor else []
        self._is_complex = self._is_tensor and example.is_complex()
        self._order = None if order == sorted(order) else order
        self._inverse = np.argsort(order).tolist()

    def on_device(self, x: Any) -> Any:
        if self._order:
            x = ops.permute_dims(x, self._order)
        return ops.stack([x.real, x.imag], -1) if self._is_complex else x

    def on_host(self, x: Any) -> Any:
        if not self._is_tensor:
            return x
        if self._is_complex:
            x = x.view(np.result_type(x.dtype, np.complex64))[..., 0]
        return as_tensor(x.transpose(self._inverse) if self._order else x)


def _arranged(layouts: list[_ResultLayout], results: list[Any], _: Sequence[Any]) -> list[Any]:
    return [layout.on_device(x) for layout, x in zip(layouts, results, strict=True)]
