"""Joins the mean, the two small layers and the scaling of a squeeze-and-excite block.

Apart, they are five or six kernels that mostly wait for each other. This runs once storage has been
chosen. The values within the block then stay in float32.
"""

from collections.abc import Container, Sequence
from math import prod
from typing import NamedTuple

from vkengine.compiler.ir import Graph, Node
from vkengine.compiler.passes.constants import constant_nodes
from vkengine.compiler.passes.fusion import can_be_epilogue
from vkengine.compiler.passes.simplify import same_shape
from vkengine.compiler.primitives.elementwise import Elementwise
from vkengine.compiler.primitives.matmul import Conv, MatMul, Pack
from vkengine.compiler.primitives.reduce import Reduce
from vkengine.compiler.primitives.squeeze_excite import SqueezeExcite
from vkengine.compiler.primitives.views import Permute, Reshape
from vkengine.core import dtypes
from vkengine.core.layout import Shape
from vkengine.kernels.common.formula import MAX_OPERATIONS, MAX_SCALARS, Formula, Term
from vkengine.kernels.reduction.squeeze_excite import GATE_INPUT, MOST_HIDDEN, Formulas

# Each image reads the weights anew, so larger layers are quicker as products of the whole batch.
_MOST_WEIGHTS = 2**19


class _Layer(NamedTuple):
    node: Node
    source: Node
    weights: Node  # (inputs, outputs)
    bias: Node | None
    epilogue: Formula


def fuse_squeeze_excite(graph: Graph) -> None:
    constants = constant_nodes(graph)

    def rule(node: Node) -> Node | None:
        if not isinstance(node.primitive, Elementwise) or len(node.shape) < 3 or node in constants:
            return None
        if not _holds_floats(node.primitive.formula) or len(node.inputs) > GATE_INPUT + 1:
            return None
        blocks = (_block(node, node.primitive.formula, gate, constants) for gate in node.inputs)
        return next(filter(None, blocks), None)

    graph.rewrite(rule)


def _holds_floats(formula: Formula) -> bool:
    return dtypes.computes_in_float32(formula.dtype) and can_be_epilogue(formula)


def _block(node: Node, formula: Formula, gate: Node, constants: Container[Node]) -> Node | None:
    second = _layer(gate, node.shape[0], constants)
    first = second and _layer(second.source, node.shape[0], constants)
    if first is None or second is None:
        return None
    mean, pixel_axes = _unshaped(first.source), tuple(range(2, len(node.shape)))
    if not isinstance(mean.primitive, Reduce) or mean.primitive != Reduce("mean", pixel_axes):
        return None
    (x,) = mean.inputs
    if x not in node.inputs or not dtypes.computes_in_float32(x.dtype):
        return None
    if not (same_shape(x.shape, node.shape) and same_shape(gate.shape, mean.shape)):
        return None
    if first.weights.shape[1] > MOST_HIDDEN or not 0 < prod(first.weights.shape) <= _MOST_WEIGHTS:
        return None
    extras = [other for other in node.inputs if other not in (x, gate)]
    numbers = {x: 0, gate: GATE_INPUT} | {extra: n for n, extra in enumerate(extras, 1)}
    last = _with_inputs(formula, [numbers[other] for other in node.inputs])
    joined = _joined([first.epilogue, second.epilogue, last])
    if len(joined.operations) > MAX_OPERATIONS or len(joined.scalars) > MAX_SCALARS:
        return None
    hidden_end = len(first.epilogue.operations)
    formulas = Formulas(joined, hidden_end, hidden_end + len(second.epilogue.operations))
    named = {"hidden_bias": first.bias, "gate_bias": second.bias}
    biases = {name: bias for name, bias in named.items() if bias is not None}
    inputs = [x, first.weights, second.weights, *biases.values(), *extras]
    block = node.derive(SqueezeExcite(formulas, tuple(biases)), *inputs)
    block.dtype = node.dtype
    block.origin = node.origin.fusing(mean.origin, first.node.origin, second.node.origin)
    return block


def _unshaped(node: Node) -> Node:
    while isinstance(node.primitive, Reshape):
        (node,) = node.inputs
    return node


def _layer(result: Node, batch: int, constants: Container[Node]) -> _Layer | None:
    """A product of one row for each image with constant weights, and at most a bias."""
    node = _unshaped(result)
    product = node.primitive
    if not isinstance(product, Conv | MatMul) or node.inputs[1] not in constants:
        return None
    source, weights, *extras = node.inputs
    if isinstance(product, Conv):
        outputs, inputs, *kernel = weights.shape
        if product.groups != 1 or any(taps != 1 for taps in kernel):
            return None
        ones = (1,) * len(kernel)
        shapes: list[Shape] = [(batch, inputs, *ones), (batch, outputs, *ones), (outputs, *ones)]
        if any(product.window.pads_before):
            return None
        weights = node.derive(Permute((1, 0)), node.derive(Reshape((outputs, inputs)), weights))
    elif len(weights.shape) == 2:
        inputs, outputs = weights.shape
        shapes = [(batch, inputs), (batch, outputs), (outputs,)]
    else:
        return None
    epilogue = product.epilogue or Formula((Term("input", node.dtype, (0,)),))
    if len(extras) > 1 or not dtypes.computes_in_float32(epilogue.dtype):
        return None
    if not all(map(same_shape, [x.shape for x in (source, node, *extras)], shapes)):
        return None
    weights = node.derive(Pack((0, 1), dtypes.FLOAT16 if product.half else weights.dtype), weights)
    return _Layer(node, source, weights, next(iter(extras), None), epilogue)


def _with_inputs(formula: Formula, numbers: Sequence[int]) -> Formula:
    """The formula with its inputs numbered anew."""
    terms = [
        term._replace(arguments=(numbers[term.arguments[0]],)) if term.op == "input" else term
        for term in formula.terms
    ]
    return formula._replace(terms=tuple(terms))


def _joined(formulas: Sequence[Formula]) -> Formula:
    """One after the other. Each keeps the numbers of its inputs."""
    terms: list[Term] = []
    scalars: tuple[float, ...] = ()
    for formula in formulas:
        start = len(terms)
        for term in formula.terms:
            shift = {"input": 0, "scalar": len(scalars)}.get(term.op, start)
            terms.append(term._replace(arguments=tuple(n + shift for n in term.arguments)))
        scalars += formula.scalars
    return Formula(tuple(terms), scalars)
