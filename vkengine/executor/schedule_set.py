"""The schedules of a segment, while the same of its sizes vary.

At first nothing varies, and lowering sees plain numbers. Once a size has changed, it is a symbol:
lowering then leaves guards wherever the size steered it, and holds for all sizes that pass them.
"""

from collections.abc import Hashable, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

from vkengine.compiler.ir import Node, Primitive, Spec
from vkengine.core import symbolic
from vkengine.core.cache import BoundedCache
from vkengine.core.dtypes import DType
from vkengine.core.errors import Error
from vkengine.core.layout import Layout
from vkengine.core.size_function import SizeFunction, picker
from vkengine.core.symbolic import Scope, Symbolic, exact, identity, pinned, resolve, symbols_in
from vkengine.executor.arena import Lease
from vkengine.executor.linking import Linked, SegmentGraph
from vkengine.executor.lowering import LoweredOp, TensorSpec, lowering_of
from vkengine.executor.schedule import Filled, Schedule
from vkengine.runtime.engine import Device

_SCHEDULES_KEPT = 64
_CASES_KEPT = 8  # lowerings of one node, each with other guards
# Each new schedule may add to the size function, so after this many a set starts afresh.
_MOST_BUILT = 256
# With more dispatches, as in a recurrence, their number most likely follows a size anyway.
_MOST_SYMBOLIC_DISPATCHES = 64


class Placement(NamedTuple):
    """Which inputs are used where they lie."""

    dense: tuple[int, ...]
    strided: tuple[int, ...]  # Their strides and offsets follow the sizes among a set's arguments.
    appends: bool


class _GuardedOp(NamedTuple):
    op: LoweredOp
    guards: dict[int, Any]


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

        self._translated = {symbol.index: x for symbol, x in zip(free, general, strict=False)}
        self._appends = placement.appends
        self._in_place = self._input_specs(placement, general[len(free) :])
        self._descriptions: dict[Hashable, tuple[Primitive, Spec, Hashable]] = {}
        self._cases = BoundedCache[Hashable, list[_GuardedOp]](
            _CASES_KEPT * (len(graph.nodes) + 64)
        )
        self._needs_plain: set[Hashable] = set()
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
        """The arguments with symbols for those that vary. Ever equal ones share theirs."""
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
            shape = self._translate(node.shape)
            if position in placement.strided:
                layout = Layout(shape, tuple([next(rest) for _ in shape]), next(rest))
            else:
                layout = Layout.dense(shape)
            specs[position] = node.dtype, layout
        self._common_guards = self._scope.guards
        return specs

    def _build(self, exact: bool) -> Schedule:
        guards = dict(self._common_guards)

        def lower(*request: Any) -> LoweredOp:
            op, own = self._case(*request)
            guards.update(own)
            return op

        self._holding: dict[Hashable, _GuardedOp] = {}
        linked = Linked(self._graph, self._in_place, self._appends, lower)
        schedule = Schedule(
            self._device, linked, self._sizes, guards, self._lease.chunk_bytes, exact
        )
        self._built += 1
        self._device.stream.schedule_count += 1
        return schedule

    def _case(
        self,
        primitive: Primitive,
        node: Node,
        dtype: DType,
        specs: Sequence[TensorSpec],
        in_place: bool,
    ) -> _GuardedOp:
        """A lowering that holds for the present sizes. Like nodes and later schedules share it."""
        if (described := self._descriptions.get(name := (node, type(primitive), dtype))) is None:
            translated, shape = self._translate((primitive, node.shape))
            what = identity((translated, shape, dtype, _fixed_size(node)))
            described = self._descriptions[name] = translated, Spec(shape, dtype), what
        primitive, out, what = described
        key = what, in_place, *map(_spec_key, specs)
        if case := self._holding.get(key):
            return case
        cases, symbols = self._cases.get(key) or [], self._scope.symbols
        for case in cases:
            if all(symbols[index].value == value for index, value in case.guards.items()):
                break
        else:
            self._scope.guards = {}
            op = self._lowered(what, primitive, out, specs, in_place, _fixed_size(node))
            case = _GuardedOp(op, self._scope.guards)
            self._cases.put(key, [case, *cases[: _CASES_KEPT - 1]])
        self._holding[key] = case
        return case

    def _lowered(
        self,
        what: Hashable,
        primitive: Primitive,
        out: Spec,
        specs: Sequence[TensorSpec],
        *options: Any,
    ) -> LoweredOp:
        lower = lowering_of(self._device).lower
        if what not in self._needs_plain:
            try:
                op = lower(primitive, out, specs, *options)
            except Error:
                raise
            except Exception:  # It needs real integers, as NumPy or a cache does.
                if not self._scope.symbols:
                    raise
                self._needs_plain.add(what)
            else:
                if len(op.encodings) > _MOST_SYMBOLIC_DISPATCHES:
                    self._needs_plain.add(what)
                return op
        op = lower(*pinned((primitive, out, tuple(specs))), *options)
        # With its symbols back, the nodes that follow need not be lowered again for each size.
        dtype, layout = op.result
        general = Layout.dense(out.shape, layout.order())
        if not layout.offset and symbolic.hints(general.strides) == layout.strides:
            return op._replace(result=(dtype, general))
        return op._replace(result=(dtype, layout._replace(shape=out.shape)))

    def _translate(self, value: Any) -> Any:
        """Nested tuples with the symbols of the trace replaced by this set's, or by numbers."""
        known = self._translated
        for symbol in symbolic.ancestry(symbols_in(value), known):
            operands = [known[x.index] if type(x) is Symbolic else x for x in symbol.arguments]
            known[symbol.index] = symbolic.repeat(symbol, operands)
        return resolve(value, lambda symbol: known[symbol.index])


def _place_of(symbol: Symbolic, items: Sequence[Any]) -> int:
    return next(place for place, item in enumerate(items) if item is symbol)


def _fixed_size(node: Node) -> int | None:
    fixed = [size for size in node.shape if type(size) is int]
    return None if len(fixed) == len(node.shape) else prod(fixed)


def _spec_key(spec: TensorSpec) -> Hashable:
    dtype, (shape, strides, offset) = spec
    numbers: tuple[Any, ...] = (*shape, *strides, offset)
    return dtype, *[x if type(x) is int else (x.index,) for x in numbers]
