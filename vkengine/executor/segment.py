"""A stretch of a program that needs no help from the host, and runs as one submission."""

import threading
import weakref
from collections.abc import Hashable, Mapping, Sequence
from itertools import chain
from typing import Any

from vkengine.compiler.primitives.sources import Resident
from vkengine.compiler.trace import Feed
from vkengine.core import overlap
from vkengine.core.cache import BoundedCache
from vkengine.core.errors import OutOfMemoryError
from vkengine.core.symbolic import Symbolic
from vkengine.executor import eager, provisional, state
from vkengine.executor.arena import Lease
from vkengine.executor.guards import SHAPES_KEPT, Sizes
from vkengine.executor.linking import SegmentGraph
from vkengine.executor.schedule import Filled, Placed
from vkengine.executor.schedule_set import Placement, ScheduleSet
from vkengine.runtime.commands import faults
from vkengine.runtime.commands.stream import Callback, Run, Work
from vkengine.runtime.engine import Device
from vkengine.runtime.memory.tensor import Memory, Tensor
from vkengine.runtime.pipelines.work import Copy

_PLACEMENTS_KEPT = 8
_COPIED = Placement((), (), False)

# A recording names the memory of the arguments that it uses in place, so another buffer means
# recording again. That is worth it for a large argument, or for a sizeable one that keeps coming.
_LARGE_BYTES, _SIZEABLE_BYTES = 32 << 20, 1 << 20
# A shader copies faster than a transfer command does, but takes longer to queue.
_FEWEST_SHADER_BYTES = 16 << 20


class Segment:
    """`free` are the symbols whose values are known when it runs."""

    def __init__(
        self, device: Device, lease: Lease, graph: SegmentGraph, free: Sequence[Symbolic]
    ) -> None:
        self._device, self._lease, self.graph, self._free = device, lease, graph, free
        self._written = [n for n, node in enumerate(graph.inputs) if node in graph.updates]
        self._appends = []  # the output, the input, the axis and the new length
        for output, position in graph.appends.items():
            node: Any = graph.outputs[output][0]
            axis = node.primitive.append_axis
            self._appends.append((output, position, axis, node.shape[axis]))
        weights = [n.primitive.tensor for n in graph.nodes if isinstance(n.primitive, Resident)]
        self._reports = faults.merged(weight.reports for weight in weights)
        self._latest: dict[int, weakref.ref[Any]] = {}  # the memory of each sizeable input
        self._sets = BoundedCache[Placement, ScheduleSet](_PLACEMENTS_KEPT)
        self._filled = BoundedCache[Hashable, Filled](SHAPES_KEPT)
        self._lock = threading.Lock()  # Runs at known shapes go on while another thread holds it.

    def symbols_needed(self) -> list[Symbolic]:
        """Those of which `Sizes.values` must have the value."""
        return [length for *_, length in self._appends if type(length) is Symbolic]

    def run(self, feeds: list[Feed], sizes: Sizes, to_host: bool) -> list[Feed]:
        """Copy in, replay and copy out as one unit. Each run owns its staging and its results."""
        device = self._device
        results: list[Any] = [None] * len(self.graph.outputs)
        reports = [self._reports, *[x.reports for x in feeds if isinstance(x, Tensor)]]
        tensors: Any = feeds
        for position in (strided := self._written.copy()):
            provisional.before_write(tensors[position].memory)
        for number, position, axis, length in () if to_host else self._appends:
            length = sizes.values[length.index] if type(length) is Symbolic else length
            feeds[position], results[number] = state.with_room(
                device, feeds[position], axis, length
            )
            strided.append(position)
        placement = self._placement(feeds, strided, not to_host and bool(self._appends))
        arguments = [
            tensors[position].memory for position in (*placement.dense, *placement.strided)
        ]
        layouts = tuple([tensors[position].layout[1:] for position in placement.strided])
        filled, chunks = self._prepared(sizes, placement, layouts)
        pool = device.transfers.downloads if to_host else device.pool
        buffers = [pool.allocate(output.nbytes) for output in filled.outputs]
        may_be_direct = filled.large and not to_host
        direct = filled.schedule.written_directly(filled, buffers) if may_be_direct else {}
        placed = self._placed(filled, chunks, arguments, direct)

        copies_in = [self._copy_in(feeds[position], slot) for position, slot in placed.inputs]
        if filled.table is not None:
            copies_in.append(Copy(filled.table, placed.table, filled.table.nbytes))
        copies_out, written = [], direct.values()
        for (number, memory), output, buffer in zip(
            placed.outputs, filled.outputs, buffers, strict=True
        ):
            results[number] = Tensor(buffer, output.dtype, output.layout)
            if buffer not in written:
                copies_out.append(Copy(memory, buffer, output.nbytes, output.start))
        work: list[Work] = [Run(copies_in, placed.recording, copies_out)]
        for copy in () if to_host else [x for x in copies_out if _suits_a_shader(x)]:
            copies_out.remove(copy)
            work += eager.by_shader(device, copy)
        if filled.checks:
            report, fetch = device.faults.fetch(placed.table, filled.checks)
            copies_out.append(fetch)
            work.append(Callback(report.collect))
            reports.append((report,))
        submission = device.stream.enqueue(work, submit=True)

        for position in self._written:
            tensors[position].memory.version += 1
        if self._written or not to_host:
            _attach(reports, [*results, *[tensors[position] for position in self._written]])
        overlap.do_pending_task()
        if not to_host:
            if filled.checks:
                device.faults.watch(report)
            return results
        device.stream.wait(submission)
        faults.raise_failure(chain.from_iterable(reports))
        return [device.transfers.unstage(x.memory, x.shape, x.dtype) for x in results]

    def _placement(self, feeds: Sequence[Feed], strided: list[int], appends: bool) -> Placement:
        dense, taken = [], set(strided)
        for position, feed in enumerate(feeds):
            if position in taken or not isinstance(feed, Tensor) or feed.nbytes < _SIZEABLE_BYTES:
                continue
            latest = self._latest.get(position)
            self._latest[position] = weakref.ref(feed.memory)
            if feed.layout.is_contiguous and not feed.layout.offset:
                if feed.nbytes >= _LARGE_BYTES or (latest and latest() is feed.memory):
                    dense.append(position)
            elif feed.nbytes >= _LARGE_BYTES:
                strided.append(position)
        return Placement(tuple(dense), tuple(strided), appends) if dense or strided else _COPIED

    def _prepared(
        self, sizes: Sizes, placement: Placement, layouts: tuple[Any, ...]
    ) -> tuple[Filled, Sequence[Memory]]:
        """The run's schedule with its table, and the arena's chunks to hold."""
        key = sizes, placement, layouts
        filled = self._filled.get(key) or self._fill(*key)
        try:
            chunks = self._lease.chunks(filled.schedule.needed)
        except OutOfMemoryError:  # It may still fit without room to spare.
            filled = self._fill(*key, exact=True)
            chunks = self._lease.chunks(filled.schedule.needed)
        return filled, chunks

    def _placed(
        self,
        filled: Filled,
        chunks: Sequence[Memory],
        arguments: Sequence[Memory],
        results: Mapping[int, Memory],
    ) -> Placed:
        if self._device.stream.stopwatch is None:
            return filled.schedule.placed(chunks, arguments, results)
        with self._lock:
            return filled.schedule.placed_for_profile(filled, chunks, arguments, results)

    def _fill(
        self, sizes: Sizes, placement: Placement, layouts: tuple[Any, ...], exact: bool = False
    ) -> Filled:
        arguments = list(sizes.free)
        for strides, offset in layouts:
            arguments += *strides, offset
        self._device.context.ensure_usable()  # After a fork, the lock may be held for ever.
        with self._lock:
            schedules = self._sets.get(placement)
            if schedules is None or not schedules.covers(arguments):
                whose = self._device, self._lease, self.graph, self._free
                schedules = ScheduleSet(*whose, placement, arguments, schedules)
            filled = schedules.fill(arguments, exact)
            self._sets.put(placement, schedules)
        return self._filled.put((sizes, placement, layouts), filled)

    def _copy_in(self, feed: Feed, slot: Memory) -> Copy:
        if not isinstance(feed, Tensor):
            return Copy(self._device.transfers.stage(feed), slot, feed.nbytes)
        feed = eager.in_c_order(self._device, feed)
        return Copy(feed.memory, slot, feed.nbytes, feed.layout.offset * feed.dtype.itemsize)


def _suits_a_shader(copy: Copy) -> bool:
    return copy.nbytes >= _FEWEST_SHADER_BYTES and copy.nbytes % 4 == copy.source_offset % 4 == 0


def _attach(reports: list[tuple[faults.Report, ...]], tensors: Sequence[Tensor]) -> None:
    """Let the reports of a run, and of the work before it, travel with what it has written."""
    if unsettled := faults.merged(reports) if any(reports) else ():
        for tensor in tensors:
            holder: Any = tensor if type(tensor) is state.Appended else tensor.memory
            holder.reports = unsettled
