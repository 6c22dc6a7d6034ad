"""Removes repeated work and needless views, so that later passes see one spelling of each thing."""

from collections.abc import Hashable
from functools import partial

from vkengine.compiler.ir import Graph, Node
from vkengine.compiler.primitives.elementwise import Elementwise
from vkengine.compiler.primitives.movement import Clone, Concat
from vkengine.compiler.primitives.sources import Input
from vkengine.compiler.primitives.views import Broadcast, Permute, Reshape, Slice
from vkengine.core.layout import Shape
from vkengine.core.symbolic import hints, identity


def same_shape(first: Shape, second: Shape) -> bool:
    """Guards that the shapes are equal if they were when traced, and records nothing otherwise."""
    return hints(first) == hints(second) and first == second


def simplify(graph: Graph) -> None:
    graph.rewrite(partial(_simplest, seen={}, kept=set()))


def extend_concatenations(graph: Graph) -> None:
    """Copy an earlier concatenation in one piece, where another adds a part to the same ones."""
    earlier: dict[Hashable, Node] = {}
    for node in graph.nodes():
        if isinstance(node.primitive, Concat):
            key = (node.primitive.axis, node.dtype, *node.inputs)
            earlier[key] = node
            if shorter := earlier.get(key[:-1]):
                node.inputs = [shorter, node.inputs[-1]]


# Not a closure: one that calls itself would keep the graph's weights until the next collection.
def _simplest(node: Node, seen: dict[Hashable, Node], kept: set[Node]) -> Node:
    while (simpler := _simpler(node)) is not None:
        node = simpler
    if isinstance(node.primitive, Input):
        return node
    node.inputs = [x if x in kept else _simplest(x, seen, kept) for x in node.inputs]
    node = seen.setdefault((identity(node.primitive), *node.inputs), node)
    kept.add(node)
    return node


def _simpler(node: Node) -> Node | None:
    if isinstance(node.primitive, Elementwise):
        return _before_broadcasting(node)
    if isinstance(node.primitive, Concat):
        return _without_cuts(node, node.primitive.axis)
    if len(node.inputs) != 1:
        return None
    (source,) = node.inputs
    match node.primitive, source.primitive:
        case Clone(), _:
            return source  # Nothing is written in a pure graph, and kernels take any layout.
        case Reshape() | Broadcast(), _ if identity(node.shape) == identity(source.shape):
            return source
        case Permute() as permute, _ if list(permute.axes) == sorted(permute.axes):
            return source
        case (Reshape(), Reshape()) | (Broadcast(), Broadcast()):
            return node.derive(node.primitive, source.inputs[0])
        case Permute(outer), Permute(inner):
            return node.derive(Permute(tuple(inner[axis] for axis in outer)), source.inputs[0])
        case Reshape(), Permute((0, 2, 1)) if isinstance(source.inputs[0].primitive, Reshape):
            return _as_plain_transpose(node, source.inputs[0])
    return None


def _before_broadcasting(node: Node) -> Node | None:
    """Compute on the distinct elements, and broadcast the result instead."""
    if not any(isinstance(x.primitive, Broadcast) for x in node.inputs):
        return None
    inputs = [x.inputs[0] if isinstance(x.primitive, Broadcast) else x for x in node.inputs]
    smaller = node.derive(node.primitive, *inputs)
    if any(identity(x.shape) == identity(node.shape) for x in inputs):
        smaller.shape = node.shape
        return smaller
    return node.derive(Broadcast(node.shape), smaller)


def _without_cuts(node: Node, axis: int) -> Node | None:
    """Consecutive parts that are all of one tensor's pieces, in order, are that tensor."""
    for first, part in enumerate(node.inputs):
        covered, whole = 0, next(iter(part.inputs), part)
        for last, piece in enumerate(node.inputs[first:], first):
            next_piece = Slice(axis, covered, piece.shape[axis])
            if piece.inputs != [whole] or identity(piece.primitive) != identity(next_piece):
                break
            covered += piece.shape[axis]
            if last > first and identity(covered) == identity(whole.shape[axis]):
                return node.derive(
                    node.primitive, *node.inputs[:first], whole, *node.inputs[last + 1 :]
                )
    return None


def _as_plain_transpose(node: Node, flattened: Node) -> Node | None:
    """Exporters transpose a batch of matrices by merging its batch axes and parting them again."""
    (source,) = flattened.inputs
    *batch, rows, columns = range(max(len(source.shape), 2))
    transposed = (*source.shape[:-2], *source.shape[:-3:-1])
    if same_shape(flattened.shape[1:], source.shape[-2:]) and same_shape(node.shape, transposed):
        return node.derive(Permute((*batch, columns, rows)), source)
    return None
