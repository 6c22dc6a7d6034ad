"""Finds the node at which two ways to run a model part.

Reading every intermediate value at once would undo the fusions that may be at fault. Instead, the
search cuts the running order in two and compares only the values that cross the cut.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import onnx

    from vkengine.onnx.loading.files import Source
    from vkengine.onnx.tracing.graphs import OnnxNode

# For a wrong shape, or a NaN or an infinity out of place. It is finite for the sake of JSON.
_UNLIKE = 1e30


class Comparison(NamedTuple):
    """Two functions that compute the named values of one model."""

    actual: Callable[[Sequence[str]], list[Any]]
    expected: Callable[[Sequence[str]], list[Any]]
    tolerance: float

    def errors(self, names: Sequence[str]) -> dict[str, float]:
        errors = map(relative_error, self.actual(names), self.expected(names))
        return dict(zip(names, errors, strict=True))

    def agrees(self, names: Sequence[str]) -> bool:
        return max(self.errors(names).values()) <= self.tolerance


def relative_error(actual: Any, expected: Any) -> float:
    """The norm of the difference over that of `expected`; for integers, the share that differ."""
    if actual is None or expected is None:
        return 0 if actual is expected else _UNLIKE
    if isinstance(expected, list) and expected and isinstance(expected[0], dict):
        keys = list(expected[0])
        actual, expected = (
            np.array([[*map(x.get, keys)] for x in xs]) for xs in (actual, expected)
        )
    if isinstance(expected, list):
        errors = map(relative_error, actual, expected)
        return max(errors, default=0) if len(actual) == len(expected) else _UNLIKE
    if actual.shape != expected.shape:
        return _UNLIKE
    if "float" not in expected.dtype.name:
        return float(np.count_nonzero(actual != expected) / max(expected.size, 1))
    finite = np.isfinite(actual) & np.isfinite(expected)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
        return _UNLIKE
    actual, expected = actual[finite].astype(float), expected[finite].astype(float)
    return float(np.linalg.norm(actual - expected) / (np.linalg.norm(expected) or 1))


def opened_up(source: "Source") -> tuple["onnx.ModelProto", list["OnnxNode"]]:
    """The model with every computed value as an output, and the nodes for those, in order."""
    from vkengine.onnx.loading.external import self_contained
    from vkengine.onnx.loading.files import open_model
    from vkengine.onnx.loading.importer import import_model

    model = self_contained(source)
    graph = import_model(*open_model(source))
    nodes = [x for x in graph.nodes if x.operator != "Constant"]
    declared = {"", *(x.name for x in model.graph.output)}
    for name in (name for node in nodes for name in node.outputs if name not in declared):
        model.graph.output.add(name=name)
    return model, nodes


def first_diverging_node(
    nodes: Sequence["OnnxNode"],
    outputs: Sequence[str],
    comparison: Comparison,
    report: Callable[[int, int], None],
) -> "OnnxNode | None":
    """A node before which all that leads to `outputs` agrees, and after which it does not."""
    cuts = _cuts(nodes, outputs)
    good, bad = -1, len(cuts) - 1
    steps = bad.bit_length()
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if comparison.agrees(cuts[middle][1]) else (good, middle)
        report(steps - (bad - good - 1).bit_length(), steps)
    return cuts[bad][0] if cuts else None


def _cuts(
    nodes: Sequence["OnnxNode"], outputs: Sequence[str]
) -> list[tuple["OnnxNode", list[str]]]:
    """Each node that leads to `outputs`, with the computed values still needed after it."""
    computed = {name for node in nodes for name in node.outputs}
    needed, cuts = computed.intersection(outputs), []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.outputs):
            cuts.append((node, sorted(needed)))
            needed = needed.difference(node.outputs) | computed.intersection(node.reads)
    return cuts[::-1]
