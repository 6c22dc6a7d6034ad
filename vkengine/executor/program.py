"""An optimised trace, which runs any inputs that satisfy its guards."""

import threading
import weakref
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from vkengine.compiler.ir import Graph, Magnitudes, Node
from vkengine.compiler.passes import optimise
from vkengine.compiler.passes.state import find_appends, keep_dtypes, writes_last
from vkengine.compiler.primitives.sources import Resident
from vkengine.compiler.trace import Feed, Trace
from vkengine.compiler.widening import Widening
from vkengine.core.cache import BoundedCache
from vkengine.core.dtypes import DType
from vkengine.core.size_function import SizeFunction
from vkengine.core.symbolic import Number, Scope, Symbolic, exact, hints, identity, symbols_in
from vkengine.executor.arena import Lease
from vkengine.executor.folding import Constants, fold_constants
from vkengine.executor.linking import SegmentGraph
from vkengine.executor.lowering import lowering_of
from vkengine.executor.segment import SHAPES_KEPT, Segment, Sizes
from vkengine.executor.weight_peaks import WeightPeaks
from vkengine.runtime.memory.tensor import Memory

_REFUSED = Sizes((), {})
_TENSOR = object()  # stands for a node among the arguments of a host call


class Outcome(NamedTuple):
    outputs: list[Feed]
    sizes: Sizes


class Program:
    """Segments with a host call after each but the last. Most programs have just one segment.

    `updates` gives the new contents of the inputs that are written, by number; a run writes those
    in place. `reported` holds the symbolic numbers that the caller will ask an `Outcome` for.
    """

    def __init__(
        self,
        trace: Trace,
        outputs: Sequence[Node],
        updates: Mapping[int, Node],
        reported: Any,
        constants: Constants,
        lease: Lease,
        widening: Widening,
        survey: bool = False,
    ) -> None:
        device = trace.device
        self._device, self._lock = device, threading.Lock()
        self._captured = {weight.memory: weight.version for weight in trace.weights}
        self._given = [trace.inputs, *(call.results for call in trace.host_calls)]
        self._host_calls = [
            (call.function, [_TENSOR if isinstance(x, Node) else x for x in call.arguments])
            for call in trace.host_calls
        ]

        wanted = [[a for a in call.arguments if isinstance(a, Node)] for call in trace.host_calls]
        wanted.append(list(outputs))
        declared = [[node.dtype for node in nodes] for nodes in wanted]
        ends = [*(node for nodes in wanted for node in nodes), *updates.values()]
        peaks = WeightPeaks(device, constants)
        while True:
            graph = Graph(ends, Magnitudes(peaks, widening, survey))
            optimise(graph, lowering_of(device).builder(device.pool.allocate))
            self._folded = fold_constants(graph, device, constants)
            if peaks.were_right():
                break
        roots = iter(graph.roots)
        results = [[(next(roots), dtype) for dtype in dtypes] for dtypes in declared]
        written: dict[Any, Node] = {trace.inputs[number]: next(roots) for number in updates}

        self._segments: list[tuple[Segment, _Guards]] = []
        free: list[Symbolic] = []
        asked = [*(tuple(arguments) for _, arguments in self._host_calls), reported]
        for part, given, numbers in zip(
            self._split(results, written), self._given, asked, strict=True
        ):
            shapes = tuple([x.shape if isinstance(x, Node) else x for x in given])
            segment = Segment(device, lease, part, free := [*free, *symbols_in(shapes)])
            needed = [*symbols_in(numbers), *segment.symbols_needed()]
            self._segments.append((segment, _Guards(trace.scope, free, needed)))
        self._sizes = BoundedCache[Hashable, Sizes](SHAPES_KEPT * len(self._segments))

    @property
    def is_stale(self) -> bool:
        """Whether a captured array has been written since its contents were packed."""
        for reference, version in self._captured.items():
            if (memory := reference()) is not None and memory.version != version:
                return True
        return False

    def captures(self, memory: Memory) -> bool:
        return weakref.ref(memory) in self._captured

    def run(self, feeds: Sequence[Feed | Number], to_host: bool) -> Outcome | None:
        """The outputs, or None as soon as a guard fails. Nothing outside has changed by then."""
        held: dict[Any, Any] = {}
        sizes, actual = _REFUSED, feeds
        for number, (segment, _) in enumerate(self._segments):
            key = (
                sizes,
                *[exact(x) if isinstance(x, Number) else (x.dtype, x.shape) for x in actual],
            )
            sizes = self._sizes.get(key) or self._sizes.put(key, self._solve(number, sizes, actual))
            if sizes is _REFUSED:
                return None
            for placeholder, value in zip(self._given[number], actual, strict=True):
                if type(placeholder) is Node:
                    held[placeholder] = value
            is_last = number == len(self._host_calls)
            results = segment.run(
                [held[x] for x in segment.graph.inputs], sizes, to_host and is_last
            )
            if is_last:
                return Outcome(results, sizes)

            function, arguments = self._host_calls[number]
            tensors = iter(results)
            values = [next(tensors) if x is _TENSOR else sizes.evaluate(x) for x in arguments]
            passed_on = reversed(list(tensors))
            held.update(
                zip([x for x, _ in reversed(segment.graph.outputs)], passed_on, strict=False)
            )
            actual = function(*values)
        raise AssertionError("the last segment has no host call.")

    def _solve(self, number: int, before: Sizes, actual: Sequence[Any]) -> Sizes:
        """The sizes at one segment, from those at the one before and from what has come since."""
        placeholders, free = self._given[number], list(before.free)
        if len(placeholders) != len(actual):
            return _REFUSED
        for placeholder, value in zip(placeholders, actual, strict=True):
            if isinstance(placeholder, Symbolic):
                free.append(value)
                continue
            if value.dtype != placeholder.dtype or len(value.shape) != len(placeholder.shape):
                return _REFUSED
            for traced, size in zip(placeholder.shape, value.shape, strict=True):
                if type(traced) is not int:
                    free.append(size)
                elif traced != size:
                    return _REFUSED
        self._device.context.ensure_usable()  # After a fork, the lock may be held for ever.
        with self._lock:
            return self._segments[number][1].solve(tuple(free))

    def _split(
        self, wanted: list[list[tuple[Node, DType]]], updates: dict[Node, Node]
    ) -> list[SegmentGraph]:
        """Each segment computes what its host call needs, and passes on what later ones read."""
        given = [x for placeholders in self._given for x in placeholders if isinstance(x, Node)]
        computed_in: dict[Node, int | None] = dict.fromkeys(given)
        parts: list[SegmentGraph] = []
        for number, outputs in enumerate(wanted):
            # Only the last one writes to arguments, since after it no guard can fail.
            written = updates if outputs is wanted[-1] else {}
            roots = [*(node for node, _ in outputs), *written.values()]
            nodes = writes_last(roots, computed_in)
            read = [*roots, *written, *(source for node in nodes for source in node.inputs)]
            inputs = list({node: None for node in read if node in computed_in})
            for node in inputs:
                if (earlier := computed_in[node]) is not None:
                    wanted[earlier].append((node, node.dtype))
            computed_in.update({x: number for x in nodes if not isinstance(x.primitive, Resident)})
            parts.append(SegmentGraph(inputs, nodes, outputs, written, {}))
        keep_dtypes(updates)
        last = parts[-1]
        appends = find_appends(last.outputs, last.inputs, set(given) - updates.keys())
        return [*parts[:-1], last._replace(appends=appends)]


class _Guards:
    """The guards of a trace that its `free` symbols settle, and the values that the host needs."""

    def __init__(self, scope: Scope, free: Sequence[Symbolic], needed: Sequence[Symbolic]) -> None:
        known = {symbol.index for symbol in free}
        for symbol in scope.symbols:
            if symbol.function and all(x.index in known for x in symbols_in(symbol.arguments)):
                known.add(symbol.index)
        self._function = function = SizeFunction(scope, free)
        self._holds = function.checker({i: x for i, x in scope.guards.items() if i in known})
        self._indices, self._pick = [x.index for x in needed], function.picker(needed)
        self._traced = hints(free)

    def solve(self, free: tuple[Number, ...]) -> Sizes:
        # Most functions only ever see the sizes that were traced, which take no compiling.
        is_traced = free == self._traced and identity(free) == identity(self._traced)
        values = self._function.traced() if is_traced else self._function(free)
        needed = self._pick(values)
        if not self._holds(values) or any(isinstance(x, Exception) for x in needed):
            return _REFUSED
        return Sizes(free, dict(zip(self._indices, needed, strict=True)))
