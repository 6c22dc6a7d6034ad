"""Decides which clamps stay, where the rounding of activations is skipped.

Quantizers leave out a ReLU or a Clip that the range of the codes implies, so a clamp stays unless
it changes nothing, or lies inside a linear layer, attention or a variance. There it would hinder
fusion, and models have no activation.
"""

import math
from typing import NamedTuple, NoReturn, TypeAlias

from vkengine.compiler.ir import Graph, Node, Operand, Spec
from vkengine.compiler.passes.constants import constant_nodes
from vkengine.compiler.passes.formulas import arguments, either_order, operation
from vkengine.compiler.passes.quantized.movement import moved_inputs
from vkengine.compiler.primitives.elementwise import Elementwise
from vkengine.compiler.primitives.matmul import MatMul
from vkengine.compiler.primitives.reduce import Reduce
from vkengine.compiler.primitives.rows import Softmax
from vkengine.compiler.primitives.views import View
from vkengine.core import dtypes
from vkengine.core.symbolic import is_number

_Interval: TypeAlias = tuple[float, float]

_ANYTHING = (-math.inf, math.inf)
_RANGES = {"erf": (-1.0, 1.0), "tanh": (-1.0, 1.0), "sigmoid": (0.0, 1.0)}
_SCALING_AND_MASKING = {"add", "subtract", "multiply", "divide", "where", "isnan"}
_LONGEST_PATH = 12  # of nodes between two products of one attention layer


class Clamp(NamedTuple):
    """What is left of a `Quantize` and its `Dequantize`, until `drop_clamps` has run."""

    low: float
    high: float
    step: float  # between two codes

    def infer(self, x: Operand) -> Spec:
        return Spec(x.shape, x.dtype)

    def lower(self, *_: object) -> NoReturn:
        raise AssertionError("drop_clamps has not run.")


def drop_clamps(graph: Graph) -> None:
    """Removes those that must go, and spells out the others."""
    constants = constant_nodes(graph)
    inside = {x for node in graph.nodes() for x in _within_attention(node, constants)}
    inside.update(x for node in graph.nodes() for x in _before_bias(node, constants))
    intervals: dict[Node, _Interval] = {}

    def rule(node: Node) -> Node | None:
        if not isinstance(node.primitive, Clamp):
            intervals[node] = _interval(node, intervals)
            return None
        (x,), (low, high, step) = node.inputs, node.primitive
        if node in inside or _is_variance(x):
            return x
        lowest, highest = intervals[x]
        below, above = lowest < low - step * (low < 0), highest > high + step
        if below and above:
            x = operation(node, "clamp", x, low, high)
        elif below or above:
            x = operation(node, "maximum", x, low) if below else operation(node, "minimum", x, high)
        intervals[x] = low if below else lowest, high if above else highest
        return x

    graph.rewrite(rule)


def _interval(node: Node, intervals: dict[Node, _Interval]) -> _Interval:
    """Bounds on a node's elements, from the few operations that are common between two clamps."""
    if moved_inputs(node) == 1:
        return intervals[node.inputs[0]]
    if isinstance(node.primitive, Softmax) and not node.primitive.logarithm:
        return 0.0, 1.0
    if not isinstance(node.primitive, Elementwise):
        return _ANYTHING
    terms, scalars = node.primitive.formula
    found: list[_Interval] = []
    for op, _, numbers in terms:
        if op == "input":
            found.append(intervals[node.inputs[numbers[0]]])
        elif op == "scalar":
            value = scalars[numbers[0]]
            found.append((value, value) if isinstance(value, int | float) else _ANYTHING)
        else:
            found.append(_combined(op, [found[n] for n in numbers]))
    return found[-1] if dtypes.is_float(node.dtype) else _ANYTHING


def _combined(op: str, operands: list[_Interval]) -> _Interval:
    if op not in ("add", "multiply", "maximum"):
        return _RANGES.get(op, _ANYTHING)
    first, second = operands
    corners = [
        a + b if op == "add" else a * b if op == "multiply" else max(a, b)
        for a in first
        for b in second
    ]
    return _ANYTHING if any(map(math.isnan, corners)) else (min(corners), max(corners))


def _is_variance(x: Node) -> bool:
    """A mean of squares, perhaps plus a number."""
    means = [mean for mean, other in either_order(x, "add") if is_number(other)] or [x]
    match means[0]:
        case Node(primitive=Reduce("mean"), inputs=[squares]):
            factors = arguments(squares, "multiply")
            return bool(factors) and factors[0] is factors[1]
    return False


def _before_bias(node: Node, constants: set[Node]) -> list[Node]:
    """A clamp between a product and its bias, unless it starts at zero as a ReLU would."""
    return [
        x
        for x, bias in either_order(node, "add")
        if isinstance(x, Node) and isinstance(x.primitive, Clamp) and x.primitive.low < 0
        if isinstance(x.inputs[0].primitive, MatMul)
        and isinstance(bias, Node)
        and bias in constants
    ]


def _within_attention(node: Node, constants: set[Node]) -> list[Node]:
    """If `node` clamps the result of attention, or is that: its clamps, from the projections on.

    Those that start at zero and could be a ReLU are left out.
    """
    result = node.inputs[0] if isinstance(node.primitive, Clamp) else node
    if not isinstance(result.primitive, MatMul):
        return []
    weights, v = result.inputs
    after = _path(weights, Softmax, constants)
    before = _path(after[-1].inputs[0], MatMul, constants) if after else []
    if not before or before[-1].inputs[1] in constants:
        return []
    masks = [x for member in before[:-1] for x in member.inputs]
    projections = [
        x for operand in (*before[-1].inputs, v) for x in _projection(operand, constants)
    ]
    signed = [
        x
        for x in (node, *before, *masks, *projections)
        if isinstance(x.primitive, Clamp) and x.primitive.low < 0
    ]
    return [*after, *signed]


def _path(node: Node, goal: type, constants: set[Node], most: int = _LONGEST_PATH) -> list[Node]:
    """The nodes from `node` back to a `goal`, if those between only scale, mask or clamp."""
    if isinstance(node.primitive, goal):
        return [node]
    if most and node not in constants and _scales_or_masks(node):
        for source in reversed(node.inputs):
            if rest := _path(source, goal, constants, most - 1):
                return [node, *rest]
    return []


def _scales_or_masks(node: Node) -> bool:
    if isinstance(node.primitive, Elementwise):
        return all(term.op in _SCALING_AND_MASKING for term in node.primitive.formula.operations)
    return isinstance(node.primitive, Clamp)


def _projection(node: Node, constants: set[Node]) -> list[Node]:
    """The views, biases, scales and clamps between a product and `node`, if that is all."""
    path = []
    while isinstance(node.primitive, View) or _scales_or_masks(node):
        varying = [x for x in node.inputs if x not in constants]
        if len(varying) != 1:
            return []
        path.append(node)
        (node,) = varying
    return path if isinstance(node.primitive, MatMul) else []
