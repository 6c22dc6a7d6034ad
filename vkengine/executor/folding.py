"""Constant folding: whatever depends on neither inputs nor sizes is computed once, on the GPU."""

from collections.abc import Hashable
from weakref import WeakValueDictionary

from vkengine.compiler.ir import Graph, Node
from vkengine.compiler.passes.constants import constant_nodes
from vkengine.compiler.primitives.sources import Resident
from vkengine.core.symbolic import identity
from vkengine.executor import eager
from vkengine.runtime.engine import Device
from vkengine.runtime.memory.tensor import Tensor


class Folded:
    """One constant calculation, with its result if a program needs that."""

    __slots__ = ("__weakref__", "peak", "tensor")

    def __init__(self) -> None:
        self.tensor: Tensor | None = None
        self.peak: float | None = None  # its largest magnitude, once a pass has asked


# By calculation, so that all traces of one function share their packed weights.
Constants = WeakValueDictionary[Hashable, Folded]


def fold_constants(graph: Graph, device: Device, shared: Constants) -> list[Folded]:
    """Replace constant subgraphs by their results, which stay shared while the list is kept."""
    constants = constant_nodes(graph)
    entries: dict[Node, Folded] = {}
    results: dict[Node, Node] = {}
    known: dict[Node, Tensor] = {}
    for node, users in graph.users().items():
        if node not in constants:
            continue
        entry = entries[node] = entry_of(node, entries, shared)
        if not constants.issuperset(users):
            if entry.tensor is None:
                (entry.tensor,) = eager.evaluate(device, [node], known)
            known[node] = entry.tensor
            results[node] = node.derive(Resident(entry.tensor))
    graph.rewrite(results.get)
    known.clear()
    device.pool.release_empty_blocks()  # which weights have passed through on their way
    return [entries[node] for node in results]


def entry_of(node: Node, entries: dict[Node, Folded], shared: Constants) -> Folded:
    """That of a constant node, given the `entries` of its inputs."""
    key = identity(node.primitive), node.dtype, *(entries[x] for x in node.inputs)
    return shared.setdefault(key, Folded())
