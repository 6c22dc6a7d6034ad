"""An optimised trace, which runs any inputs that satisfy its guards."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from vkengine.compiler.ir import Graph, Node, ordered
from vkengine.compiler.passes import optimise
from vkengine.compiler.primitives.sources import Resident
from vkengine.compiler.trace import Feed, Trace
from vkengine.core.dtypes import DType
from vkengine.core.symbolic import Number, Symbolic, resolve
from vkengine.executor.folding import Constants, fold_constants
from vkengine.executor.lowering import planner_of
from vkengine.executor.replays import Replays
from vkengine.executor.stage import Stage


class Outcome(NamedTuple):
    outputs: list[Feed]
    values: dict[int, Number]  # of the symbols, by index


class Program:
    """Stages with a host call after each but the last. Most programs have just one stage."""

    def __init__(
        self, trace: Trace, outputs: Sequence[Node], constants: Constants, replays: Replays
    ) -> None:
        self._device = trace.device
        self._scope = trace.scope
        self._inputs = trace.inputs
        self._host_calls = trace.host_calls
        self._replays = replays
        self._captured = [(tensor.memory, tensor.memory.version) for tensor in trace.captured]
        wanted = [[a for a in call.arguments if isinstance(a, Node)] for call in trace.host_calls]
        wanted.append(list(outputs))
        declared = [[node.dtype for node in nodes] for nodes in wanted]
        graph = Graph([node for nodes in wanted for node in nodes])
        optimise(graph, planner_of(trace.device).plan(trace.device.pool.allocate))
        self._folded = fold_constants(graph, trace.device, constants)
        roots = iter(graph.roots)
        self._stages = self._split([[(next(roots), d) for d in dtypes] for dtypes in declared])

    @property
    def is_stale(self) -> bool:
        """Whether a captured array has been written since its contents were packed."""
        return any(memory.version != version for memory, version in self._captured)

    def discard(self) -> None:
        self._replays.forget(set(self._stages))

    def run(self, feeds: Sequence[Feed | Number], to_host: bool) -> Outcome | None:
        """The outputs, or None as soon as a guard fails. Nothing outside has changed by then."""
        held: dict[Node, Feed] = {}
        symbols: dict[int, Number] = {}
        if not _bind(self._inputs, feeds, held, symbols):
            return None
        for number, stage in enumerate(self._stages):
            key = (stage, *symbols.values())
            replay = self._replays.get(key)
            if replay is None:
                values = dict(symbols)
                if not self._scope.solve(values):
                    return None
                replay = self._replays.add(key, stage, values)
            is_last = number == len(self._host_calls)
            results = replay.run(self._device, [held[x] for x in stage.inputs], to_host and is_last)
            if is_last:
                return Outcome(results, replay.values)
            function, arguments, placeholders = self._host_calls[number]
            tensors = iter(results)
            actual = [
                next(tensors) if isinstance(a, Node) else evaluate(a, replay.values)
                for a in arguments
            ]
            passed_on = list(tensors)
            held.update(zip([x for x, _ in stage.outputs][::-1], passed_on[::-1], strict=False))
            if not _bind(placeholders, function(*actual), held, symbols):
                return None
        raise AssertionError("the last stage has no host call.")

    def _split(self, wanted: list[list[tuple[Node, DType]]]) -> list[Stage]:
        """Each stage computes what its host call needs, and passes on what later stages read."""
        given = [*self._inputs, *(r for call in self._host_calls for r in call.results)]
        computed_in: dict[Node, int | None] = {x: None for x in given if isinstance(x, Node)}
        inputs: list[dict[Node, None]] = []
        passed_on: list[dict[Node, None]] = [{} for _ in wanted]
        for number, outputs in enumerate(wanted):
            roots = [node for node, _ in outputs]
            nodes = ordered(roots, computed_in)
            read = [*roots, *(source for node in nodes for source in node.inputs)]
            inputs.append({node: None for node in read if node in computed_in})
            for node in inputs[-1]:
                if (earlier := computed_in[node]) is not None:
                    passed_on[earlier][node] = None
            computed_in.update({x: number for x in nodes if not isinstance(x.primitive, Resident)})
        return [
            Stage(list(needs), [*outputs, *((node, node.dtype) for node in extra)])
            for needs, outputs, extra in zip(inputs, wanted, passed_on, strict=True)
        ]


def evaluate(value: Any, values: dict[int, Number]) -> Any:
    """Nested tuples with their symbolic numbers as they were in one run."""
    return resolve(value, lambda symbol: values[symbol.index])


def _bind(
    placeholders: Sequence[Node | Symbolic],
    actual: Sequence[Any],
    held: dict[Node, Feed],
    symbols: dict[int, Number],
) -> bool:
    """Note what placeholders stand for in this run. False if it does not fit what was traced."""
    if len(placeholders) != len(actual):
        return False
    for placeholder, value in zip(placeholders, actual, strict=True):
        if isinstance(placeholder, Symbolic):
            symbols[placeholder.index] = value
            continue
        if value.dtype != placeholder.dtype or len(value.shape) != len(placeholder.shape):
            return False
        held[placeholder] = value
        for traced, size in zip(placeholder.shape, value.shape, strict=True):
            if isinstance(traced, Symbolic):
                symbols[traced.index] = size
            elif traced != size:
                return False
    return True
