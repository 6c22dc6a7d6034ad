"""Finds what depends on neither inputs nor sizes, and so need be computed only once."""

from vkengine.compiler.ir import Graph, Node
from vkengine.compiler.primitives.sources import Input
from vkengine.core.symbolic import symbols_in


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
