"""Has a convolution add the border of zeros that a model pads its input with."""

from vkengine.compiler.ir import Graph, Node
from vkengine.compiler.primitives.matmul import Conv
from vkengine.compiler.primitives.movement import Concat
from vkengine.compiler.primitives.sources import Literal, Numbers
from vkengine.compiler.primitives.views import View
from vkengine.core.symbolic import identity


def absorb_padding(graph: Graph) -> None:
    for node in graph.nodes():
        while isinstance(node.primitive, Conv) and (inner := _unpadded(node.inputs[0])):
            axis, x, before, after = inner
            window = node.primitive.window
            pads = [
                tuple([pad + added * (a == axis) for a, pad in enumerate(pads, 2)])
                for pads, added in ((window.pads_before, before), (window.pads_after, after))
            ]
            window = window._replace(pads_before=pads[0], pads_after=pads[1])
            node.primitive, node.inputs[0] = node.primitive._replace(window=window), x


def _unpadded(node: Node) -> tuple[int, Node, int, int] | None:
    """A spatial axis, what is padded along it, and with how many zeros on each side."""
    if not isinstance(node.primitive, Concat) or (axis := node.primitive.axis) < 2:
        return None
    lengths = [part.shape[axis] for part in node.inputs]
    match [number for number, part in enumerate(node.inputs) if not _is_zero(part)]:
        case [only] if lengths[only] > 0:
            return axis, node.inputs[only], sum(lengths[:only]), sum(lengths[only + 1 :])
    return None


def _is_zero(node: Node) -> bool:
    while isinstance(node.primitive, View):
        node = node.inputs[0]
    match node.primitive:
        case Numbers(values):
            return identity(values) in (identity((0,)), identity((0.0,)))
        case Literal(array):
            return not array.value.any()
    return False
