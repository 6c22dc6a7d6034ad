"""The record of one symbolic run of a Python function."""

import threading
import weakref
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

from numpy.typing import NDArray

from vkengine.compiler.ir import Node, Origin, Primitive, Spec
from vkengine.compiler.primitives.sources import Captured, Input
from vkengine.core.symbolic import Number, Scope, Symbolic, hint, resolve, symbols_in
from vkengine.runtime.engine import Device
from vkengine.runtime.memory.tensor import Tensor

if TYPE_CHECKING:
    from vkengine.array.observer import Observer

_Primitive = TypeVar("_Primitive", bound=Primitive)
Feed: TypeAlias = Tensor | NDArray[Any]
# Computes nodes at their traced sizes, given those that are known, for a call to the host.
Evaluator: TypeAlias = Callable[[Device, Sequence[Node], dict[Node, Tensor]], list[Tensor]]
HostFunction: TypeAlias = Callable[..., Sequence[Tensor | Number]]


class HostCall(NamedTuple):
    """Python that runs between two segments, because what follows depends on data."""

    function: HostFunction
    arguments: list[Node | Symbolic | Number]
    results: list[Node | Symbolic]


def on_device(device: Device, feed: Feed) -> Tensor:
    return feed if isinstance(feed, Tensor) else device.transfers.upload(feed)


class _ThreadState(threading.local):
    trace: "Trace | None" = None


current = _ThreadState()


@contextmanager
def tracing(trace: "Trace | None") -> Iterator[None]:
    """Send this thread's operations to `trace`, or with None to the device."""
    outer, current.trace = current.trace, trace
    try:
        yield
    finally:
        current.trace = outer


class Trace:
    def __init__(self, device: Device, evaluate: Evaluator) -> None:
        self.device = device
        self._evaluate = evaluate
        self.scope = Scope()
        self.origin = Origin()
        self.uses_half = False
        self.inputs: list[Node | Symbolic] = []
        self.host_calls: list[HostCall] = []
        self.weights: list[Captured] = []
        self.conditions: list[Callable[[], bool]] = []  # It is out of date once one fails.
        self._captured: dict[Tensor, Node] = {}
        self.observer: Observer | None = None  # while a user's function runs
        self._feeds: dict[Node, Feed] = {}
        self._known: dict[Node, Tensor] = {}

    def add(self, primitive: Primitive, *inputs: Node) -> Node:
        return Node(self.adopted(primitive), inputs, self.origin)

    def adopted(self, primitive: _Primitive) -> _Primitive:
        """A size that a user's function has kept from an earlier trace counts as a plain number."""
        if self.observer is None or all(x.scope is self.scope for x in symbols_in(primitive)):
            return primitive
        own: _Primitive = resolve(primitive, lambda x: x if x.scope is self.scope else x.value)
        return own

    def add_input(self, example: Feed, fixed_axes: Container[int] = ()) -> Node:
        """An argument of the program. Each axis that is not fixed gets its own symbol."""
        self.inputs.append(node := self._placeholder(example, fixed_axes))
        return node

    def add_number(self, example: Number) -> Symbolic:
        """An argument of the program that stays on the host."""
        self.inputs.append(symbol := self.scope.symbol(example))
        return symbol

    def capture(self, tensor: Tensor) -> Node:
        """A device array that the function closed over, and that the program treats as a weight."""
        if tensor not in self._captured:
            memory = tensor.memory
            weight = Captured(weakref.ref(memory), tensor.dtype, tensor.layout, memory.version)
            self.weights.append(weight)
            self._captured[tensor] = self.add(weight)
        return self._captured[tensor]

    def call_host(
        self, function: HostFunction, arguments: Sequence[Node | Symbolic | Number]
    ) -> list[Node | Symbolic]:
        """Call `function` with real tensors and numbers, now and at this point of every run.

        The numbers it returns, and the sizes of the tensors it returns, become new symbols.
        """
        nodes = [argument for argument in arguments if isinstance(argument, Node)]
        for node, feed in self._feeds.items():
            self._known[node] = on_device(self.device, feed)
        self._feeds.clear()
        values = self._evaluate(self.device, nodes, self._known)
        self._known.update(zip(nodes, values, strict=True))
        with tracing(None):
            outcome = function(
                *[self._known[a] if isinstance(a, Node) else hint(a) for a in arguments]
            )
        results = [
            self._placeholder(item) if isinstance(item, Tensor) else self.scope.symbol(item)
            for item in outcome
        ]
        self.host_calls.append(HostCall(function, list(arguments), results))
        return results

    @contextmanager
    def within(self, label: str | None = None, half: bool | None = None) -> Iterator[None]:
        """Give the nodes that the body adds another label or precision."""
        outer = self.origin
        self.origin = Origin(label or outer.label, outer.half if half is None else half)
        self.uses_half |= self.origin.half
        try:
            yield
        finally:
            self.origin = outer

    def forget_values(self) -> None:
        """Let go of the traced run's data, so that a finished trace can be kept."""
        self._feeds.clear()
        self._known.clear()
        self._captured.clear()

    def _placeholder(self, example: Feed, fixed_axes: Container[int] = ()) -> Node:
        shape: Any = tuple(
            size if axis in fixed_axes else self.scope.symbol(size)
            for axis, size in enumerate(example.shape)
        )
        node = self.add(Input(Spec(shape, example.dtype)))
        self._feeds[node] = example
        return node
