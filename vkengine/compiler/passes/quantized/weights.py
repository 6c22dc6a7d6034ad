"""Keeps quantized weights small in GPU memory."""

from math import prod

from vkengine.compiler.ir import Graph, Node
from vkengine.compiler.passes.constants import constant_nodes
from vkengine.compiler.passes.quantized.parameters import column_axes, varies_only_along
from vkengine.compiler.primitives.codes import BYTE_TYPES, Dequantize
from vkengine.compiler.primitives.matmul import Conv, MatMul
from vkengine.compiler.primitives.quantized import KeepSmall

# Up to this many elements, as biases have, saving memory is not worth a kernel on each run.
_LARGEST_FOLDED = 4096


def keep_weights_small(graph: Graph) -> None:
    """Those that no product can read as they are get expanded on each run, not once for all."""
    constants = constant_nodes(graph)
    for node, users in graph.users().items():
        if not isinstance(node.primitive, Dequantize) or node not in constants:
            continue
        is_large = sum(size > 1 for size in node.shape) > 1 and prod(node.shape) > _LARGEST_FOLDED
        if is_large and not all(user and _reads_bytes(user, node) for user in users):
            node.inputs[0] = node.derive(KeepSmall(), node.inputs[0])


def _reads_bytes(user: Node, weights: Node) -> bool:
    product = user.primitive
    if not isinstance(product, MatMul | Conv) or user.inputs[0] is weights:
        return False
    codes, *parameters = weights.inputs
    axis, _ = column_axes(product, len(weights.shape))
    return codes.dtype in BYTE_TYPES and all(varies_only_along(x, axis) for x in parameters)
