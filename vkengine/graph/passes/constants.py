"""Constant folding: whatever depends on neither inputs nor sizes is computed once, on the GPU."""

from collections.abc import Hashable
from weakref import WeakValueDictionary

from vkengine.core.symbolic import identity, symbols_in
from vkengine.graph import eager
from vkengine.graph.ir import Graph, Node
from vkengine.graph.primitives.sources import Input, Resident
from vkengine.runtime.device import Device
from vkengine.runtime.tensor import Tensor


class Constant:
    """One constant calculation, with its result if a program needs that."""

    __slots__ = ("__weakref__", "tensor")

    def __init__(self) -> None:
        self.tensor: Tensor | None = None


# By calculation, so that all traces of one function share their packed weights.
Constants = WeakValueDictionary[Hashable, Constant]


def constant_nodes(graph: Graph) -> set[Node]:
    constants: set[Node] = set()
    for node in graph.nodes():
        if isinstance(node.primitive, Input) or not constants.issuperset(node.inputs):
            continue
        # Dequantizing once would make weights large, which is what quantizing is meant to avoid.
        stays = getattr(node.primitive, "keeps_inputs_small", False)
        if not stays and next(symbols_in(node.primitive), None) is None:
            constants.add(node)
    return constants


def fold_constants(graph: Graph, device: Device, shared: Constants) -> list[Constant]:
    """Replace constant subgraphs by their results, which stay shared while the list is kept."""
    constants = constant_nodes(graph)
    entries: dict[Node, Constant] = {}
    results: dict[Node, Node] = {}
    known: dict[Node, Tensor] = {}
    for node, users in graph.users().items():
        if node not in constants:
            continue
        key = identity(node.primitive), node.dtype, *(entries[x] for x in node.inputs)
        entry = entries[node] = shared.setdefault(key, Constant())
        if not constants.issuperset(users):
            if entry.tensor is None:
                (entry.tensor,) = eager.evaluate(device, [node], known)
            known[node] = entry.tensor
            results[node] = node.derive(Resident(entry.tensor))
    graph.rewrite(results.get)
    return [entries[node] for node in results]
