"""Recognises normalisation where a model spells it out."""

from vkengine.compiler.ir import Graph, Node
from vkengine.compiler.passes.formulas import Expression, arguments, either_order
from vkengine.compiler.passes.simplify import same_shape
from vkengine.compiler.primitives.reduce import Reduce
from vkengine.compiler.primitives.rows import Normalize
from vkengine.compiler.primitives.views import Broadcast, Reshape
from vkengine.core import dtypes
from vkengine.core.symbolic import is_number


def recognise_norms(graph: Graph) -> None:
    def rule(node: Node) -> Node | None:
        if not dtypes.computes_in_float32(node.dtype):
            return None
        return _normalisation(node) or _group_norm(node)

    graph.rewrite(rule)


def _group_norm(node: Node) -> Node | None:
    """An instance norm between reshapes that make each group one channel, as exporters write."""
    if not isinstance(node.primitive, Reshape):
        return None
    norm = node.inputs[0]
    if not isinstance(norm.primitive, Normalize) or norm.primitive.groups is None:
        return None
    grouped, *extras = norm.inputs
    x = grouped.inputs[0] if isinstance(grouped.primitive, Reshape) else grouped
    if len(x.shape) < 3 or not same_shape(x.shape, node.shape) or x.shape[0] != grouped.shape[0]:
        return None
    channels, count = x.shape[1], grouped.shape[1]
    column = (count, *[1] * (len(grouped.shape) - 2))
    if channels % count != 0 or not all(same_shape(extra.shape, column) for extra in extras):
        return None

    def for_each_channel(extra: Node) -> Node:
        extra = extra.derive(Reshape((count, 1)), extra)
        extra = extra.derive(Broadcast((count, channels // count)), extra)
        return extra.derive(Reshape((channels, *[1] * (len(x.shape) - 2))), extra)

    return norm.derive(norm.primitive, x, *map(for_each_channel, extras))


def _equals(value: Expression, number: float) -> bool:
    return isinstance(value, int | float) and value == number


def _mean(value: Expression) -> tuple[Node, int] | None:
    """What `value` is the mean of, and along which one axis."""
    match value:
        case Node(primitive=Reduce("mean", (axis,)), inputs=[source]):
            return source, axis
    return None


def _normalisation(node: Node) -> Node | None:
    """d / sqrt(mean(d * d) + epsilon), where d may be x - mean(x)."""
    quotients = [found] if (found := arguments(node, "divide")) else []
    for numerator, factor in either_order(node, "multiply"):
        if (inverse := arguments(factor, "divide")) and _equals(inverse[0], 1):
            quotients.append([numerator, inverse[1]])
    for deviation, root in quotients:
        for radicand in arguments(root, "sqrt"):
            for variance, epsilon in either_order(radicand, "add"):
                squares, axis = _mean(variance) or (None, 0)
                factors = arguments(squares, "multiply")
                if not (is_number(epsilon) and factors and factors[0] is factors[1] is deviation):
                    continue
                match arguments(deviation, "subtract"):
                    case [Node() as x, mean] if _mean(mean) == (x, axis):
                        return node.derive(Normalize(axis, True, epsilon), x)
                return node.derive(Normalize(axis, False, epsilon), deviation)
    return None
