"""Traces a graph, by calling the converter of each node."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

from vkengine.array.array import Array
from vkengine.array.tracing import labelled
from vkengine.core.errors import Error, ModelError, UnsupportedError
from vkengine.core.layout import Shape
from vkengine.core.symbolic import hints
from vkengine.onnx import limits
from vkengine.onnx.tracing.graphs import ConverterCall, OnnxGraph, OnnxNode, Subgraph
from vkengine.onnx.tracing.values import (
    HostTensor,
    OnnxValue,
    declared_dtype,
    is_small,
    read_back,
    standing_for,
)
from vkengine.onnx.types import is_small_type

# What Python raises when a node's inputs or attributes break the rules of its operator.
_SYMPTOMS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
_MOST_AXES = 64  # as in NumPy
# The operators that take small types, such as int4, and whose first result has the same.
_KEEP_TYPES = {
    "ConstantOfShape",
    "Dropout",
    "Flatten",
    "Pad",
    "Reshape",
    "Squeeze",
    "TensorScatter",
    "Transpose",
    "Unsqueeze",
}


def run(
    graph: OnnxGraph, given: Mapping[str, OnnxValue], outputs: Sequence[str] | None = None
) -> list[OnnxValue]:
    """Some of the graph's values (by default its outputs), from its inputs and captures."""
    wanted = graph.outputs if outputs is None else outputs
    values: dict[str, OnnxValue] = {**graph.constants, **given, "": None}
    with limits.NODES.tally() as count:
        count(len(graph.nodes))
        for node in _needed(graph, wanted):
            results = zip(node.outputs, _results(node, values), strict=False)
            values.update((name, result) for name, result in results if name)
    return [values[name] for name in wanted]


def call(subgraph: Subgraph, *arguments: OnnxValue) -> list[OnnxValue]:
    graph, captured = subgraph
    if len(arguments) != len(graph.inputs):
        raise ModelError(f"its subgraph takes {len(graph.inputs)} inputs, not {len(arguments)}.")
    return run(graph, {**captured, **dict(zip(graph.inputs, arguments, strict=True))})


def _needed(graph: OnnxGraph, outputs: Sequence[str]) -> list[OnnxNode]:
    names, nodes = set(outputs), []
    for node in reversed(graph.nodes):
        if not names.isdisjoint(node.outputs):
            names.update(node.reads)
            nodes.append(node)
    return nodes[::-1]


def _results(node: OnnxNode, values: dict[str, OnnxValue]) -> Sequence[OnnxValue]:
    try:
        with labelled(node.name):
            results = _with_small_types(node, values, _convert(node, values))
        for result in results:
            if isinstance(result, Array):
                _check_size(hints(result.shape))
    except Error as error:
        error.args = (f"{node}: {error}",)
        raise
    except _SYMPTOMS as error:
        raise ModelError(f"{node}: its inputs or attributes are not valid: {error}") from error
    return results


def _with_small_types(
    node: OnnxNode, values: dict[str, OnnxValue], results: Sequence[OnnxValue]
) -> Sequence[OnnxValue]:
    """Converters see such tensors widened, so what they move gets its declared type back here."""
    if not isinstance(node.action, ConverterCall):
        return results
    if node.operator in ("Loop", "Scan"):
        for info in node.action.keywords["body"].declared:
            if is_small_type(info.dtype):
                raise UnsupportedError(f"a loop cannot carry or collect {info.dtype}.")
    elif node.operator in _KEEP_TYPES and isinstance(first := results[0], Array):
        source = node.action.keywords.get("value") or values[node.inputs[0]]
        if isinstance(source, Array | HostTensor) and is_small_type(
            dtype := declared_dtype(source)
        ):
            return standing_for(dtype, first), *results[1:]
    return results


def _check_size(shape: Shape) -> None:
    if len(shape) > _MOST_AXES:
        raise ModelError(f"its result has {len(shape)} axes; the most is {_MOST_AXES}.")
    limits.ELEMENTS.check(prod(size or 1 for size in shape))


def _convert(node: OnnxNode, values: dict[str, OnnxValue]) -> Sequence[OnnxValue]:
    inputs = [values[name] for name in node.inputs]
    result: Any = NotImplemented
    if node.on_host and all(x is None or is_small(x) for x in inputs):
        result = _call(node.on_host, node, values)
    if result is NotImplemented:
        if not isinstance(node.action, ConverterCall):
            body = node.action if isinstance(node.action, OnnxGraph) else node.action(inputs)
            return run(body, dict(zip(body.inputs, inputs, strict=False)))
        result = _call(node.action, node, values)
    results = result if isinstance(result, tuple) else (result,)
    if len(results) < len(node.outputs):
        raise ModelError(f"it has {len(results)} outputs, not {len(node.outputs)}.")
    return results


def _call(binding: ConverterCall, node: OnnxNode, values: dict[str, OnnxValue]) -> Any:
    signature, forms, keywords = binding
    unread = {
        name: x
        for name, form in zip(node.inputs, forms, strict=True)
        if form.is_on_host and isinstance(x := values[name], Array)
    }
    if unread:  # Later nodes find these on the host too.
        values.update(zip(unread, read_back(list(unread.values())), strict=True))
    keywords = {
        key: Subgraph(x, {name: values[name] for name in x.captures})
        if isinstance(x, OnnxGraph)
        else x
        for key, x in keywords.items()
    }
    return signature.call([values[name] for name in node.inputs], forms, keywords)
