"""Recognises what exporters spell out in a decoder, such as rotary embedding and repeated heads."""

from vkengine.compiler.ir import Graph, Node
from vkengine.compiler.passes.formulas import Expression, arguments, either_order
from vkengine.compiler.passes.simplify import same_shape
from vkengine.compiler.primitives.attention import Attention
from vkengine.compiler.primitives.movement import Concat
from vkengine.compiler.primitives.rotary import (
    POSITIONS,
    AppendRotated,
    Rotate,
    Rotation,
    WriteCache,
)
from vkengine.compiler.primitives.rows import Normalize
from vkengine.compiler.primitives.views import Broadcast, Reshape, Slice
from vkengine.core import dtypes
from vkengine.core.symbolic import Symbolic


def recognise_decoders(graph: Graph) -> None:
    graph.rewrite(
        lambda node: _whole_slice(node) or _rotation(node) or _grouped(node) or _half_norm(node)
    )


def fuse_cache_writes(graph: Graph) -> None:
    """Rotate keys on their way into the cache."""
    users = graph.users()
    for node in users:
        write = node.primitive
        appends = isinstance(write, Concat) and write.axis == POSITIONS and len(node.inputs) == 2
        if not appends and not isinstance(write, WriteCache):
            continue
        past, new, *starts = node.inputs
        if isinstance(new.primitive, Rotate) and users[new] == [node] and new is not past:
            rotation, (x, *tables) = new.primitive.rotation, new.inputs
            if isinstance(write, WriteCache):
                node.primitive = type(write)(write.length, rotation)
            else:
                node.primitive = AppendRotated(rotation)
            node.inputs = [past, x, *starts, *tables]


def _whole_slice(node: Node) -> Node | None:
    """Each layer cuts the mask to the length of its own cache, which hides that all agree."""
    if not isinstance(cut := node.primitive, Slice) or not isinstance(cut.length, Symbolic):
        return None
    (source,) = node.inputs
    if not isinstance(size := source.shape[cut.axis], Symbolic):
        return None
    return source if same_shape((cut.length, cut.step), (size, 1)) else None


def _half_norm(node: Node) -> Node | None:
    """A norm of halves between casts to float32 and back, as it computes anyway."""
    match arguments(node, "cast"):
        case [Node(primitive=Normalize(), inputs=[wide]) as norm]:
            for x in arguments(wide, "cast"):
                halves = isinstance(x, Node) and x.dtype == node.dtype and dtypes.is_half(x.dtype)
                if halves and wide.dtype == dtypes.FLOAT32:
                    return node.derive(norm.primitive, x)
    return None


def _rotation(node: Node) -> Node | None:
    """x * cos + concat(-second half of x, first half of x) * sin, perhaps with the rest of x."""
    if len(node.shape) != 4 or not dtypes.computes_in_float32(node.dtype):
        return None
    if isinstance(node.primitive, Concat):
        return _partial_rotation(node)
    for straight, crossed in either_order(node, "add"):
        for x, cos in either_order(straight, "multiply"):
            for swapped, sin in either_order(crossed, "multiply"):
                if _swaps_halves(swapped, x) and _is_table(cos, x) and _is_table(sin, x):
                    rotation = Rotation(x.shape[3] // 2, interleaved=False)
                    return node.derive(Rotate(rotation), x, cos, sin)
    return None


def _partial_rotation(node: Node) -> Node | None:
    match node.primitive, node.inputs:
        case Concat(3), [Node(primitive=Rotate() as rotate, inputs=[part, *tables]), rest]:
            turned = part.shape[3]
            for x in part.inputs[:1]:
                if _is_part(part, x, 0, turned) and _is_part(rest, x, turned, x.shape[3] - turned):
                    return node.derive(rotate, x, *tables)
    return None


def _swaps_halves(swapped: Expression, x: Expression) -> bool:
    match swapped, x:
        case Node(primitive=Concat(3), inputs=[negated, first]), Node(shape=(_, _, _, depth)):
            half = depth // 2
            return (
                any(_is_part(second, x, half, half) for second in arguments(negated, "negative"))
                and _is_part(first, x, 0, half)
                and depth == 2 * half
            )
    return False


def _is_part(part: Expression, x: Node, start: int, length: int) -> bool:
    """Whether it is this stretch of each of x's heads."""
    return (
        isinstance(part, Node)
        and part.inputs == [x]
        and isinstance(part.primitive, Slice)
        and same_shape(tuple(part.primitive), (3, start, length, 1))
    )


def _is_table(table: Expression, x: Node) -> bool:
    if not isinstance(table, Node) or not 1 <= len(table.shape) <= 4 or table.dtype != x.dtype:
        return False
    sizes = zip(table.shape[-2::-1], x.shape[-2::-1], strict=False)
    fits = all(same_shape((size,), (wanted,)) or size == 1 for size, wanted in sizes)
    return fits and same_shape(table.shape[-1:], x.shape[-1:])


def _grouped(node: Node) -> Node | None:
    """Attention whose key heads are repeated: each group of query heads becomes a batch axis."""
    if not isinstance(node.primitive, Attention) or len(node.shape) != 4:
        return None
    q, k, v, *masks = node.inputs
    keys, values = _before_repeating(k), _before_repeating(v)
    if keys is None or values is None or not same_shape(keys.shape[:3], values.shape[:3]):
        return None
    if len(q.shape) != 4 or not same_shape(q.shape[1:2], k.shape[1:2]):
        return None
    if not same_shape(k.shape[1:2], v.shape[1:2]) or not same_shape(k.shape[1:2], node.shape[1:2]):
        return None

    def by_group(x: Node) -> Node:
        if len(x.shape) < 3:
            return x
        groups = (1, 1) if x.shape[-3] == 1 else (keys.shape[1], x.shape[-3] // keys.shape[1])
        return node.derive(Reshape((*x.shape[:-3], *groups, *x.shape[-2:])), x)

    attention = node.derive(node.primitive, by_group(q), keys, values, *map(by_group, masks))
    return node.derive(Reshape(node.shape), attention)


def _before_repeating(heads: Node) -> Node | None:
    """(batch, heads, 1, positions, depth), if `heads` has each of those several times in a row."""
    match heads:
        case Node(
            primitive=Reshape(), inputs=[Node(primitive=Broadcast(), inputs=[source]) as wide]
        ):
            if len(source.shape) != 5 or len(wide.shape) != 5:
                return None
            batch, groups, repeats, *head = wide.shape
            merges = same_shape(heads.shape, (batch, groups * repeats, *head))
            if merges and same_shape(source.shape, (batch, groups, 1, *head)):
                return source
    return None
