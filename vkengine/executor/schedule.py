"""A segment's dispatches in order, with their memory planned, for a whole range of sizes."""

import operator
from collections.abc import Hashable, Iterator, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

from vkengine.core.cache import BoundedCache
from vkengine.core.dtypes import DType
from vkengine.core.layout import Layout
from vkengine.core.size_function import SizeFunction
from vkengine.core.symbolic import Symbolic, apply, assemble, hint, resolve
from vkengine.executor import destinations
from vkengine.executor.arena import GROWTH
from vkengine.executor.linking import Argument, Flag, Linked, Scratch, Step
from vkengine.executor.memory_plan import Temporary, in_waves, pack
from vkengine.executor.parameters import ParameterTable
from vkengine.runtime.commands.binding import Bound, Encoding, TableEntry
from vkengine.runtime.commands.faults import Check
from vkengine.runtime.commands.hazards import Hazards
from vkengine.runtime.commands.stream import Recording
from vkengine.runtime.engine import Device
from vkengine.runtime.memory.pool import Buffer
from vkengine.runtime.memory.tensor import Memory, Region
from vkengine.runtime.pipelines import work

_RECORDINGS_KEPT = 8  # each for other places of the arena, the arguments and the results

# A new schedule costs more than this much memory is worth, so below it room grows faster.
_SMALL_BYTES, _SMALL_GROWTH = 256 << 10, 4
# Room in a dispatch's cost only cuts submissions sooner. Its operations and bytes may
# always grow to this small a part of a submission's budget.
_COST_GROWTH, _NEGLIGIBLE_COST = 4, 2**17


class Output(NamedTuple):
    dtype: DType
    layout: Layout  # of its copy
    start: int  # in bytes, where it lies in its memory
    nbytes: int
    scratch_bytes: int  # all of that memory, or 0 unless it is the schedule's own


class Filled(NamedTuple):
    """A schedule at one set of sizes."""

    schedule: "Schedule"
    arguments: Sequence[Any]  # of its size function
    table: Buffer | None  # which the host has written, and each run copies
    outputs: Sequence[Output]
    checks: Sequence[Check]
    large: Sequence[int]  # the places of those outputs that might be written where they belong


class Placed(NamedTuple):
    """A schedule on real memory."""

    recording: Recording
    table: Memory
    inputs: Sequence[tuple[int, Memory]]  # of those that are copied in, with their numbers
    outputs: Sequence[tuple[int, Memory]]


class Schedule:
    """It holds for all sizes that pass `guards` and fit the room that it has made.

    Each varying size of memory, grid or cost gets room to spare, unless it must be `exact`.
    """

    def __init__(
        self,
        device: Device,
        linked: Linked,
        sizes: SizeFunction,
        guards: Mapping[int, Any],
        chunk_bytes: int,
        exact: bool,
    ) -> None:
        self._device, self._linked, self.sizes = device, linked, sizes
        self._chunk_bytes, self._exact = chunk_bytes, exact
        self._rooms: list[tuple[Symbolic, int]] = []
        self._recordings = BoundedCache[Hashable, Placed](_RECORDINGS_KEPT)
        self._table = ParameterTable(len(linked.checks) * device.faults.flag_bytes)
        self._memories = list(map(self._planned, linked.memories))
        self._dispatches: list[tuple[Encoding, Step]] = []
        self._barriers: list[bool] = []
        used = self._order()
        device.stream.binder.compile([encoding for encoding, _ in self._dispatches])
        self._destinations = destinations.Destinations(len(self._dispatches))

        self._table_memory = Temporary(self._table.nbytes)
        lasting = [self._table_memory] * bool(self._table.nbytes)
        first, last = ([self._memories[x.memory] for x in ends.values()] + lasting
                       for ends in (linked.inputs, linked.outputs))  # fmt: skip
        _, self.needed = pack([first, *used, last], chunk_bytes, device.pool.guard_bytes)

        self._table.finish(sizes)
        self.passes_guards = sizes.checker(guards)
        pinned = {need.index: room for need, room in self._rooms if exact}
        self.has_room = sizes.checker(pinned, self._rooms)
        outputs = tuple([_output(*spec, linked.memories[n]) for n, spec in linked.outputs.values()])
        self._ends = assemble((outputs, tuple(linked.checks)))
        self._pick_ends = sizes.picker([self._ends]) if type(self._ends) is Symbolic else None

    def fill(self, arguments: Sequence[Any], values: list[Any]) -> Filled:
        outputs, checks = self._pick_ends(values)[0] if self._pick_ends else self._ends
        stream = self._device.stream
        table = stream.constant(self._table.fill(values)) if self._table.nbytes else None
        least = destinations.FEWEST_BYTES
        large = [n for n, x in enumerate(outputs) if x.scratch_bytes == x.nbytes >= least]
        return Filled(self, arguments, table, outputs, checks, large)

    def written_directly(self, filled: Filled, buffers: Sequence[Memory]) -> dict[int, Memory]:
        """Those of a run's result `buffers` that stand in for scratch memory, by its number."""
        numbers = [x.memory for x in self._linked.outputs.values()]
        return {
            numbers[place]: buffers[place]
            for place in filled.large
            if self._destinations.earns_a_recording(buffers[place])
        }

    def placed(
        self, chunks: Sequence[Memory], arguments: Sequence[Memory], results: Mapping[int, Memory]
    ) -> Placed:
        """On chunks of the arena, and the inputs and results that are in place. Recorded once."""
        key = *map(destinations.address, (*chunks, *arguments, *results.values())), *results
        if (placed := self._recordings.get(key)) is not None:
            return placed
        stream = self._device.stream
        if not stream.replays:
            return self._place(chunks, arguments, results, self._dispatches)
        # A recording outlives its run, and must not keep arguments or results alive.
        arguments = list(map(_borrowed, arguments))
        results = {number: _borrowed(x) for number, x in results.items()}
        placed = self._place(chunks, arguments, results, self._dispatches)
        stream.store(placed.recording)
        return self._recordings.put(key, placed) if placed.recording.lists else placed

    def placed_for_profile(
        self,
        filled: Filled,
        chunks: Sequence[Memory],
        arguments: Sequence[Memory],
        results: Mapping[int, Memory],
    ) -> Placed:
        """Like `placed`, with the operations and bytes of one shape. One thread at a time."""
        self.sizes.rebind(filled.arguments)
        dispatches = [(self._at_one_shape(encoding), step) for encoding, step in self._dispatches]
        return self._place(chunks, arguments, results, dispatches)

    def _at_one_shape(self, encoding: Encoding) -> Encoding:
        """A range whose length varies ends at its last element, but loads may reach past that."""
        to_the_end = self._device.stream.binder.to_the_end
        ranges = [
            (n, start, size if type(size) is int else to_the_end(0, hint(size)), writes, place)
            for n, start, size, writes, place in encoding.ranges
        ]
        resolved: Encoding = resolve(encoding, hint)
        return resolved._replace(ranges=tuple(ranges))

    def _room(self, need: Any, roomy: int) -> int:
        """What to plan for in place of a number: `roomy` if it may vary."""
        if type(need) is not Symbolic:
            return int(need)
        room: int = need.value if self._exact else max(need.value, roomy)
        self._rooms.append((need, room))
        return room

    def _bytes_for(self, need: Any) -> int:
        roomy = max(int(hint(need) * GROWTH), min(hint(need) * _SMALL_GROWTH, _SMALL_BYTES))
        return self._room(need, min(roomy, self._chunk_bytes))

    def _planned(self, memory: Any) -> Any:
        """Where a memory is to be found: in the arena, in the table, or as it says itself."""
        if type(memory) is Scratch:
            return Temporary(self._bytes_for(memory.nbytes))
        if type(memory) is Flag:
            size = self._device.faults.flag_bytes
            return TableEntry(memory.number * size, size)
        if type(memory) is Symbolic:
            return self._table.add_array(memory, self._bytes_for(apply(_NBYTES, memory)))
        return memory

    def _order(self) -> list[list[Any]]:
        """Settle the order and the barriers. Returns the memory that each wave uses."""
        known: dict[int, list[_Phase]] = {}
        phases = []
        for step in self._linked.steps:
            if id(step.op) not in known:
                known[id(step.op)] = self._phases(step.op.encodings)
            phases += [(step, phase) for phase in known[id(step.op)]]
        uses = [[(step.memories[n], writes) for n, writes in p.uses] for step, p in phases]
        waves = in_waves(uses)
        for wave in waves:
            start = len(self._dispatches)
            for step, phase in map(phases.__getitem__, wave):
                self._dispatches += [(encoding, step) for encoding in phase.encodings]
            self._barriers += [start > 0] + [False] * (len(self._dispatches) - start - 1)
        return [[self._memories[n] for phase in wave for n, _ in uses[phase]] for wave in waves]

    def _phases(self, encodings: Sequence[Encoding]) -> list["_Phase"]:
        hazards, phases = Hazards(), list[_Phase]()
        for encoding in (part for whole in encodings for part in self._with_table(whole)):
            accesses = [
                (number, start, start + length if type(length) is int else _ENDLESS, writes)
                for number, start, length, writes, _ in encoding.ranges
            ]
            if hazards.needs_barrier(accesses) or not phases:
                phases.append(_Phase([], {}))
            phases[-1].encodings.append(encoding)
            phases[-1].uses.update({(number, writes): None for number, _, _, writes in accesses})
        return phases

    def _with_table(self, encoding: Encoding) -> Iterator[Encoding]:
        """The dispatch with all that varies moved to the table, in parts if it may grow long."""
        stream, groups = self._device.stream, encoding.groups
        floor = stream.budget // _NEGLIGIBLE_COST
        flops, *lengths = [
            self._room(need, max(hint(need) * _COST_GROWTH, floor))
            for need in (encoding.flops, *[length for _, _, length, _, _ in encoding.ranges])
        ]
        cost = work.cost(flops, sum(lengths))
        blocks: Any = encoding.uniforms
        uniforms = list(map(self._table.add_block, blocks))
        if isinstance(groups, tuple) or (type(groups) is int and type(uniforms[0]) is bytes):
            yield encoding._replace(uniforms=tuple(uniforms), cost=cost)
            return
        parts = stream.parts_needed(hint(groups), cost)
        self._room(groups, parts * self._device.info.limits.groups[0])
        for part in range(parts):
            first, end = groups * part // parts, groups * (part + 1) // parts
            if part:
                uniforms[0] = self._table.add_block(encoding.launch_from(first))
            yield encoding._replace(
                groups=self._table.add_grid(end - first),
                uniforms=tuple(uniforms),
                flops=encoding.flops // parts,
                cost=cost // parts,
            )

    def _place(
        self,
        chunks: Sequence[Memory],
        arguments: Sequence[Memory],
        results: Mapping[int, Memory],
        dispatches: Sequence[tuple[Encoding, Step]],
    ) -> Placed:
        def in_arena(x: Temporary) -> Region:
            if not hasattr(x, "chunk"):  # No dispatch uses it.
                return Region(0)
            region = Region.within(chunks[x.chunk], x.offset, x.nbytes)
            region.is_scratch = True
            return region

        def real(memory: Any) -> Any:
            if type(memory) is Temporary:
                return in_arena(memory)
            if type(memory) is TableEntry:
                return Region.within(table, *memory)
            return arguments[memory.number] if type(memory) is Argument else memory

        table = in_arena(self._table_memory)
        memories = [results.get(n) or real(x) for n, x in enumerate(self._memories)]
        to_the_end = self._device.stream.binder.to_the_end
        bound = []
        for encoding, step in dispatches:
            own = [*map(memories.__getitem__, step.memories), table]
            ranges = [
                (
                    n,
                    start,
                    size if type(size) is int else to_the_end(start, own[n].nbytes),
                    w,
                    place,
                )
                for n, start, size, w, place in encoding.ranges
            ]
            bound.append(Bound(encoding._replace(ranges=tuple(ranges)), own, step.label))
        inputs, outputs = (
            [(number, memories[x.memory]) for number, x in ends.items()]
            for ends in (self._linked.inputs, self._linked.outputs)
        )
        return Placed(Recording(bound, self._barriers, self._table.varies), table, inputs, outputs)


class _Phase(NamedTuple):
    """Consecutive dispatches of one op that need no barrier between them."""

    encodings: list[Encoding]
    uses: dict[tuple[int, bool], None]  # the number of a memory, and whether it is written


_ENDLESS = 2**63
_NBYTES = operator.attrgetter("nbytes")


def _borrowed(memory: Memory) -> Region:
    return Region.within(memory, 0, memory.nbytes)


def _output(dtype: DType, layout: Layout, memory: Any) -> Output:
    width = dtype.itemsize
    dense = apply(Layout.dense, assemble(layout.shape))
    scratch_bytes = memory.nbytes if type(memory) is Scratch else 0
    return Output(dtype, dense, layout.offset * width, prod(layout.shape) * width, scratch_bytes)
