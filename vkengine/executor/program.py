"""An optimised trace, which runs any inputs that satisfy its guards."""

import weakref
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from vkengine.compiler.ir import Graph, Magnitudes, Node
from vkengine.compiler.passes import optimise
from vkengine.compiler.passes.state import find_appends, keep_dtypes, writes_last
from vkengine.compiler.primitives.sources import Resident
from vkengine.compiler.trace import Feed, Trace
from vkengine.compiler.widening import Widening
from vkengine.core.dtypes import DType
from vkengine.core.size_function import Picker, picker
from vkengine.core.symbolic import Number, Symbolic, symbols_in
from vkengine.executor.arena import Lease
from vkengine.executor.folding import Constants, fold_constants
from vkengine.executor.guards import Guards, Sizes
from vkengine.executor.linking import SegmentGraph
from vkengine.executor.lowering import lowering_of
from vkengine.executor.segment import Segment
from vkengine.executor.weight_peaks import WeightPeaks
from vkengine.runtime.memory.tensor import Memory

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

        self._captured = {weight.memory: weight.version for weight in trace.weights}
        self._conditions = trace.conditions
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

        self._segments: list[tuple[Segment, Guards, Picker]] = []
        held: list[Any] = []
        free: list[Symbolic] = []
        asked = [*(tuple(arguments) for _, arguments in self._host_calls), reported]
        parts = self._split(results, written)
        for part, given, numbers in zip(parts, self._given, asked, strict=True):
            free = [*free, *symbols_in(tuple([x.shape if type(x) is Node else x for x in given]))]
            segment = Segment(device, lease, part, free)
            needed = [*symbols_in(numbers), *segment.symbols_needed()]
            guards = Guards(device, trace.scope, given, free, needed, is_first=not self._segments)
            held += given
            places = {x: place for place, x in enumerate(held) if type(x) is Node}
            self._segments.append((segment, guards, picker([places[x] for x in part.inputs])))
            # A result for the host may have another dtype than its node, and may be written there.
            for_host = len(declared[len(self._segments) - 1])
            held += [None] * for_host + [node for node, _ in part.outputs[for_host:]]

    @property
    def is_stale(self) -> bool:
        """Whether a captured array has been written since its contents were packed, or the like."""
        for reference, version in self._captured.items():
            if (memory := reference()) is not None and memory.version != version:
                return True
        return bool(self._conditions) and not all(holds() for holds in self._conditions)

    def captures(self, memory: Memory) -> bool:
        return weakref.ref(memory) in self._captured

    def run(self, feeds: Sequence[Feed | Number], to_host: bool) -> Outcome | None:
        """The outputs, or None as soon as a guard fails. Nothing outside has changed by then."""
        held: list[Any] = []  # what is given or passed on, in the order that it comes
        sizes: Sizes | None = None
        for (segment, guards, inputs), call in zip_longest(self._segments, self._host_calls):
            if (sizes := guards.sizes(sizes, feeds)) is None:
                return None
            held += feeds
            results = segment.run(list(inputs(held)), sizes, to_host and call is None)
            if call is None:
                return Outcome(results, sizes)
            function, arguments = call
            held += results
            tensors = iter(results)
            feeds = function(
                *[next(tensors) if x is _TENSOR else sizes.evaluate(x) for x in arguments]
            )
        raise AssertionError("the last segment has no host call.")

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
