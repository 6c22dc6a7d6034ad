"""Keeps quantized weights small in GPU memory, where a float product reads them."""

from math import gcd, prod

from vkengine.compiler.ir import Graph, Node
from vkengine.compiler.passes.constants import constant_nodes
from vkengine.compiler.passes.formulas import operation
from vkengine.compiler.passes.quantized.exact import is_thin
from vkengine.compiler.passes.quantized.parameters import (
    column_axes,
    computed,
    reshaped,
    values,
    varies_only_along,
)
from vkengine.compiler.primitives.blocks import BlockMatMul, Blocks
from vkengine.compiler.primitives.codes import BYTE_TYPES, Dequantize, step
from vkengine.compiler.primitives.matmul import Conv, MatMul
from vkengine.compiler.primitives.movement import InCOrder
from vkengine.compiler.primitives.quantized import KeepSmall
from vkengine.compiler.primitives.sources import Numbers
from vkengine.compiler.primitives.views import Broadcast, Permute
from vkengine.core import dtypes

# Up to this many elements, as biases have, saving memory is not worth a kernel on each run.
_LARGEST_FOLDED = 4096
_SHORTEST_BLOCK, _LONGEST_BLOCK = 16, 256


def keep_weights_small(graph: Graph) -> None:
    """Matrices become blocks of 8 bits. What no product can read is expanded on each run."""
    constants = constant_nodes(graph)
    for node in graph.nodes():
        is_live = isinstance(node.primitive, MatMul) and node not in constants
        if is_live and node.inputs[1] in constants and _has_bytes_by_column(node, node.inputs[1]):
            _multiply_blocks(node)
    for node, users in graph.users().items():
        if not isinstance(node.primitive, Dequantize) or node not in constants:
            continue
        is_large = sum(size > 1 for size in node.shape) > 1 and prod(node.shape) > _LARGEST_FOLDED
        if is_large and not all(user and _expands_once(user, node) for user in users):
            node.inputs[0] = node.derive(KeepSmall(), node.inputs[0])


def _expands_once(user: Node, weights: Node) -> bool:
    """Half precision asks for speed: filters widened as they load cost a third more time."""
    if isinstance(user.primitive, Conv) and is_thin(weights):
        return True
    return user.origin.half and _has_bytes_by_column(user, weights)


def _has_bytes_by_column(user: Node, weights: Node) -> bool:
    """Whether these are a product's weights, with one scale and zero point for each column."""
    product = user.primitive
    if not isinstance(product, MatMul | Conv) or not isinstance(weights.primitive, Dequantize):
        return False
    if user.inputs[0] is weights or (isinstance(product, MatMul) and len(weights.shape) > 2):
        return False
    codes, *parameters = weights.inputs
    axis, _ = column_axes(product, len(weights.shape))
    return codes.dtype in BYTE_TYPES and all(varies_only_along(x, axis) for x in parameters)


def _multiply_blocks(node: Node) -> None:
    x, weights = node.inputs
    (depth, columns), (codes, scale, zero) = weights.shape, weights.inputs
    size = gcd(depth, _LONGEST_BLOCK)
    if size < _SHORTEST_BLOCK or 0 in weights.shape:
        return

    def table(parameter: Node) -> Node:
        by_column = reshaped(parameter, (prod(parameter.shape), 1))
        return node.derive(InCOrder(), node.derive(Broadcast((columns, depth // size)), by_column))

    def unsigned(signed: Node) -> Node:
        return computed(node, step("add", signed, shift), dtypes.UINT8)

    shift, known = 128.0 if codes.dtype == dtypes.INT8 else 0.0, values(zero)
    is_symmetric = known is not None and (known + shift == 128).all()
    zeros = (
        node.derive(Numbers((), (columns, 0), dtypes.UINT8))
        if is_symmetric
        else table(unsigned(zero))
    )
    scales = table(scale if scale.dtype == weights.dtype else operation(weights, "cast", scale))
    rows = node.derive(InCOrder(), node.derive(Permute((1, 0)), unsigned(codes)))
    node.primitive, node.inputs = BlockMatMul(Blocks(8, size), columns), [x, rows, scales, zeros]
