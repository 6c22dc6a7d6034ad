"""Keeps the exact meaning of what is still quantized, in a form that fuses into few kernels."""

from math import prod

import numpy as np

from vkengine.compiler.ir import Graph, Node
from vkengine.compiler.passes.constants import constant_nodes
from vkengine.compiler.passes.formulas import FormulaBuilder, arguments, either_order
from vkengine.compiler.passes.fusion import fuse_epilogues
from vkengine.compiler.passes.quantized.movement import same_parameters
from vkengine.compiler.passes.quantized.parameters import (
    as_node,
    as_value,
    column_axes,
    computed,
    is_single,
    number,
    reshaped,
    turned,
    values,
)
from vkengine.compiler.primitives.codes import (
    BYTE_TYPES,
    Dequantize,
    FromExtremes,
    Operation,
    Quantize,
    Requantize,
    Value,
    spelled_out,
    step,
)
from vkengine.compiler.primitives.elementwise import Elementwise
from vkengine.compiler.primitives.matmul import Conv, MatMul, Pack
from vkengine.compiler.primitives.quantized import IntegerConv, IntegerMatMul
from vkengine.core import dtypes
from vkengine.core.symbolic import is_number
from vkengine.kernels.common.formula import Formula
from vkengine.kernels.elementwise.evaluate import MAX_INPUTS

_LARGEST_EXACT_FLOAT = 2**24
# float32 adds this many products of 8-bit differences without rounding, and int32 without overflow.
_MOST_FLOAT_TERMS, _MOST_INTEGER_TERMS = _LARGEST_EXACT_FLOAT // 255**2, 2**31 // 255**2
# With fewer channels in a group, most of what the integer kernels load would be padding.
_FEWEST_CHANNELS = 8


def multiply_integers(graph: Graph) -> None:
    """Give each product of codes the kernel that suits it."""
    constants = constant_nodes(graph)
    as_floats: dict[Node, Node] = {}

    def rule(node: Node) -> Node | None:
        if node in constants:
            return None
        match node.primitive, arguments(node, "cast"):
            case MatMul() | Conv(), _ if not node.origin.half and node.dtype == dtypes.FLOAT32:
                return _of_codes(node, constants)
            case IntegerConv(), _ if (sums := _in_floats(node)) is not None:
                converted = computed(sums, step("add", sums, 0.0), dtypes.INT32)
                as_floats[converted] = sums
                return converted
            case IntegerMatMul() | IntegerConv(), _:
                _pack(node, constants)
            case Requantize(), _:
                node.inputs[0] = as_floats.get(node.inputs[0], node.inputs[0])
            case _, [Node() as source] if node.dtype == dtypes.FLOAT32:
                return as_floats.get(source)
        return _scaled_at_once(node)

    graph.rewrite(rule)


def is_thin(weights: Node) -> bool:
    """Whether a convolution is better done in floats, as depthwise and first layers are."""
    return weights.shape[1] < _FEWEST_CHANNELS and prod(weights.shape[1:]) <= _MOST_FLOAT_TERMS


def _of_codes(node: Node, constants: set[Node]) -> Node | None:
    """A float product of two dequantized operands, as an integer product and its scaling."""
    product = node.primitive
    assert isinstance(product, MatMul | Conv)
    if not all(isinstance(x.primitive, Dequantize) for x in node.inputs):
        return None
    (a, a_scale, a_zero), (b, *by_column) = (x.inputs for x in node.inputs)
    weights_axis, result_axis = column_axes(product, len(b.shape))
    b_scale, b_zero = (turned(x, weights_axis, result_axis) for x in by_column)
    if b_scale is None or b_zero is None or not (is_single(a_scale) and is_single(a_zero)):
        return None
    if any(x.dtype not in BYTE_TYPES for x in (a, b, a_zero, b_zero)):
        return None
    depth = b.shape[-2] if isinstance(product, MatMul) else prod(b.shape[1:])
    if depth > _MOST_INTEGER_TERMS or (isinstance(product, Conv) and is_thin(b)):
        return None
    integer = IntegerConv(*product[:2]) if isinstance(product, Conv) else IntegerMatMul()
    sums = node.derive(integer, a, b, a_zero, b_zero, as_node(node, 0, dtypes.INT32))
    _pack(sums, constants)
    return computed(node, step("multiply", sums, _factor(node, a_scale, b_scale)))


def _factor(like: Node, a_scale: Node, b_scale: Node, scale: Node | None = None) -> Value:
    """What sums are multiplied by: a number if the host knows it, and else a node."""
    operands = [as_value(x) for x in (a_scale, b_scale, scale) if x is not None]
    if all(map(is_number, operands)):
        first, second, divisor, *_ = np.array([*operands, 1], dtypes.FLOAT32)
        with np.errstate(all="ignore"):
            return float(first * second / divisor)
    factor = step("multiply", *operands[:2])
    return computed(like, factor if scale is None else step("divide", factor, operands[2]))


def _pack(node: Node, constants: set[Node]) -> None:
    weights = node.inputs[1]
    if weights in constants:
        *batch, rows, columns = axes = range(len(weights.shape))
        is_conv = isinstance(node.primitive, IntegerConv)
        order = (0, *axes[2:], 1) if is_conv else (*batch, columns, rows)
        node.inputs[1] = node.derive(Pack(order, weights.dtype), weights)


def _in_floats(node: Node) -> Node | None:
    """The sums of a thin integer convolution as float32, in which they are exact."""
    assert isinstance(node.primitive, IntegerConv)
    x, weights, x_zero, weight_zero, bias = node.inputs
    biases = values(bias)
    if not is_thin(weights) or biases is None:
        return None
    if np.abs(biases.astype(np.int64)).max(initial=0) > _LARGEST_EXACT_FLOAT:
        return None
    node.origin = node.origin._replace(half=False)
    by_filter = reshaped(weight_zero, (prod(weight_zero.shape), *[1] * (len(x.shape) - 1)))
    image = computed(node, step("subtract", x, as_value(x_zero)))
    filters = computed(node, step("subtract", weights, by_filter))
    sums = node.derive(node.primitive.in_floats(), image, filters)
    return sums if number(bias) == 0 else computed(node, step("add", sums, bias))


def _scaled_at_once(node: Node) -> Node | None:
    """Sums times a product of scales in one formula, so that no kernel runs only for the scales."""
    for sums, factor in either_order(node, "multiply"):
        scales = arguments(factor, "multiply")
        is_dynamic = any(isinstance(getattr(x, "primitive", None), FromExtremes) for x in scales)
        operands = [x if isinstance(x, Node | float) else None for x in (sums, *scales)]
        if is_dynamic and node.dtype == dtypes.FLOAT32 and None not in operands:
            return computed(node, step("multiply", sums, step("multiply", *scales)))
    return None


def spell_out_conversions(graph: Graph) -> None:
    """Make formulas of them. Those of constants stay as they are, and are folded."""
    constants = constant_nodes(graph)
    for node in graph.nodes():
        if isinstance(node.primitive, Elementwise) and len(set(node.inputs) - constants) > 1:
            _read_codes(node, node.primitive.formula, constants)
    readers = {node: len(users) for node, users in graph.users().items()}
    # Readers first, so that they still see what made their inputs.
    for node in reversed(graph.nodes()):
        if node not in constants and (expression := _expression(node, readers)):
            spelled = computed(node, expression, node.dtype)
            node.primitive, node.inputs = spelled.primitive, spelled.inputs
            node.origin = node.origin._replace(
                half=node.origin.half and dtypes.is_float(node.dtype)
            )


def _read_codes(node: Node, formula: Formula, constants: set[Node]) -> None:
    """Where branches join, as in a residual sum, those that wait in memory do so as codes."""
    builder, terms = FormulaBuilder(), []
    for x in node.inputs:
        if isinstance(x.primitive, Dequantize) and x not in constants:
            codes, scale, zero = x.inputs
            expression = x.primitive.expression(codes, _parameter(x, scale), _parameter(x, zero))
            conversion, inputs = spelled_out(expression, x.dtype)
            terms.append(builder.inline(conversion.formula, [*map(builder.input, inputs)]))
        else:
            terms.append(builder.input(x))
    builder.inline(formula, terms)
    if builder.inputs != node.inputs and builder.fits(MAX_INPUTS):
        node.primitive, node.inputs = Elementwise(builder.formula()), builder.inputs


def _expression(node: Node, readers: dict[Node, int]) -> Operation | None:
    conversion = node.primitive
    if isinstance(conversion, FromExtremes):
        return conversion.expression(*node.inputs)
    if not isinstance(conversion, Quantize | Requantize | Dequantize):
        return None
    x, (scale, zero) = node.inputs[0], [_parameter(node, x) for x in node.inputs[-2:]]
    if isinstance(conversion, Requantize):
        return conversion.codes.nearest(step("multiply", x, _factor(node, *node.inputs[1:4])), zero)
    made = x.primitive
    if isinstance(made, Quantize) and readers[x] == 1 and same_parameters(x, node):
        # The codes are never stored, and the two conversions share their numbers.
        return conversion.expression(made.expression(x.inputs[0], scale, zero), scale, zero)
    return conversion.expression(x, scale, zero)


def _parameter(node: Node, parameter: Node) -> Value:
    """Working out a dynamic scale for each element beats waiting for a kernel that does."""
    if isinstance(node.primitive, Quantize) and isinstance(parameter.primitive, FromExtremes):
        return parameter.primitive.expression(*parameter.inputs)
    return as_value(parameter) if len(parameter.shape) <= len(node.inputs[0].shape) else parameter


def attach_epilogues(graph: Graph) -> None:
    """Ahead of chains: one that joins two products, each with its scales, would fit in neither."""
    if any(isinstance(node.primitive, IntegerMatMul | IntegerConv) for node in graph.nodes()):
        fuse_epilogues(graph)
