"""Arranges constant operands the way that the product kernels want them."""

from typing import NamedTuple

from vkengine.compiler.ir import Graph, Node
from vkengine.compiler.passes.constants import constant_nodes
from vkengine.compiler.passes.formulas import either_order, operation
from vkengine.compiler.primitives.matmul import Conv, JoinTaps, MatMul, Pack, PackStrips
from vkengine.compiler.primitives.movement import Concat
from vkengine.compiler.primitives.views import Permute, Reshape, Slice, View
from vkengine.core import dtypes
from vkengine.core.attributes import Window
from vkengine.core.integers import round_up
from vkengine.kernels.common.builder import KernelBuilder

_ALIGNED_COLUMNS = 8


class _Projection(NamedTuple):
    result: Node
    weights: Node
    bias: Node | None


def merge_projections(graph: Graph) -> None:
    """Make one wide product of those that multiply one input by weights, as Q, K and V do."""
    constants, users = constant_nodes(graph), graph.users()
    for source, readers in users.items():
        found = [_projection(source, reader, constants, users) for reader in readers if reader]
        for biased in (True, False):
            parts = [part for part in found if part and (part.bias is not None) == biased]
            if len(parts) > 1 and source not in constants:
                _merge(source, parts)


def _projection(
    source: Node, node: Node, constants: set[Node], users: dict[Node, list[Node | None]]
) -> _Projection | None:
    if not isinstance(node.primitive, MatMul) or node.inputs[0] is not source:
        return None
    weights = node.inputs[1]
    if weights not in constants or len(weights.shape) != 2 or weights.shape[1] % _ALIGNED_COLUMNS:
        return None
    found = _Projection(node, weights, None)
    match users[node]:
        case [Node() as reader]:
            for product, bias in either_order(reader, "add"):
                is_bias = isinstance(bias, Node) and bias in constants
                if product is node and is_bias and bias.shape == weights.shape[1:]:
                    found = _Projection(reader, weights, bias)
    # Any other reader might fuse into the product, which is worth more than merging.
    viewed = all(user and isinstance(user.primitive, View) for user in users[found.result])
    return found if viewed else None


def _merge(source: Node, parts: list[_Projection]) -> None:
    first = parts[0].result
    wide = first.derive(MatMul(), source, first.derive(Concat(1), *[p.weights for p in parts]))
    if biases := [part.bias for part in parts if part.bias is not None]:
        wide = operation(first, "add", wide, first.derive(Concat(0), *biases))
    start = 0
    for result, weights, _ in parts:
        result.primitive = Slice(len(wide.shape) - 1, start, weights.shape[1])
        result.inputs = [wide]
        start += weights.shape[1]


def join_first_taps(graph: Graph) -> None:
    """Products read whole chunks of channels, so with only 3, most of a sum is padding."""
    constants = constant_nodes(graph)
    for node in graph.nodes():
        conv = node.primitive
        if not isinstance(conv, Conv) or conv.groups > 1 or node in constants:
            continue
        x, weights = node.inputs
        if weights not in constants:
            continue
        filters, channels, *outer, taps = weights.shape
        chunk = 8 if node.origin.half else 4
        joined = taps * channels
        # The joined image is then no larger than the result.
        if channels < chunk and round_up(joined, chunk) < taps * chunk and joined <= filters:
            _, stride, dilation, before, _ = (sizes[-1] for sizes in conv.window)
            image = node.derive(JoinTaps(taps, stride, dilation, before, node.shape[-1]), x)
            last = len(weights.shape) - 1
            taps_first = node.derive(Permute((0, last, *range(1, last))), weights)
            node.inputs = [image, node.derive(Reshape((filters, joined, *outer, 1)), taps_first)]
            plain = zip(conv.window, (1, 1, 1, 0, 0), strict=True)
            node.primitive = Conv(Window(*[(*sizes[:-1], value) for sizes, value in plain]), 1)


def pack_weights(graph: Graph, builder: KernelBuilder) -> None:
    """`builder` only tells what the device can do."""
    constants = constant_nodes(graph)
    for node in graph.nodes():
        product = node.primitive
        if isinstance(product, MatMul | Conv) and node not in constants:
            x, weights = node.inputs[:2]
            if weights not in constants:
                continue
            order = product.weight_order(weights.shape)
            half = product.half or x.dtype == weights.dtype == dtypes.FLOAT16
            if half and (column_axis := product.strip_axis(builder, weights.shape)) is not None:
                node.primitive = product._replace(packed=True)
                node.inputs[1] = node.derive(PackStrips(order, column_axis), weights)
            else:
                dtype = dtypes.FLOAT16 if half else weights.dtype
                node.inputs[1] = node.derive(Pack(order, dtype), weights)
