"""Prepares a graph for running with its state in place: written arguments, and growing results."""

import heapq
from collections.abc import Container, Mapping, Sequence

from vkengine.compiler.ir import Node, ordered
from vkengine.compiler.primitives.movement import Overwrite
from vkengine.core.dtypes import DType


def keep_dtypes(updates: Mapping[Node, Node]) -> None:
    """Whatever the precision, a write to a part of an argument leaves the rest as it is stored."""
    for argument, node in updates.items():
        writes = []
        while isinstance(node.primitive, Overwrite):
            writes.append(node)
            node = node.inputs[0]
        for write in writes if node is argument else ():
            write.dtype = argument.dtype


def find_appends(
    outputs: Sequence[tuple[Node, DType]], inputs: Sequence[Node], eligible: Container[Node]
) -> dict[int, int]:
    """For each output that is an `eligible` input with something appended, that input's number.

    Such an output keeps the dtype of its input, whatever the precision.
    """
    appends, positions = {}, {node: n for n, node in enumerate(inputs) if node in eligible}
    for number, (node, dtype) in enumerate(outputs):
        if hasattr(node.primitive, "append_axis") and node not in inputs:
            past = node.inputs[0]
            if past.dtype == dtype and past in positions:
                appends[number], node.dtype = positions.pop(past), dtype
    return appends


def writes_last(roots: Sequence[Node], known: Container[Node]) -> list[Node]:
    """Like `ordered`, but a write waits while anything else can run that may read the old value."""
    nodes = ordered(roots, known)
    if not any(isinstance(node.primitive, Overwrite) for node in nodes):
        return nodes
    ranks = {node: (isinstance(node.primitive, Overwrite), n) for n, node in enumerate(nodes)}
    missing = {node: {x for x in node.inputs if x in ranks} for node in nodes}
    readers: dict[Node, list[Node]] = {node: [] for node in nodes}
    for node, sources in missing.items():
        for source in sources:
            readers[source].append(node)
    ready = sorted(ranks[node] for node in nodes if not missing[node])
    order = []
    while ready:
        order.append(node := nodes[heapq.heappop(ready)[1]])
        for reader in readers[node]:
            missing[reader].remove(node)
            if not missing[reader]:
                heapq.heappush(ready, ranks[reader])
    return order
