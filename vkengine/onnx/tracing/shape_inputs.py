"""Finds the inputs of a model that decide shapes or control flow.

Read on the host, a NumPy feed for one of these spares every run a wait for the GPU.
"""

from collections.abc import Iterable

from vkengine.onnx.tracing.graphs import ConverterCall, OnnxGraph, OnnxNode
from vkengine.onnx.tracing.values import is_small

_READ_ONLY_SHAPES = ("Shape", "Size")


def shape_inputs(graph: OnnxGraph, candidates: Iterable[str]) -> set[str]:
    """The candidates that reach, by the host's arithmetic alone, a place that wants numbers."""
    on_host = {"", *candidates, *(name for name, x in graph.constants.items() if is_small(x))}
    for node in graph.nodes:
        if node.operator in _READ_ONLY_SHAPES or (node.on_host and on_host.issuperset(node.inputs)):
            on_host.update(node.outputs)
    wanted: set[str] = set()
    for node in reversed(graph.nodes):
        wanted.update(on_host.intersection(_wanted_by(node)))
        if node.on_host and not wanted.isdisjoint(node.outputs):
            wanted.update(node.inputs)
    return wanted.intersection(candidates)


def _wanted_by(node: OnnxNode) -> set[str]:
    if isinstance(node.action, OnnxGraph):
        actual = dict(zip(node.action.inputs, node.inputs, strict=False))
        return {actual[formal] for formal in shape_inputs(node.action, list(actual))}
    if not isinstance(node.action, ConverterCall):
        return set()
    forms = zip(node.inputs, node.action.forms, strict=True)
    wanted = {name for name, form in forms if name and form.is_on_host}
    for subgraph in node.action.subgraphs:
        wanted |= shape_inputs(subgraph, subgraph.captures)
    return wanted
