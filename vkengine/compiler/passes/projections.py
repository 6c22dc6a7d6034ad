"""Joins products of weights with their neighbours, so that a decoder's step has few barriers.

Nothing here looks at the number of rows. So all traces of a model share one copy of its weights.
"""

from vkengine.compiler.ir import Graph, Node
from vkengine.compiler.passes.constants import constant_nodes
from vkengine.compiler.primitives.blocks import BlockMatMul, PackBlockCodes, PackBlockTable
from vkengine.compiler.primitives.matmul import MatMul, Pack, PackStrips
from vkengine.compiler.primitives.movement import Concat
from vkengine.compiler.primitives.projection import Projection
from vkengine.compiler.primitives.rows import Normalize
from vkengine.kernels.common.formula import Formula
from vkengine.kernels.matmul.weights import WIDEST_STRIP

_Users = dict[Node, list[Node | None]]


def fuse_projections(graph: Graph) -> None:
    """Takes a graph whose storage is chosen and whose weights are packed."""
    constants, users = constant_nodes(graph), graph.users()
    products = [node for node in users if _multiplies_weights(node, constants)]
    for node in products:
        _join_partner(node, products, users)
    users = graph.users()
    for node in products:
        if isinstance(node.primitive, MatMul | BlockMatMul):
            node.primitive = Projection(node.primitive, node.shape[-1])
        if node in users:
            _join_norm(node, users)


def _multiplies_weights(node: Node, constants: set[Node]) -> bool:
    if not isinstance(node.primitive, MatMul | BlockMatMul) or node in constants:
        return False
    return all(x in constants and len(x.shape) == 2 for x in _weights(node))


def _weights(node: Node) -> list[Node]:
    return node.inputs[1 : 4 if isinstance(node.primitive, BlockMatMul) else 2]


def _join_partner(node: Node, products: list[Node], users: _Users) -> None:
    """Where an epilogue reads a like product of the same input, as in a gated linear unit."""
    product, weights, partner = node.primitive, _weights(node), node.inputs[-1]
    assert isinstance(product, MatMul | BlockMatMul)
    if len(node.inputs) != 2 + len(weights) or partner not in products or users[partner] != [node]:
        return
    columns, plain = node.shape[-1], product._replace(epilogue=None)
    alike = (
        partner.primitive == plain
        and partner.inputs[0] is node.inputs[0]
        and all(map(_same_form, weights, _weights(partner)))
    )
    if alike and columns % WIDEST_STRIP == 0:
        axis = 1 if isinstance(product, MatMul) else 0
        joined = [_joined(*pair, axis) for pair in zip(weights, _weights(partner), strict=True)]
        node.primitive = Projection(product, columns, partner_dtype=partner.dtype)
        node.inputs = [node.inputs[0], *joined]
        _absorb(node, partner)


def _is_packed(weights: Node) -> bool:
    return isinstance(weights.primitive, Pack | PackStrips | PackBlockCodes | PackBlockTable)


def _same_form(first: Node, second: Node) -> bool:
    if _is_packed(first) and _is_packed(second) and not _same_form(*first.inputs, *second.inputs):
        return False
    return (first.shape, first.dtype) == (second.shape, second.dtype)


def _joined(first: Node, second: Node, axis: int) -> Node:
    if _is_packed(first):
        return first.derive(first.primitive, _joined(first.inputs[0], second.inputs[0], axis))
    return first.derive(Concat(axis), first, second)


def _join_norm(node: Node, users: _Users) -> None:
    source, product = node.inputs[0], node.primitive
    norm = source.primitive
    if not isinstance(norm, Normalize) or users[source] != [node] or source in node.inputs[1:]:
        return
    x, *affine = source.inputs
    if norm.axis != len(x.shape) - 1 or not _is_affine(norm.epilogue):
        return
    if any(len(vector.shape) != 1 or vector.shape[0] != x.shape[-1] for vector in affine):
        return
    assert isinstance(product, Projection)
    node.primitive = product._replace(norm=norm, norm_extras=len(affine), norm_dtype=source.dtype)
    node.inputs = [x, *affine, *node.inputs[1:]]
    _absorb(node, source)


def _absorb(node: Node, other: Node) -> None:
    node.origin = node.origin._replace(watch=node.origin.watch.absorbing(other.origin.watch))


def _is_affine(epilogue: Formula | None) -> bool:
    """Whether it multiplies by its second input, and then perhaps adds its third."""
    if epilogue is None:
        return True
    terms, steps = epilogue.terms, epilogue.operations
    if [step.op for step in steps] not in (["multiply"], ["multiply", "add"]):
        return False
    inputs = {term.arguments[0]: n for n, term in enumerate(terms) if term.op == "input"}
    wanted = [{inputs.get(0), inputs.get(1)}, {terms.index(steps[0]), inputs.get(2)}]
    return all(set(step.arguments) == pair for step, pair in zip(steps, wanted, strict=False))
