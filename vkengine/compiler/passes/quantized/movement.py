"""Moves codes in place of the numbers they stand for, and cancels needless conversions."""

from vkengine.compiler.ir import Graph, Node
from vkengine.compiler.passes.quantized.parameters import (
    number,
    same_number,
    with_rank,
)
from vkengine.compiler.primitives.codes import BYTE_TYPES, Dequantize, Quantize
from vkengine.compiler.primitives.indexed import Gather
from vkengine.compiler.primitives.matmul import Conv, MatMul
from vkengine.compiler.primitives.movement import Concat
from vkengine.compiler.primitives.pooling import Pooled
from vkengine.compiler.primitives.views import Permute, View
from vkengine.core import dtypes
from vkengine.core.attributes import PoolMode

# Within these, no multiple of a scale by a code underflows or overflows.
_SMALLEST_SCALE, _LARGEST_SCALE = 1e-30, 1e30


def moved_inputs(node: Node) -> int:
    """How many of a node's first inputs it only picks elements from, so that scaling commutes."""
    match node.primitive:
        case Concat():
            return len(node.inputs)
        case Pooled(statistic):
            return int(statistic.mode == PoolMode.MAX)
        case Gather(blame=blame):
            return int(blame is not None)  # Otherwise, an index out of range gives zero.
    return int(isinstance(node.primitive, View))


def is_ordinary(scale: Node) -> bool:
    known = number(scale)
    return known is not None and _SMALLEST_SCALE < known < _LARGEST_SCALE


def move_codes(graph: Graph) -> None:
    """Afterwards, an operand of a product that is quantized comes straight from `Dequantize`."""
    found: dict[Node, Node | None] = {}

    def rule(node: Node) -> Node | None:
        # Inputs come first, so this needs no recursion.
        found[node] = (
            node if isinstance(node.primitive, Dequantize) else _converted_last(node, found)
        )
        if isinstance(node.primitive, MatMul | Conv):
            node.inputs = [found.get(x) or x for x in node.inputs]
        elif isinstance(node.primitive, Quantize) and (source := found.get(node.inputs[0])):
            return _original_codes(node, source)
        elif isinstance(node.primitive, Gather) and (taken := found[node]):
            found[taken] = taken
            return taken  # Only what is taken from a table is converted.
        return None

    graph.rewrite(rule)


def _converted_last(node: Node, found: dict[Node, Node | None]) -> Node | None:
    """A `Dequantize` of moved codes that equals `node`, given those that equal earlier nodes."""
    count = moved_inputs(node)
    sources = [source for x in node.inputs[:count] if (source := found.get(x))]
    if not count or len(sources) < count:
        return None
    first, others = sources[0], node.inputs[count:]
    codes, *parameters = first.inputs
    if not any(x.shape for x in parameters):
        if not all(_same_conversion(first, source) for source in sources):
            return None
        if isinstance(node.primitive, Pooled) and not is_ordinary(parameters[0]):
            return None
    elif isinstance(node.primitive, Permute | Gather):
        parameters = [_moved_with(node, with_rank(x, len(codes.shape))) for x in parameters]
    else:
        return None
    moved = node.derive(node.primitive, *[source.inputs[0] for source in sources], *others)
    return first.derive(first.primitive, moved, *parameters)


def _moved_with(node: Node, parameter: Node) -> Node:
    if isinstance(node.primitive, Gather) and parameter.shape[node.primitive.axis] == 1:
        return parameter
    return node.derive(node.primitive, parameter, *node.inputs[1:])


def _same_conversion(first: Node, second: Node) -> bool:
    return first.inputs[0].dtype == second.inputs[0].dtype and same_parameters(first, second)


def same_parameters(first: Node, second: Node) -> bool:
    """Whether two conversions have one scale and one zero point between them."""
    return all(map(same_number, first.inputs[-2:], second.inputs[-2:]))


def _original_codes(node: Node, source: Node) -> Node | None:
    """The codes that `source` converts, if the `Quantize` in `node` only gives them back."""
    assert isinstance(node.primitive, Quantize)
    codes, scale, _ = source.inputs
    dtype, *limits = node.primitive.codes
    is_whole = (
        dtype == codes.dtype and dtype in BYTE_TYPES and tuple(limits) == dtypes.RANGES[dtype]
    )
    is_lossless = source.dtype == dtypes.FLOAT32 and is_ordinary(scale)
    return codes if is_whole and is_lossless and same_parameters(node, source) else None
