"""Recognises normalisation where a model spells it out."""

from vkengine.compiler.ir import Graph, Node
from vkengine.compiler.passes.formulas import Expression, arguments, either_order
from vkengine.compiler.primitives.reduce import Reduce
from vkengine.compiler.primitives.rows import Normalize
from vkengine.core import dtypes
from vkengine.core.symbolic import is_number


def recognise_norms(graph: Graph) -> None:
    def rule(node: Node) -> Node | None:
        if not dtypes.computes_in_float32(node.dtype):
            return None
        return _normalisation(node)

    graph.rewrite(rule)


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
