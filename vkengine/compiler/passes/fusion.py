"""Fuses elementwise nodes into chains, and chains into the kernels that produce their input."""

from math import prod
from typing import Any

from vkengine.compiler.ir import Graph, Node
from vkengine.compiler.passes.constants import constant_nodes
from vkengine.compiler.passes.formulas import FormulaBuilder
from vkengine.compiler.passes.simplify import same_shape
from vkengine.compiler.primitives.blocks import BlockMatMul
from vkengine.compiler.primitives.elementwise import Elementwise
from vkengine.compiler.primitives.matmul import Conv, MatMul
from vkengine.compiler.primitives.quantized import IntegerConv, IntegerMatMul
from vkengine.compiler.primitives.rows import Normalize, Softmax
from vkengine.compiler.primitives.views import Permute, Reshape
from vkengine.core import dtypes
from vkengine.core.symbolic import hints
from vkengine.kernels.common.batched_matrices import MAX_EXTRAS
from vkengine.kernels.common.formula import Formula, operation_codes
from vkengine.kernels.elementwise.evaluate import MAX_INPUTS

# The primitives that take an epilogue, each with the number of its own operands.
OPERAND_COUNTS: dict[type, int] = {MatMul: 2, BlockMatMul: 4, Conv: 2, Softmax: 1, Normalize: 1}
OPERAND_COUNTS |= {IntegerMatMul: 5, IntegerConv: 5}
_CODES = (dtypes.INT8, dtypes.UINT8, dtypes.INT32)
_LONGEST_QUANTIZING = 11


def fuse_chains(graph: Graph) -> None:
    """Each elementwise node absorbs the elementwise inputs that nothing else reads."""
    constants, users = constant_nodes(graph), graph.users()
    position = {node: number for number, node in enumerate(users)}
    absorbed: set[Node] = set()
    for node in reversed(users):
        if not isinstance(node.primitive, Elementwise) or node in absorbed or node in constants:
            continue
        members, chain = {node}, _chain([node])
        tried: set[Node] = set()
        while candidates := [x for x in chain.inputs if x not in tried]:
            # The latest first: by then, every reader of it that will join has joined.
            source = max(candidates, key=position.__getitem__)
            tried.add(source)
            if (
                isinstance(source.primitive, Elementwise)
                and source not in constants
                and members.issuperset(users[source])
                and prod(hints(source.shape)) == prod(hints(node.shape))
            ):
                longer = _chain(sorted([*members, source], key=position.__getitem__))
                if longer.fits(MAX_INPUTS) and _stays_unrolled(longer.formula()):
                    members.add(source)
                    chain = longer
        absorbed |= members
        node.primitive, node.inputs = Elementwise(chain.formula()), chain.inputs


def _stays_unrolled(formula: Formula) -> bool:
    """Exact quantizing makes long chains, and NVIDIA's compiler leaves those of 19 steps rolled."""
    steps = formula.operations
    return len(steps) <= _LONGEST_QUANTIZING or not any("round_to" in step.op for step in steps)


def _chain(nodes: list[Node]) -> FormulaBuilder:
    builder = FormulaBuilder()
    terms: dict[Node, int] = {}
    for node in nodes:
        assert isinstance(node.primitive, Elementwise)
        inputs = [terms[x] if x in terms else builder.input(x) for x in node.inputs]
        terms[node] = builder.inline(node.primitive.formula, inputs)
    return builder


def fuse_epilogues(graph: Graph) -> None:
    constants = constant_nodes(graph)
    readers = {node: len(users) for node, users in graph.users().items()}

    def rule(node: Node) -> Node | None:
        if not isinstance(node.primitive, Elementwise) or node in constants:
            return None
        if not can_be_epilogue(node.primitive.formula):
            return None
        for source in node.inputs:
            is_view = isinstance(source.primitive, Reshape | Permute)
            producer = source.inputs[0] if is_view else source
            unshared = readers.get(source) == readers.get(producer) == 1
            if (
                unshared
                and type(producer.primitive) in OPERAND_COUNTS
                and producer not in constants
                # Half precision is chosen only for kernels whose results are floats.
                and (dtypes.computes_in_float32(node.dtype) or not producer.origin.half)
            ):
                fused = _with_epilogue(node, node.primitive.formula, source, producer)
                if fused is not None:
                    readers[fused], fused.dtype = 1, node.dtype
                    fused.origin = fused.origin.fusing(node.origin)
                    if source is not producer:
                        fused = node.derive(source.primitive, fused)
                    readers[fused] = readers[node]
                    return fused
        return None

    graph.rewrite(rule)


def can_be_epilogue(formula: Formula) -> bool:
    """An epilogue holds all values as float32, so it casts only to and from quantized codes."""
    available, terms = operation_codes("normalize"), formula.terms
    for op, dtype, arguments in formula.operations:
        operands = [terms[number] for number in arguments]
        if op == "cast":
            fits = operands[0].op == f"round_to_{dtype}" or (
                dtype == dtypes.FLOAT32
                and operands[0].dtype in _CODES
                and operands[0].op != "scalar"
            )
        else:
            fits = op in available and all(
                dtypes.computes_in_float32(x.dtype) or (x.dtype == dtypes.BOOL and not x.is_leaf)
                for x in operands
            )
        if not fits:
            return False
    return dtypes.computes_in_float32(formula.dtype) or terms[-1].op == "cast"


def _with_epilogue(node: Node, formula: Formula, source: Node, producer: Node) -> Node | None:
    """`producer` with the node's formula appended. `source` is it, or a view of it."""
    if not same_shape(node.shape, source.shape):
        return None
    others = {x: x if source is producer else _unviewed(x, source) for x in node.inputs}
    others[source] = producer
    extras = [x for x in others.values() if x is not None]
    if len(extras) < len(others):
        return None
    kernel: Any = producer.primitive
    count = OPERAND_COUNTS[type(kernel)]
    builder = FormulaBuilder()
    result = builder.input(producer)
    if kernel.epilogue is not None:
        earlier = [builder.input(x) for x in producer.inputs[count:]]
        result = builder.inline(kernel.epilogue, [result, *earlier])
    terms = {
        x: result if x is source else builder.input(y) for x, y in zip(others, extras, strict=True)
    }
    builder.inline(formula, [terms[x] for x in node.inputs])
    if not builder.fits(1 + MAX_EXTRAS):
        return None
    primitive = kernel._replace(epilogue=builder.formula())
    return producer.derive(primitive, *producer.inputs[:count], *builder.inputs[1:])


def _unviewed(extra: Node, view: Node) -> Node | None:
    """What broadcasts to the view's input in the way that `extra` does to the view."""
    (producer,) = view.inputs
    if isinstance(view.primitive, Permute):
        if added := len(view.shape) - len(extra.shape):
            extra = extra.derive(Reshape((*[1] * added, *extra.shape)), extra)
        return extra.derive(view.primitive.inverse(), extra)
    if len(extra.shape) <= 1 and same_shape(view.shape[-1:], producer.shape[-1:]):
        return extra
    is_product = isinstance(producer.primitive, MatMul | BlockMatMul | IntegerMatMul)
    is_dense = is_product and same_shape(extra.shape, view.shape)
    return extra.derive(Reshape(producer.shape), extra) if is_dense else None
