"""Recognises attention where a model spells it out, and prepares its masks."""

import math
from collections.abc import Hashable
from typing import NamedTuple

from vkengine.compiler.ir import Graph, Node, Origin, Primitive
from vkengine.compiler.passes.formulas import Expression, arguments, either_order, operation
from vkengine.compiler.passes.simplify import same_shape
from vkengine.compiler.primitives.attention import Attention, MaskExtents, Scoring
from vkengine.compiler.primitives.matmul import MatMul
from vkengine.compiler.primitives.movement import InCOrder
from vkengine.compiler.primitives.rows import Softmax
from vkengine.compiler.primitives.views import Broadcast, Permute, Reshape
from vkengine.core import dtypes
from vkengine.core.symbolic import Number, identity, is_number
from vkengine.kernels.common.builder import KernelBuilder

# Factors of q and k move into the kernel if they are as mild as 1 / sqrt(depth). Any other one
# may be what brings its operand into float16's range, and so stays where it is.
_OPERAND_FACTORS = 2.0**-6, 1.0
_SCORE_FACTORS = 2.0**-32, 2.0**32  # far from the ends of float32's range
_MOST_MASKS = 3


class _Scores(NamedTuple):
    """where(visible, scale product, hidden) + mask."""

    product: Node
    scale: Number
    visible: Node | None = None
    hidden: Number = -math.inf
    mask: Node | None = None


def recognise_attention(graph: Graph) -> None:
    graph.rewrite(_attention)


def measure_masks(graph: Graph, builder: KernelBuilder) -> None:
    """For matrix units: lay each mask out along the keys and find its extents, once per graph."""
    known: dict[Hashable, Node] = {}

    def shared(primitive: Primitive, *inputs: Node) -> Node:
        return known.setdefault((identity(primitive), *inputs), Node(primitive, inputs, Origin()))

    for node in graph.nodes() if builder.info.limits.matrix_shape else ():
        if not isinstance(attention := node.primitive, Attention):
            continue
        q, k, v, *others = node.inputs
        spans = [x for x in others if x.dtype.kind == "i"]
        masks = [x for x in others if x not in spans]
        if not masks or not (attention.half or q.dtype == dtypes.FLOAT16):
            continue
        masks = [x.inputs[0] if isinstance(x.primitive, Broadcast) else x for x in masks]
        if all(same_shape(x.shape[-1:], k.shape[-2:-1]) for x in masks):
            masks = [shared(InCOrder(), x) for x in masks]
            node.inputs = [
                q,
                k,
                v,
                *spans,
                *masks,
                shared(MaskExtents(attention.scoring.hidden), *masks),
            ]


def _attention(node: Node) -> Node | None:
    """softmax(q @ k, scaled and masked) @ v, perhaps with NaN weights set to zero."""
    if not isinstance(node.primitive, MatMul) or not dtypes.computes_in_float32(node.dtype):
        return None
    weights, v = node.inputs
    zeroes_nan = False
    match arguments(weights, "where"):
        case [test, 0, Node() as kept] if arguments(test, "isnan") == [kept]:
            weights, zeroes_nan = kept, True
    softmax = weights.primitive
    if not isinstance(softmax, Softmax) or softmax.logarithm:
        return None
    scores = _scores(weights.inputs[0], _MOST_MASKS)
    if scores is None or softmax.axis != len(weights.shape) - 1:
        return None
    (q, q_scale), (k, k_scale) = map(_unscaled_operand, scores.product.inputs)
    *batch, depth, position = range(len(k.shape))
    keys = node.derive(Permute((*batch, position, depth)), k)
    # A product of one key could be broadcast against the mask, which attention cannot express.
    if keys.shape[-2] != v.shape[-2]:
        return None
    scoring = Scoring(
        scores.scale, softmax.when_masked, q_scale * k_scale, scores.hidden, zeroes_nan
    )
    masks = [mask for mask in (scores.visible, scores.mask) if mask is not None]
    return node.derive(Attention(scoring), q, keys, v, *masks)


def _unscaled_operand(node: Node) -> tuple[Node, Number]:
    """Like `_unscaled` for q or k, which a model may scale before it parts the heads."""
    node, scale = _unscaled(node, *_OPERAND_FACTORS)
    if isinstance(node.primitive, Reshape | Permute):
        source, inner_scale = _unscaled_operand(node.inputs[0])
        if source is not node.inputs[0] and abs(scale * inner_scale) >= _OPERAND_FACTORS[0]:
            return node.derive(node.primitive, source), scale * inner_scale
    return node, scale


def _unscaled(node: Node, lowest: float, highest: float) -> tuple[Node, Number]:
    """The node without its scalar factors, and their product, whose size is within the bounds."""
    scale: Number = 1.0
    while (found := _factor(node)) and lowest <= abs(scale * found[1]) <= highest:
        node, scale = found[0], scale * found[1]
    return node, scale


def _factor(node: Node) -> tuple[Node, Number] | None:
    for rest, factor in either_order(node, "multiply"):
        if isinstance(rest, Node) and is_number(factor):
            return rest, factor
    match arguments(node, "divide"):
        case [Node() as rest, divisor] if is_number(divisor) and divisor != 0:
            return rest, 1 / divisor
    return None


def _scores(value: Expression, most_masks: int) -> _Scores | None:
    if not isinstance(value, Node):
        return None
    product, scale = _unscaled(value, *_SCORE_FACTORS)
    if isinstance(product.primitive, MatMul):
        return _Scores(product, scale)
    if most_masks == 0:
        return None
    for rest, mask in either_order(value, "add"):
        if isinstance(mask, Node) and (found := _scores(rest, most_masks - 1)):
            return found._replace(mask=_plus_mask(found, mask))
    match arguments(value, "where"):
        case [Node() as condition, *branches] if condition.dtype == dtypes.BOOL:
            for rest, filler in (branches, branches[::-1]):
                if is_number(filler) and (found := _scores(rest, most_masks - 1)):
                    if rest is not branches[0]:
                        condition = operation(condition, "equal", condition, False)
                    return _only_where(found, condition, filler)
    return None


def _plus_mask(scores: _Scores, added: Node) -> Node:
    return added if scores.mask is None else operation(scores.product, "add", scores.mask, added)


def _only_where(scores: _Scores, condition: Node, filler: Number) -> _Scores:
    """Selects rather than adds, since a hidden key's product may be NaN or infinite."""
    like = scores.product
    if scores.visible is None:
        mask = scores.mask and operation(like, "where", condition, scores.mask, 0.0)
        return scores._replace(visible=condition, hidden=filler, mask=mask)
    # There is room for one filler only, so both move into the mask.
    earlier = _plus_mask(scores, operation(like, "where", scores.visible, 0.0, scores.hidden))
    return scores._replace(
        visible=operation(condition, "where", condition, scores.visible, False),
        hidden=0.0,
        mask=operation(like, "where", condition, earlier, filler),
    )
