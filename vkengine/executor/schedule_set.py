"""The schedules of a segment, while the same of its sizes vary.

At first nothing varies, and lowering sees plain numbers. Once a size has changed, it is a symbol:
lowering then leaves guards wherever the size steered it, and holds for all sizes that pass them.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from vkengine.core.cache import BoundedCache
from vkengine.core.layout import Layout
from vkengine.core.size_function import SizeFunction, picker
from vkengine.core.symbolic import Scope, Symbolic, exact, identity
from vkengine.executor.arena import Lease
from vkengine.executor.linking import Linked, SegmentGraph
from vkengine.executor.lowering import TensorSpec
from vkengine.executor.schedule import Filled, Schedule
from vkengine.executor.symbolic_lowering import SymbolicLowering
from vkengine.runtime.engine import Device

_SCHEDULES_KEPT = 64
# Each new schedule may add to the size function, so after this many a set starts afresh.
_MOST_BUILT = 256


class Placement(NamedTuple):
    """Which inputs are used where they lie."""

    dense: tuple[int, ...]
    strided: tuple[int, ...]  # Their strides and offsets follow the sizes among a set's arguments.
    appends: bool


class ScheduleSet:
    """`arguments` are the values of the trace's `free` symbols, then the layouts of strided inputs.

    Those that differ from an `earlier` set's, or varied there, are symbols. One thread at a time.
    """

    def __init__(
        self,
        device: Device,
        lease: Lease,
        graph: SegmentGraph,
        free: Sequence[Symbolic],
        placement: Placement,
        arguments: Sequence[Any],
        earlier: "ScheduleSet | None",
    ) -> None:
        self._device, self._lease, self._graph = device, lease, graph
        self._scope = Scope(hashable=False)
        self._general = general = self._generalised(arguments, earlier)
        self._varying = picker([_place_of(symbol, general) for symbol in self._scope.symbols])
        self._sizes = SizeFunction(self._scope, list(self._scope.symbols))
        # Each argument must equal the first that has its symbol, or else its constant.
        self._constants = tuple(map(exact, arguments))
        self._expected = picker([
            _place_of(x, general) if type(x) is Symbolic else len(general) + place
            for place, x in enumerate(general)
        ])  # fmt: skip

        translated = {symbol.index: x for symbol, x in zip(free, general, strict=False)}
        self._lowering = SymbolicLowering(device, self._scope, translated, len(graph.nodes))
        self._appends = placement.appends
        self._in_place = self._input_specs(placement, general[len(free) :])
        self._input_guards = dict(self._scope.guards)
        self._schedules = BoundedCache[Schedule, Schedule](_SCHEDULES_KEPT)
        self._built = 0

    def covers(self, arguments: Sequence[Any]) -> bool:
        """Whether only those arguments have changed that are symbols here."""
        keys = tuple(arguments if set(map(type, arguments)) <= {int} else map(exact, arguments))
        return self._expected(keys + self._constants) == keys and self._built < _MOST_BUILT

    def fill(self, arguments: Sequence[Any], exact: bool = False) -> Filled:
        """A schedule for arguments that this set covers. If `exact`, it has no room to spare."""
        varying = self._varying(arguments)
        values = self._sizes(varying) if self._built else []
        for schedule in self._schedules.values():
            if schedule.passes_guards(values):
                if schedule.has_room(values) and not exact:
                    self._schedules.get(schedule)
                    return schedule.fill(varying, values)
                self._schedules.discard(schedule)
        self._sizes.rebind(varying)
        # Debug mode watches the bytes that follow a temporary, so it allows no room to spare.
        schedule = self._build(exact or bool(self._device.pool.guard_bytes))
        self._schedules.put(schedule, schedule)
        return schedule.fill(varying, self._sizes.traced())

    def _generalised(self, arguments: Sequence[Any], earlier: "ScheduleSet | None") -> list[Any]:
        """The arguments with symbols for those that vary. Those always equal share one."""
        if earlier is None:
            return list(arguments)
        symbols: dict[Hashable, Symbolic] = {}
        general = []
        for before, now in zip(earlier._general, arguments, strict=True):
            if (history := (identity(before), identity(now)))[0] != history[1]:
                now = symbols[history] if history in symbols else self._scope.symbol(now)
                symbols[history] = now
            general.append(now)
        return general

    def _input_specs(
        self, placement: Placement, numbers: Sequence[Any]
    ) -> Mapping[int, TensorSpec]:
        specs, rest = {}, iter(numbers)
        for position in (*placement.dense, *placement.strided):
            node = self._graph.inputs[position]
            shape = self._lowering.translate(node.shape)
            if position in placement.strided:
                layout = Layout(shape, tuple([next(rest) for _ in shape]), next(rest))
            else:
                layout = Layout.dense(shape)
            specs[position] = node.dtype, layout
        return specs

    def _build(self, exact: bool) -> Schedule:
        lowering, chunk_bytes = self._lowering, self._lease.chunk_bytes
        lowering.begin()
        linked = Linked(self._graph, self._in_place, self._appends, lowering.lower)
        guards = self._input_guards | lowering.guards
        schedule = Schedule(self._device, linked, self._sizes, guards, chunk_bytes, exact)
        self._built += 1
        self._device.stream.schedule_count += 1
        return schedule


def _place_of(symbol: Symbolic, items: Sequence[Any]) -> int:
    return next(place for place, item in enumerate(items) if item is symbol)
