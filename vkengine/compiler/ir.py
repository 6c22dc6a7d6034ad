"""The graph: pure nodes with one result each, whose sizes may be symbolic."""

from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from vkengine.compiler.widening import Watch, Widening
from vkengine.core.dtypes import DType
from vkengine.core.layout import Shape
from vkengine.runtime.memory.tensor import Tensor


class Spec(NamedTuple):
    shape: Shape
    dtype: DType


class Operand(Protocol):
    """What `infer` sees of a tensor or a node."""

    @property
    def shape(self) -> Shape: ...

    @property
    def dtype(self) -> DType: ...


class Primitive(Protocol):
    """An operation with its attributes, as a NamedTuple so that symbolic ones can be resolved."""

    def infer(self, *inputs: Any, **_: Any) -> Spec:
        """`infer(*operands)` checks the inputs and describes the result. Sizes may be symbolic."""

    def lower(self, *arguments: Any, **_: Any) -> Tensor:
        """`lower(builder, out, *tensors)` plans the work and returns the result. It must be pure.

        The result is not empty, and has `out`'s shape and dtype in any layout. Inputs may have any
        layout and must not be written. In a program, the floats up to float32 are interchangeable.

        Sizes may be symbolic here too. A primitive whose result is its first input with something
        appended has an `append_axis`, and takes that result from `kernels.movement.copy.extended`.
        """


class Origin(NamedTuple):
    label: str = ""  # the model's own name for the node
    half: bool = False  # whether `precision="fp16"` is in force
    fused: tuple[str, ...] = ()  # the labels of the nodes that have become a part of this one
    watch: Watch = Watch()

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, (self.label, *self.fused))))

    def fusing(self, *others: "Origin") -> "Origin":
        return self._replace(fused=(*self.fused, *(name for x in others for name in x.labels)))


class Node:
    __slots__ = ("dtype", "inputs", "origin", "primitive", "shape")

    def __init__(self, primitive: Primitive, inputs: Sequence["Node"], origin: Origin) -> None:
        self.primitive = primitive
        self.inputs = list(inputs)
        self.origin = origin
        self.shape, self.dtype = primitive.infer(*inputs)

    def derive(self, primitive: Primitive, *inputs: "Node") -> "Node":
        """A new node that stands for the same part of the model as this one."""
        return Node(primitive, inputs, self.origin)

    def copy(self) -> "Node":
        other = Node.__new__(Node)
        other.primitive, other.inputs, other.origin = (
            self.primitive,
            self.inputs.copy(),
            self.origin,
        )
        other.shape, other.dtype = self.shape, self.dtype
        return other

    def __repr__(self) -> str:
        return f"{type(self.primitive).__name__}({self.dtype}{list(self.shape)})"


def ordered(roots: Iterable[Node], known: Container[Node] = ()) -> list[Node]:
    """The nodes that `roots` need, each after its inputs, short of those already `known`."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack = [(root, False) for root in roots][::-1]
    while stack:
        node, inputs_done = stack.pop()
        if inputs_done:
            order.append(node)
        elif node not in seen and node not in known:
            seen.add(node)
            stack.append((node, True))
            stack += [(source, False) for source in reversed(node.inputs)]
    return order


class Magnitudes(NamedTuple):
    """What is known of the sizes of values, for the choice of their precision."""

    peak_of: Callable[[Node], float]  # the largest in a constant
    widening: Widening
    survey: bool = False  # Nothing is narrowed, but what would be is watched all the same.


class Graph:
    """A copy of the nodes that lead to `roots`, for passes to rewrite. Sources are not copied."""

    def __init__(self, roots: Sequence[Node], magnitudes: Magnitudes) -> None:
        copies: dict[Node, Node] = {}
        for node in ordered(roots):
            copies[node] = own = node.copy() if node.inputs else node
            own.inputs = [copies[source] for source in node.inputs]
        self.roots = [copies[root] for root in roots]
        self.magnitudes = magnitudes

    def nodes(self) -> list[Node]:
        return ordered(self.roots)

    def users(self) -> dict[Node, list[Node | None]]:
        """The distinct readers of each node, in graph order. None stands for the graph's caller."""
        users: dict[Node, list[Node | None]] = {}
        for node in self.nodes():
            users[node] = []
            for source in dict.fromkeys(node.inputs):
                users[source].append(node)
        for root in dict.fromkeys(self.roots):
            users[root].append(None)
        return users

    def rewrite(self, rule: Callable[[Node], Node | None]) -> None:
        """Offer each node to `rule`, inputs first, and put what it returns in the node's place."""
        replaced: dict[Node, Node] = {}
        for node in self.nodes():
            node.inputs = [replaced.get(source, source) for source in node.inputs]
            if (replacement := rule(node)) is not None:
                replaced[node] = replacement
        self.roots = [replaced.get(root, root) for root in self.roots]
