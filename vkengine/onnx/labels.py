"""The outputs of classifiers that are Python objects: labels that are strings, and ZipMap's dicts.

The graph computes a tensor in their place, which the host turns into them after a run.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vkengine.core.errors import UnsupportedError
from vkengine.onnx.tracing.graphs import ConverterCall, OnnxGraph, OnnxNode

Finisher: TypeAlias = Callable[[NDArray[Any]], Any]


def finishers(graph: OnnxGraph) -> dict[str, Finisher]:
    """For each value that is no tensor, what makes it of the tensor that stands for it."""
    found: dict[str, Finisher] = {}
    for node in graph.nodes:
        if node.operator == "Identity" and node.reads[:1] and node.reads[0] in found:
            found.update(dict.fromkeys(node.outputs, found[node.reads[0]]))
        elif not found.keys().isdisjoint(node.reads) or any(map(finishers, _inner_graphs(node))):
            raise UnsupportedError(
                f"{node} works on strings or maps, which can only be outputs of the model."
            )
        elif isinstance(node.action, ConverterCall) and node.outputs:
            strings = node.action.keywords.get("classlabels_strings")
            if node.operator == "ZipMap":
                keys = strings or node.action.keywords.get("classlabels_int64s", ())
                found[node.outputs[0]] = partial(_dicts, keys)
            elif strings:
                found[node.outputs[0]] = np.array(strings, object).take
    return found


def _inner_graphs(node: OnnxNode) -> Sequence[OnnxGraph]:
    if isinstance(node.action, ConverterCall):
        return node.action.subgraphs
    return [node.action] if isinstance(node.action, OnnxGraph) else []


def _dicts(keys: Sequence[int | str], rows: NDArray[Any]) -> list[dict[int | str, float]]:
    return [dict(zip(keys, row, strict=True)) for row in rows.tolist()]
