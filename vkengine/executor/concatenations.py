"""Plans which results are computed where a concatenation wants them, so that none is copied."""

from collections.abc import Container, Sequence
from itertools import accumulate
from typing import NamedTuple

from vkengine.compiler.ir import Node
from vkengine.compiler.primitives.elementwise import Elementwise
from vkengine.compiler.primitives.images import Interp
from vkengine.compiler.primitives.matmul import Conv, MatMul
from vkengine.compiler.primitives.movement import Concat
from vkengine.compiler.primitives.placed import Place
from vkengine.compiler.primitives.pooling import Fold, Pooled
from vkengine.compiler.primitives.through_views import Spread
from vkengine.core import dtypes
from vkengine.kernels.movement.chunks import WIDEST_CHUNK

# These take their result from `KernelBuilder.result`.
_PLACEABLE = Conv | Spread | MatMul | Elementwise | Pooled | Fold | Interp


class Part(NamedTuple):
    whole: Node
    place: Place


def plan_parts(nodes: Sequence[Node], excluded: Container[Node]) -> dict[Node, Part]:
    """For the `nodes` of a segment, in running order. A whole counts as a part of itself."""
    computed, parts = set(nodes), dict[Node, Part]()
    for node in reversed(nodes):
        if node in excluded or (starts := _starts(node)) is None:
            continue
        axis = node.primitive.axis  # type: ignore[attr-defined]
        whole, place = parts.get(node) or Part(node, Place(axis, 0, node.shape[axis]))
        for source, start in zip(node.inputs, starts, strict=False):
            inner = source.primitive
            nests = isinstance(inner, Concat) and inner.axis == axis
            is_free = source in computed and source not in parts and source not in excluded
            if is_free and source.dtype == node.dtype and (nests or isinstance(inner, _PLACEABLE)):
                parts[source] = Part(whole, place._replace(start=place.start + start))
                parts[node] = Part(whole, place)
    return parts


def placed_inputs(node: Node, parts: dict[Node, Part]) -> frozenset[int]:
    """The numbers of those inputs of a planned concatenation that lie in it already."""
    whole, place = parts[node]
    starts = zip(node.inputs, _starts(node) or (), strict=False)
    return frozenset(
        number
        for number, (source, start) in enumerate(starts)
        if parts.get(source) == (whole, place._replace(start=place.start + start))
    )


def _starts(node: Node) -> list[int] | None:
    """Where the inputs of a concatenation start, if kernels can load whole chunks from each."""
    if not isinstance(node.primitive, Concat) or not dtypes.computes_in_float32(node.dtype):
        return None
    lengths = [source.shape[node.primitive.axis] for source in node.inputs]
    if any(type(length) is not int or length % WIDEST_CHUNK or not length for length in lengths):
        return None
    return None if 0 in node.shape else [0, *accumulate(lengths)]
