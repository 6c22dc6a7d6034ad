"""Recognises normalisation and attention where a model spells them out."""

import math

from vkengine.compiler.ir import Graph, Node
from vkengine.compiler.passes.formulas import Expression, arguments, either_order, operation
from vkengine.compiler.primitives.matmul import Attention, MatMul
from vkengine.compiler.primitives.reduce import Reduce
from vkengine.compiler.primitives.rows import Normalize, Softmax
from vkengine.compiler.primitives.views import Permute
from vkengine.core import dtypes
from vkengine.core.symbolic import Number, is_number

# Adding any real score to a number below this leaves it unchanged.
_MASKING_VALUE = -1e30


def recognise(graph: Graph) -> None:
    def rule(node: Node) -> Node | None:
        if node.dtype not in (dtypes.FLOAT16, dtypes.FLOAT32):
            return None
        return _normalisation(node) or _attention(node)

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


def _attention(node: Node) -> Node | None:
    """softmax(q @ k, scaled and masked) @ v, perhaps with NaN weights set to zero."""
    if not isinstance(node.primitive, MatMul):
        return None
    weights, v = node.inputs
    when_masked = math.nan
    match arguments(weights, "where"):
        case [test, zero, Node() as kept] if _equals(zero, 0) and _is_nan_test(test, kept):
            weights, when_masked = kept, 0.0
    softmax = weights.primitive
    if not isinstance(softmax, Softmax) or softmax.logarithm:
        return None
    found = _masked_product(weights.inputs[0])
    if found is None or softmax.axis != len(weights.shape) - 1:
        return None
    product, scale, masks = found
    (q, q_scale), (k, k_scale) = map(_unscaled, product.inputs)
    *batch, depth, position = range(len(k.shape))
    keys = node.derive(Permute((*batch, position, depth)), k)
    while len(masks) > 1:
        masks.append(operation(node, "add", masks.pop(), masks.pop()))
    # A product of one key could be broadcast against the mask, which attention cannot express.
    if keys.shape[-2] != v.shape[-2]:
        return None
    return node.derive(Attention(scale * q_scale * k_scale, when_masked), q, keys, v, *masks)


def _is_nan_test(test: Expression, node: Node) -> bool:
    return any(tested is node for tested in arguments(test, "isnan"))


def _unscaled(node: Node) -> tuple[Node, Number]:
    """The node without its scalar factors, and their product."""
    for rest, factor in either_order(node, "multiply"):
        if isinstance(rest, Node) and is_number(factor):
            rest, scale = _unscaled(rest)
            return rest, scale * factor
    match arguments(node, "divide"):
        case [Node() as rest, divisor] if is_number(divisor) and divisor != 0:
            rest, scale = _unscaled(rest)
            return rest, scale / divisor
    return node, 1.0


def _masked_product(scores: Expression, depth: int = 3) -> tuple[Node, Number, list[Node]] | None:
    """Scores as a product, its scale, and the masks that are added to it."""
    if not isinstance(scores, Node):
        return None
    product, scale = _unscaled(scores)
    if isinstance(product.primitive, MatMul):
        return product, scale, []
    if depth == 0:
        return None
    for rest, mask in either_order(scores, "add"):
        if isinstance(mask, Node) and (found := _masked_product(rest, depth - 1)):
            return *found[:2], [*found[2], mask]
    match arguments(scores, "where"):
        case [Node() as condition, *branches]:
            for rest, filler in (branches, branches[::-1]):
                masking = isinstance(filler, float) and filler <= _MASKING_VALUE
                if masking and (found := _masked_product(rest, depth - 1)):
                    added = [0.0 if branch is rest else filler for branch in branches]
                    return *found[:2], [*found[2], operation(scores, "where", condition, *added)]
    return None
