"""In half precision, activations are not rounded to codes: they only keep the codes' range.

The quantizer approximated a float model, and this comes closer to that than rounding would. The
weights stay quantized.
"""

import math

from vkengine.compiler.ir import Graph, Node, ordered
from vkengine.compiler.passes.constants import constant_nodes
from vkengine.compiler.passes.formulas import arguments, either_order, operation
from vkengine.compiler.passes.quantized.clamps import Clamp
from vkengine.compiler.passes.quantized.movement import moved_inputs, same_parameters
from vkengine.compiler.passes.quantized.parameters import (
    as_node,
    as_value,
    column_axes,
    computed,
    is_single,
    number,
    turned,
    unreshaped,
)
from vkengine.compiler.primitives.attention import Attention
from vkengine.compiler.primitives.blocks import BlockMatMul
from vkengine.compiler.primitives.codes import (
    Dequantize,
    Extremes,
    FromExtremes,
    Quantize,
    Requantize,
    step,
)
from vkengine.compiler.primitives.matmul import Conv, MatMul
from vkengine.compiler.primitives.quantized import IntegerConv, IntegerMatMul
from vkengine.compiler.primitives.sources import Numbers
from vkengine.core import dtypes
from vkengine.core.symbolic import is_number

_INTEGER_PRODUCTS = IntegerMatMul | IntegerConv
_PRODUCTS = MatMul | BlockMatMul | Conv | Attention | _INTEGER_PRODUCTS
_MAKE_CODES = Quantize | Requantize | FromExtremes | _INTEGER_PRODUCTS
# Models with fewer codes than this were trained with their rounding, and depend on it.
_FEWEST_CODES = 256


def exempt_exact_results(graph: Graph) -> None:
    """Takes half precision from all that leads to codes that the caller sees.

    So it does for a graph with at most one product, where skipping the rounding would gain nothing.
    """
    nodes = graph.nodes()
    coded: set[Node] = set()
    for node in nodes:
        is_derived = not dtypes.is_float(node.dtype) and not coded.isdisjoint(node.inputs)
        if is_derived or isinstance(node.primitive, _MAKE_CODES):
            coded.add(node)
    products = [x for x in nodes if isinstance(x.primitive, _PRODUCTS)]
    exact = coded.intersection(graph.roots)
    if len(products) <= 1:
        exact = coded | {x for x in products if isinstance(x.inputs[0].primitive, Dequantize)}
    for node in ordered(exact):
        node.origin = node.origin._replace(half=False)


def skip_rounding(graph: Graph) -> None:
    constants = constant_nodes(graph)
    # For codes: the `Quantize` that made them, and the numbers that it was given, moved likewise.
    unrounded: dict[Node, tuple[Node, Node]] = {}

    def restored(conversion: Node) -> Node:
        made, numbers = unrounded.get(conversion.inputs[0], (None, conversion))
        if made is None or not same_parameters(made, conversion):
            return conversion
        if numbers.dtype == conversion.dtype:
            return numbers
        return operation(conversion, "cast", numbers)

    def float_product(sums: Node, a_scale: Node, b_scale: Node) -> Node | None:
        if not isinstance(sums.primitive, _INTEGER_PRODUCTS) or not sums.origin.half:
            return None
        a, b, a_zero, b_zero, bias = sums.inputs
        product = sums.primitive.in_floats()
        weights_axis, result_axis = column_axes(product, len(b.shape))
        by_column = [turned(x, result_axis, weights_axis) for x in (b_scale, b_zero)]
        if None in by_column or not is_single(a_scale) or not is_single(a_zero):
            return None
        whole = [turned(x, -1, -1) for x in (a_scale, a_zero)]
        left = restored(sums.derive(Dequantize(), a, *filter(None, whole)))
        right = restored(sums.derive(Dequantize(), b, *filter(None, by_column)))
        result = sums.derive(product, left, right)
        if number(bias) == 0:
            return result
        factor = step("multiply", as_value(a_scale), as_value(b_scale))
        return operation(result, "add", result, computed(sums, step("multiply", bias, factor)))

    def rule(node: Node) -> Node | None:
        if not node.origin.half or node in constants:
            return None
        if isinstance(node.primitive, Dequantize):
            return restored(node)
        if isinstance(node.primitive, Requantize) and (real := float_product(*node.inputs[:3])):
            node.primitive, node.inputs = Quantize(node.primitive.codes), [real, *node.inputs[3:]]
        if isinstance(node.primitive, Quantize) and (numbers := _within_range(node)):
            unrounded[node] = node, numbers
        elif moved := _moved(node, unrounded):
            unrounded[node] = moved
        for sums, first, second in _scaled_sums(node):
            made, _ = unrounded.get(sums.inputs[0], (None, None))
            if made and unreshaped(made.inputs[1]) is unreshaped(first):
                return float_product(sums, first, second)
        return None

    graph.rewrite(rule)


def _within_range(node: Node) -> Node | None:
    """The input of a `Quantize`, clamped to what its codes can stand for."""
    assert isinstance(node.primitive, Quantize)
    x, scale, zero = node.inputs
    _, lowest, highest = node.primitive.codes
    if highest - lowest + 1 < _FEWEST_CODES or not dtypes.computes_in_float32(x.dtype):
        return None
    if _spans(scale, x) and _spans(zero, x):
        return x
    size, offset = number(scale), number(zero)
    if size is None or offset is None or not size > 0:
        return None
    # Calibrating on a mask of minus infinity gives an infinite scale, which has no range to keep.
    if math.isinf(size) or isinstance(x.primitive, Numbers):
        return x
    return node.derive(Clamp((lowest - offset) * size, (highest - offset) * size, size), x)


def _spans(parameter: Node, x: Node) -> bool:
    if not isinstance(parameter.primitive, FromExtremes):
        return False
    extremes = unreshaped(parameter.inputs[0]).inputs[0]
    return isinstance(extremes.primitive, Extremes) and extremes.inputs[0] is x


def _moved(node: Node, unrounded: dict[Node, tuple[Node, Node]]) -> tuple[Node, Node] | None:
    count = moved_inputs(node)
    sources = [unrounded[x] for x in node.inputs[:count] if x in unrounded]
    if not count or len(sources) < count:
        return None
    made, first = sources[0]
    if not all(same_parameters(made, other) and x.dtype == first.dtype for other, x in sources):
        return None
    return made, node.derive(node.primitive, *[x for _, x in sources], *node.inputs[count:])


def _scaled_sums(node: Node) -> list[tuple[Node, Node, Node]]:
    """The ways to read a node as an integer product's sums times two scales."""
    if node.dtype != dtypes.FLOAT32:
        return []
    orders = []
    for inner, outer in either_order(node, "multiply"):
        for first, second in either_order(inner, "multiply"):
            orders += [(outer, first, second), (first, second, outer), (first, outer, second)]
    return [
        (sums, as_node(node, first), as_node(node, second))
        for converted, first, second in orders
        for sums in arguments(converted, "cast")
        if isinstance(sums, Node) and isinstance(sums.primitive, _INTEGER_PRODUCTS)
        if all(isinstance(x, Node) or is_number(x) for x in (first, second))
    ]
