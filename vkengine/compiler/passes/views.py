"""Moves work across rearrangements, and lets products read and write through them."""

from collections.abc import Callable, Hashable
from math import prod
from typing import TypeAlias

from vkengine.compiler.ir import Graph, Node, Origin, Primitive, ordered
from vkengine.compiler.passes.constants import constant_nodes
from vkengine.compiler.passes.simplify import same_shape
from vkengine.compiler.primitives.elementwise import Elementwise
from vkengine.compiler.primitives.matmul import Conv, MatMul
from vkengine.compiler.primitives.movement import Concat
from vkengine.compiler.primitives.sequences import Iota
from vkengine.compiler.primitives.through_views import GatheredProduct, Spread
from vkengine.compiler.primitives.views import Permute, Reshape, Slice
from vkengine.core import dtypes
from vkengine.core.symbolic import hints, identity

_Users: TypeAlias = dict[Node, list[Node | None]]


def activate_before_views(graph: Graph) -> None:
    """Apply a function of one tensor before it is reshaped, where it can join a convolution."""
    users = graph.users()
    for node in list(users):
        if not isinstance(node.primitive, Elementwise) or len(node.inputs) != 1:
            continue
        views, source = [], node.inputs[0]
        while isinstance(source.primitive, Reshape | Permute) and len(users[source]) == 1:
            views.append(source)
            source = source.inputs[0]
        if views and len(users[source]) == 1 and _comes_from(source, Conv):
            moved = node.derive(node.primitive, source)
            for view in views[:0:-1]:
                users[moved] = [None]
                moved = view.derive(view.primitive, moved)
            users[moved] = [node]
            node.primitive, node.inputs = views[0].primitive, [moved]


def _comes_from(node: Node, kernel: type) -> bool:
    while isinstance(node.primitive, Elementwise) and node.inputs:
        node = node.inputs[0]
    return isinstance(node.primitive, kernel)


class _Rearrangement:
    """The nodes that take the rows of `source` to `result`. Rows run along the last axis."""

    def __init__(self, source: Node, result: Node) -> None:
        self.source, self.nodes = source, ordered([result], [source])

    @staticmethod
    def ending_at(result: Node, sources: dict[Node, Node]) -> "_Rearrangement | None":
        """Only one that takes a copy."""
        if result not in sources:
            return None
        found, is_permuted = _Rearrangement(sources[result], result), False
        for step in (node.primitive for node in found.nodes):
            if isinstance(step, Concat) or (isinstance(step, Reshape) and is_permuted):
                return found
            is_permuted = is_permuted or isinstance(step, Permute)
        return None

    def is_private(self, users: _Users) -> bool:
        """Whether only the result is read by others."""
        members = set(self.nodes)
        return all(
            members.issuperset(users.get(x, [None])) for x in [self.source, *self.nodes[:-1]]
        )

    def of(self, other: Node, derive: Callable[..., Node]) -> Node:
        """The same steps on rows of another length."""
        made = {self.source: other}
        for node in self.nodes:
            step = node.primitive
            if isinstance(step, Reshape):
                step = Reshape((*step.shape[:-1], other.shape[-1]))
            made[node] = derive(step, *[made[x] for x in node.inputs])
        return made[self.nodes[-1]]


def _row_sources(graph: Graph) -> dict[Node, Node]:
    """For each node that only rearranges the rows of another, the earliest such."""
    sources: dict[Node, Node] = {}
    for node in graph.nodes():
        last = len(node.shape) - 1
        match node.primitive:
            case Reshape():
                length = node.inputs[0].shape[-1:]
                keeps_rows = last > 0 and _is_fixed(node.shape[-1:], length)
            case Permute(axes):
                keeps_rows = last > 0 and axes[-1] == last
            case Slice(axis) | Concat(axis):
                keeps_rows = axis != last
            case _:
                continue
        if keeps_rows and len(found := {sources.get(x, x) for x in node.inputs}) == 1:
            (sources[node],) = found
    return sources


def _is_fixed(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    return {type(size) for size in (*first, *second)} == {int} and first == second != (0,)


def _multiplies_weights(node: Node, constants: set[Node]) -> bool:
    if not isinstance(node.primitive, MatMul) or node in constants:
        return False
    return node.inputs[1] in constants and len(node.inputs[1].shape) == 2


def rearrange_before_products(graph: Graph) -> None:
    """A product and its bias treat each row alike, and then what follows can join them."""
    constants, users, sources = constant_nodes(graph), graph.users(), _row_sources(graph)
    for node, readers in users.items():
        if any(reader in sources for reader in readers):
            continue
        moves = _Rearrangement.ending_at(node, sources)
        if not moves or not moves.is_private(users):
            continue
        product = last = moves.source
        if isinstance(last.primitive, Elementwise):
            varying = [x for x in last.inputs if x not in constants or len(x.shape) > 1]
            product = varying[0] if len(varying) == 1 and len(users[varying[0]]) == 1 else last
        grows = prod(hints(node.shape)) > prod(hints(product.shape))
        if not _multiplies_weights(product, constants) or grows:
            continue
        if not _is_fixed(product.shape[-1:], last.shape[-1:]):
            continue
        x, weights = product.inputs
        moved = product.derive(product.primitive, moves.of(x, x.derive), weights)
        if last is not product:
            moved = last.derive(
                last.primitive, *[moved if y is product else y for y in last.inputs]
            )
        node.primitive, node.inputs, node.origin = moved.primitive, moved.inputs, moved.origin


def gather_rows(graph: Graph) -> None:
    """A product on matrix units looks its rows up, as after a roll or a division into windows."""
    constants, sources = constant_nodes(graph), _row_sources(graph)
    known: dict[Hashable, Node] = {}

    def shared(step: Primitive, *inputs: Node) -> Node:
        """Layers that rearrange alike have one table of row numbers."""
        return known.setdefault((identity(step), *inputs), Node(step, inputs, Origin()))

    for node in graph.nodes():
        product = node.primitive
        if not (_multiplies_weights(node, constants) and isinstance(product, MatMul)):
            continue
        moves = _Rearrangement.ending_at(node.inputs[0], sources)
        if not moves or not product.packed or node.inputs[0].dtype != dtypes.FLOAT16:
            continue
        *outer, length = moves.source.shape
        table = moves.of(
            shared(Reshape((*outer, 1)), shared(Iota(prod(outer), dtypes.INT32))), shared
        )
        matrix = moves.source.derive(Reshape((prod(outer), length)), moves.source)
        node.primitive, node.inputs = GatheredProduct(product), [matrix, *node.inputs[1:], table]


# By the order of a shuffle's axes: whether features come before places in the block, and whether
# the result has its channels last.
_SHUFFLES: dict[tuple[int, ...], tuple[bool, bool]] = {
    (0, 1, 4, 2, 5, 3): (True, False),
    (0, 3, 4, 1, 5, 2): (False, False),
    (0, 4, 2, 5, 3, 1): (True, True),
    (0, 4, 1, 5, 2, 3): (False, True),
}


def spread_convolutions(graph: Graph) -> None:
    """A convolution before a pixel shuffle writes the larger image itself. Weights are packed."""
    constants, users = constant_nodes(graph), graph.users()
    for node in users:
        if node in constants or not isinstance(node.primitive, Reshape):
            continue
        turned = node.inputs[0]
        if not isinstance(turned.primitive, Permute) or turned.primitive.axes not in _SHUFFLES:
            continue
        parted = turned.inputs[0]
        if isinstance(parted.primitive, Reshape):
            conv = parted.inputs[0]
            if all(len(users[x]) == 1 for x in (turned, parted, conv)):
                _spread(node, parted, conv, constants, *_SHUFFLES[turned.primitive.axes])


def _spread(
    node: Node,
    parted: Node,
    source: Node,
    constants: set[Node],
    features_first: bool,
    channels_last: bool,
) -> None:
    conv, block = source.primitive, parted.shape[1:4]
    if not isinstance(conv, Conv) or conv.groups > 1 or len(source.shape) != 4:
        return
    x, weights, *extras = source.inputs
    by_channel = all(
        y.shape[-2:] == (1, 1) or y.shape in ((), (1,)) for y in extras if y in constants
    )
    if not (constants.issuperset([weights, *extras]) and by_channel and _is_fixed(block, block)):
        return
    features, down, across = block if features_first else (block[2], *block[:2])
    batch, channels, height, width = source.shape
    pixels = height * down, width * across
    larger = (batch, *pixels, features) if channels_last else (batch, features, *pixels)
    if not same_shape(parted.shape, (batch, *block, height, width)) or not same_shape(
        node.shape, larger
    ):
        return

    def by_place(y: Node, axis: int) -> Node:
        if not features_first or len(y.shape) < -axis or y.shape[axis] != channels:
            return y
        parts = y.derive(Reshape((features, down * across, prod(y.shape) // channels)), y)
        return y.derive(Reshape(y.shape), y.derive(Permute((1, 0, 2)), parts))

    packed = weights.derive(weights.primitive, by_place(weights.inputs[0], -4))
    inputs = x, packed, *[by_place(y, -3) for y in extras]
    spread = source.derive(Spread(conv, down, across), *inputs)
    spread.dtype = source.dtype
    if channels_last:
        node.primitive, node.inputs = Permute((0, 2, 3, 1)), [spread]
    else:
        node.primitive, node.inputs, node.origin = spread.primitive, spread.inputs, spread.origin
