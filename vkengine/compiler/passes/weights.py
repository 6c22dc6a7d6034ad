"""Arranges constant operands the way that the product kernels want them."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from vkengine.compiler.ir import Graph, Node
from vkengine.compiler.passes.constants import constant_nodes
from vkengine.compiler.passes.formulas import either_order, operation
from vkengine.compiler.primitives.blocks import BlockMatMul, PackBlockCodes, PackBlockTable
from vkengine.compiler.primitives.elementwise import Elementwise
from vkengine.compiler.primitives.matmul import Conv, JoinTaps, MatMul, Pack, PackStrips
from vkengine.compiler.primitives.movement import Concat
from vkengine.compiler.primitives.sources import Numbers
from vkengine.compiler.primitives.views import Broadcast, Permute, Reshape, Slice, View
from vkengine.core import dtypes
from vkengine.core.attributes import Window
from vkengine.core.integers import round_up
from vkengine.core.symbolic import identity
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.matmul.blocks import can_be_strips
from vkengine.kernels.matmul.packed_weights import strip_dtype

_ALIGNED_COLUMNS = 8
_MOST_PEAK_RATIO = 32


class _Projection(NamedTuple):
    result: Node
    product: Node
    bias: Node | None

    def form(self) -> Hashable:
        """Equal for those that can be merged."""
        primitive, weights = self.product.primitive, self.product.inputs[1:]
        common = (self.product.origin.half,)
        if not isinstance(primitive, BlockMatMul):
            return common
        return *common, primitive.blocks, *[(x.dtype, x.shape[1]) for x in weights]


def merge_projections(graph: Graph) -> None:
    """Make one wide product of those that multiply one input by weights, as Q, K and V do."""
    constants, users = constant_nodes(graph), graph.users()
    for source, readers in users.items():
        by_form: dict[Hashable, list[_Projection]] = {}
        for reader in readers:
            if reader and (found := _projection(source, reader, constants, users)):
                by_form.setdefault(found.form(), []).append(found)
        for parts in by_form.values():
            if len(parts) > 1 and source not in constants and _are_alike(parts, graph):
                _merge(source, parts)


def _are_alike(parts: list[_Projection], graph: Graph) -> bool:
    """Underflow shows only in a whole tensor, so one part must not be tiny beside another."""
    weights = [part.product.inputs[1] for part in parts]
    if not parts[0].product.origin.half or not _may_underflow(weights[0].dtype):
        return True
    peaks = [graph.magnitudes.peak_of(x) for x in weights]
    return max(peaks) <= _MOST_PEAK_RATIO * min(peaks)


def _may_underflow(dtype: dtypes.DType) -> bool:
    return dtype == dtypes.FLOAT32 or dtypes.is_bfloat16(dtype)


def _projection(
    source: Node, node: Node, constants: set[Node], users: dict[Node, list[Node | None]]
) -> _Projection | None:
    if not isinstance(node.primitive, MatMul | BlockMatMul) or node.inputs[0] is not source:
        return None
    if any(x not in constants or len(x.shape) != 2 for x in node.inputs[1:]):
        return None
    if node.shape[-1] % _ALIGNED_COLUMNS:
        return None
    found = _Projection(node, node, None)
    match users[node]:
        case [Node() as reader]:
            for product, bias in either_order(reader, "add"):
                is_bias = isinstance(bias, Node) and bias in constants
                if product is node and is_bias and bias.shape == node.shape[-1:]:
                    found = _Projection(reader, node, bias)
    # Any other reader might fuse into the product, which is worth more than merging.
    viewed = all(user and isinstance(user.primitive, View) for user in users[found.result])
    return found if viewed else None


def _merge(source: Node, parts: list[_Projection]) -> None:
    first, product = parts[0].result, parts[0].product.primitive
    widths = [part.result.shape[-1] for part in parts]
    axis = 1
    if isinstance(product, BlockMatMul):
        axis, product = 0, product._replace(columns=sum(widths))
    weights = zip(*[part.product.inputs[1:] for part in parts], strict=True)
    wide = first.derive(product, source, *[first.derive(Concat(axis), *each) for each in weights])
    wide.origin = wide.origin.fusing(*[part.product.origin for part in parts])
    if any(part.bias is not None for part in parts):
        zero = first.derive(Numbers((-0.0,), (), first.dtype))  # Only this one keeps both zeros.
        biases = [
            part.bias or first.derive(Broadcast((width,)), zero)
            for part, width in zip(parts, widths, strict=True)
        ]
        wide = operation(first, "add", wide, first.derive(Concat(0), *biases))
    start = 0
    for part, width in zip(parts, widths, strict=True):
        part.result.primitive = Slice(len(wide.shape) - 1, start, width)
        part.result.inputs = [wide]
        start += width


def split_gated_projections(graph: Graph) -> None:
    """Make two products of one whose halves only gate each other, so that the gate can join one."""
    constants, users = constant_nodes(graph), graph.users()
    for node in users:
        found = node.inputs and _projection(node.inputs[0], node, constants, users)
        if not found or node in constants or not isinstance(node.primitive, MatMul):
            continue
        halves, last, width = users[found.result], len(node.shape) - 1, node.shape[-1] // 2
        cuts = {identity(Slice(last, start, width)) for start in (0, width)}
        if len(halves) != 2 or {identity(x and x.primitive) for x in halves} != cuts:
            continue
        readers = [reader for half in halves if half for reader in users[half]]
        if not all(reader and isinstance(reader.primitive, Elementwise) for reader in readers):
            continue
        x, weights = node.inputs
        for half in filter(None, halves):
            cut: Any = half.primitive
            part = node.derive(node.primitive, x, weights.derive(cut._replace(axis=1), weights))
            if found.bias:
                bias = found.bias.derive(cut._replace(axis=0), found.bias)
                part = operation(found.result, "add", part, bias)
            half.primitive, half.inputs, half.origin = part.primitive, part.inputs, part.origin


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
        if isinstance(product, BlockMatMul) and node not in constants:
            if constants.issuperset(node.inputs[1:4]):
                _pack_blocks(node, product, builder)
        elif isinstance(product, MatMul | Conv) and node not in constants:
            x, weights = node.inputs[:2]
            if weights not in constants:
                continue
            order = product.weight_order(weights.shape)
            half = strip_dtype(builder, x.dtype, weights.dtype, product.half)
            column_axis = None if half is None else product.strip_axis(builder, weights.shape)
            if half is not None and column_axis is not None:
                node.primitive = product._replace(packed=True)
                node.inputs[1] = node.derive(PackStrips(order, column_axis, half), weights)
            else:
                dtype = weights.dtype if half is None else half
                node.inputs[1] = node.derive(Pack(order, dtype), weights)


def _pack_blocks(node: Node, product: BlockMatMul, builder: KernelBuilder) -> None:
    x, codes, scales, zeros = node.inputs[:4]
    half = product.half or x.dtype == scales.dtype == dtypes.FLOAT16
    if half and can_be_strips(builder, product.blocks, x.shape[-1]):
        node.primitive = product._replace(packed=True)
        tables = [node.derive(PackBlockTable(), table) for table in (scales, zeros)]
        node.inputs[1:4] = [node.derive(PackBlockCodes(product.blocks.bits), codes), *tables]
