"""Lowers the nodes of a segment one by one, and gives every memory that they use a number."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from vkengine.compiler.ir import Node, Primitive, Spec
from vkengine.compiler.primitives.elementwise import Elementwise
from vkengine.compiler.primitives.movement import Clone, Concat, InCOrder, Overwrite
from vkengine.compiler.primitives.placed import Placed
from vkengine.compiler.primitives.sources import Resident, Undefined
from vkengine.compiler.primitives.watched import watched
from vkengine.core.dtypes import DType
from vkengine.core.symbolic import Symbolic
from vkengine.executor.concatenations import placed_inputs, plan_parts
from vkengine.executor.lowering import LoweredOp, TensorSpec
from vkengine.kernels.common.half_range import Narrowed
from vkengine.runtime.memory.tensor import Memory

# Lowers a primitive whose result has a node's shape and the given dtype, perhaps in place.
Lower: TypeAlias = Callable[[Primitive, Node, DType, Sequence[TensorSpec], bool], LoweredOp]


class SegmentGraph(NamedTuple):
    inputs: Sequence[Node]
    nodes: Sequence[Node]  # all others, in running order
    outputs: Sequence[tuple[Node, DType]]  # each is wanted in C order, and as its dtype
    updates: Mapping[Node, Node]  # the new contents of the inputs that are written
    appends: Mapping[int, int]  # for each output that extends an input, the number of that input


class Scratch(NamedTuple):
    nbytes: int


class Argument(NamedTuple):
    """The memory of an input that is used where it lies."""

    number: int  # among those


class Flag(NamedTuple):
    number: int


class Located(NamedTuple):
    memory: int
    spec: TensorSpec


class Step(NamedTuple):
    op: LoweredOp
    memories: list[int]
    label: str


class Linked:
    """A segment as steps on numbered memories.

    Inputs are copied to scratch memory, except those whose layout `in_place` gives.
    """

    def __init__(
        self, graph: SegmentGraph, in_place: Mapping[int, TensorSpec], appends: bool, lower: Lower
    ) -> None:
        self.memories: list[Memory | Scratch | Argument | Flag | Symbolic] = []
        self.steps: list[Step] = []
        self.checks: list[Any] = []  # one for each flag
        self.inputs: dict[int, Located] = {}
        self.outputs: dict[int, Located] = {}
        self._lower = lower
        self._values: dict[Node, Located] = {}

        for number, (position, spec) in enumerate(in_place.items()):
            self._values[graph.inputs[position]] = Located(self._add(Argument(number)), spec)
        for position, node in enumerate(graph.inputs):
            if position not in in_place:
                slot = self._step(Undefined(Spec(node.shape, node.dtype)), node, [])
                self._values[node] = self.inputs[position] = slot
        extended = graph.appends if appends else {}
        self._compute(graph, {graph.outputs[output][0] for output in extended})

        # Arguments are written last, so whatever is still to be read from them is copied first.
        written = {self._values[node].memory for node in graph.updates}

        def safe(node: Node, dtype: DType, otherwise: Primitive | None = None) -> Located:
            value = self._values[node]
            primitive = Clone() if value.memory in written else otherwise
            return value if primitive is None else self._step(primitive, node, [value], dtype)

        for number, (node, dtype) in enumerate(graph.outputs):
            if number not in extended:
                self.outputs[number] = safe(node, dtype, InCOrder())
        writes = [
            (argument, safe(node, node.dtype))
            for argument, node in graph.updates.items()
            if not (_overwrites(node, argument) and self._same_memory(node, argument))
        ]
        for argument, value in writes:
            self._step(Overwrite(), argument, [self._values[argument], value], in_place=True)

    def _compute(self, graph: SegmentGraph, extending: set[Node]) -> None:
        last_read = {source: n for n, node in enumerate(graph.nodes) for source in node.inputs}
        roots = [*(node for node, _ in graph.outputs), *graph.updates.values()]
        last_read |= dict.fromkeys(roots, len(graph.nodes))
        needed_until = {self._values[x].memory: last_read.get(x, 0) for x in graph.inputs}
        writable = {*graph.updates, *(x for x in graph.nodes if isinstance(x.primitive, Overwrite))}
        parts, first_parts = plan_parts(graph.nodes, extending), dict[Node, Node]()
        for number, node in enumerate(graph.nodes):
            if isinstance(node.primitive, Resident):
                weight = node.primitive.tensor
                self._values[node] = Located(
                    self._add(weight.memory), (weight.dtype, weight.layout)
                )
                continue
            inputs, in_place = [self._values[source] for source in node.inputs], node in extending
            if isinstance(node.primitive, Overwrite):
                whole, (memory, (dtype, _)) = node.inputs[0], inputs[0]
                if whole in writable and needed_until[memory] <= number and dtype == node.dtype:
                    in_place = True
                    inputs[1:] = [
                        self._step(Clone(), source, [value]) if value.memory == memory else value
                        for source, value in zip(node.inputs[1:], inputs[1:], strict=True)
                    ]
            primitive, part = node.primitive, parts.get(node)
            if part and isinstance(primitive, Concat):
                primitive = primitive._replace(placed=placed_inputs(node, parts))
            primitive, checks = watched(primitive, node.origin.watch)
            if part:
                known = first_parts.setdefault(part.whole, node)
                known_start = None if known is node else parts[known].place.start
                inputs += [] if known is node else [self._values[known]]
                any_layout = isinstance(node.primitive, Concat | Elementwise)
                primitive = Placed(primitive, part.place, known_start, any_layout)
            first = len(self.checks)
            value = self._values[node] = self._step(primitive, node, inputs, None, in_place)
            self.checks[first:] = [
                checks[x] if type(x) is Narrowed else x for x in self.checks[first:]
            ]
            needed_until[value.memory] = max(needed_until.get(value.memory, 0), last_read[node])

    def _same_memory(self, first: Node, second: Node) -> bool:
        return self._values[first].memory == self._values[second].memory

    def _step(
        self,
        primitive: Primitive,
        node: Node,
        inputs: Sequence[Located],
        dtype: DType | None = None,
        in_place: bool = False,
    ) -> Located:
        op = self._lower(primitive, node, dtype or node.dtype, [x.spec for x in inputs], in_place)
        flags = map(Flag, range(len(self.checks), len(self.checks) + len(op.checks)))
        self.checks += op.checks
        own = [*map(Scratch, op.allocations), *flags, *op.tables]
        memories = [*[x.memory for x in inputs], *map(self._add, own)]
        self.steps.append(Step(op, memories, node.origin.label))
        return Located(memories[op.result_memory], op.result)

    def _add(self, memory: "Memory | Scratch | Argument | Flag | Symbolic") -> int:
        self.memories.append(memory)
        return len(self.memories) - 1


def _overwrites(node: Node, argument: Node) -> bool:
    """Whether `node` is the argument after some writes."""
    while isinstance(node.primitive, Overwrite):
        node = node.inputs[0]
    return node is argument
