"""Traces a functional ATen graph, by calling the converter of each node."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves

from vkengine import ops
from vkengine.array.array import Array
from vkengine.array.conversion import constant, tensor_as_numpy
from vkengine.array.tracing import labelled
from vkengine.core import symbolic
from vkengine.core.errors import Error, UnsupportedError
from vkengine.torch.converters import registry
from vkengine.torch.converters.normalization import fold_batch_norms
from vkengine.torch.converters.strided import addressed_inputs
from vkengine.torch.tensors import SUPPORTED_DTYPES, our_dtype


class AtenGraph:
    """The part of a module's graph that `results` need. `inputs` are all of its placeholders."""

    def __init__(self, module: GraphModule, results: Sequence[Any] | None = None) -> None:
        graph = module.graph
        fold_batch_norms(graph)
        self.inputs = list(graph.find_nodes(op="placeholder"))
        self.results = list(graph.output_node().args[0] if results is None else results)
        self.addressed_inputs = [self.inputs.index(x) for x in addressed_inputs(graph)]
        self._nodes = _needed(graph, self.results)
        self._attributes = {
            node: _attribute(operator.attrgetter(node.target)(module))
            for node in self._nodes
            if node.op == "get_attr"
        }
        self._calls = [node for node in self._nodes if node.op == "call_function"]

    @property
    def is_empty(self) -> bool:
        return not self._nodes

    @property
    def is_random(self) -> bool:
        converters = (registry.find(node.target) for node in self._all_nodes())
        return any(converter.draws for converter in converters if converter)

    def reads(self, placeholder: Node) -> bool:
        return placeholder in self._nodes

    def check_supported(self) -> None:
        """Raise one error that names everything which the graph needs and we lack."""
        lacking: dict[str, Node] = {}
        for node in self._all_nodes():
            if node.op == "call_function" and not _is_known(node.target):
                lacking.setdefault(_name(node), node)
            for value in tree_leaves(node.meta.get("val")):
                if isinstance(value, torch.Tensor) and (problem := _problem(value)):
                    lacking.setdefault(problem, node)
        if lacking:
            listed = ", ".join(f"{name} ({_place(node)})" for name, node in lacking.items())
            raise UnsupportedError(f"this model needs what vkengine lacks: {listed}.")

    def run(self, *arguments: Any) -> list[Any]:
        """The results, from an Array or a number for each input that the graph reads."""
        values = dict(zip(self.inputs, arguments, strict=True))
        _share_sizes(values)
        for node, value in self._attributes.items():
            values[node] = value.run if isinstance(value, AtenGraph) else constant(value)
        for node in self._calls:
            try:
                with labelled(node.name):
                    values[node] = _conformed(_convert(node, values), node.meta.get("val"))
            except Error as error:
                error.args = (f"{_name(node)} ({_place(node)}): {error}",)
                raise
        return list(map_arg(self.results, values.__getitem__))

    def _all_nodes(self) -> Iterator[Node]:
        yield from self._nodes
        for value in self._attributes.values():
            if isinstance(value, AtenGraph):
                yield from value._all_nodes()


def _needed(graph: torch.fx.Graph, results: Sequence[Any]) -> dict[Node, None]:
    """In order: what the results depend on, and the checks, which return nothing."""
    needed = {x for x in results if isinstance(x, Node)}
    for node in reversed(graph.nodes):
        is_check = (
            isinstance(node.target, torch._ops.OpOverload) and not node.target._schema.returns
        )
        if node in needed or is_check:
            needed.update([node, *node.all_input_nodes])
    return dict.fromkeys(node for node in graph.nodes if node in needed)


def _attribute(value: Any) -> Any:
    if isinstance(value, GraphModule):
        return AtenGraph(value)
    with unset_fake_temporarily():  # PyTorch is still tracing.
        return tensor_as_numpy(value).copy()


def _is_known(target: Any) -> bool:
    return target is operator.getitem or registry.find(target) is not None


def _problem(example: torch.Tensor) -> str | None:
    if example.dtype not in SUPPORTED_DTYPES:
        return f"tensors of {example.dtype}"
    if example.layout != torch.strided:
        return f"tensors in {example.layout}"
    if example.device.type != "cpu":
        return f"tensors on {example.device.type}, rather than on the CPU"
    return None


def _name(node: Node) -> str:
    is_operator = isinstance(node.target, torch._ops.OpOverload)
    return str(node.target.name() if is_operator else getattr(node.target, "__name__", node.target))


def _place(node: Node) -> str:
    """The node, and the submodule that it comes from."""
    paths = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
    return f"node {node.name!r}" + (f" in {paths[-1]}" if paths and paths[-1] else "")


def _share_sizes(values: dict[Node, Any]) -> None:
    """PyTorch passes a dynamic size as an argument too. Ours is already in its Array's shape."""
    sizes = size_owners(list(values))
    for node in values:
        if isinstance(example := node.meta.get("val"), torch.SymInt):
            owner, axis = sizes.get(example.node.expr, (None, 0))
            if owner is not None and values[owner] is not None:
                values[node] = values[owner].shape[axis]


def size_owners(inputs: Sequence[Node]) -> dict[Any, tuple[Node, int]]:
    """For each of PyTorch's symbols, the first input and axis that have that size."""
    owners: dict[Any, tuple[Node, int]] = {}
    for node in inputs:
        for axis, size in enumerate(getattr(node.meta.get("val"), "shape", ())):
            if isinstance(size, torch.SymInt):
                owners.setdefault(size.node.expr, (node, axis))
    return owners


def _convert(node: Node, values: dict[Node, Any]) -> Any:
    args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
    if node.target is operator.getitem:
        if (item := args[0][args[1]]) is None:
            raise UnsupportedError(f"result {args[1]} of {_name(node.args[0])} is not available.")
        return item
    example = node.meta.get("val")
    if isinstance(example, torch.Tensor) and _is_always_empty(example):
        return ops.zeros(tuple(example.shape), our_dtype(example.dtype))
    converter = registry.find(node.target)
    assert converter is not None, "check_supported comes first"
    return converter.call(node, args, kwargs)


def _is_always_empty(example: torch.Tensor) -> bool:
    return all(isinstance(size, int) for size in example.shape) and 0 in example.shape


def _conformed(result: Any, example: Any) -> Any:
    """In the dtype that PyTorch gives it. A shape other than PyTorch's is a fault of ours."""
    if isinstance(example, tuple | list):
        return [_conformed(x, like) for x, like in zip(result, example, strict=True)]
    if result is None or not isinstance(example, torch.Tensor):
        return result
    array: Array = ops.asarray(result, our_dtype(example.dtype))
    if example.ndim == 0 and array.ndim != 0:
        array = array.reshape(())
    sizes = zip(symbolic.hints(array.shape), example.shape, strict=False)
    if array.ndim != example.ndim or any(isinstance(b, int) and a != b for a, b in sizes):
        raise UnsupportedError(f"its result has shape {array.shape}, not {tuple(example.shape)}.")
    return array
