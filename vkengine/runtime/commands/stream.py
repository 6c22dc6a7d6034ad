"""The command stream: work goes in in order, is batched, and is waited for only on request.

Ctrl-C can raise an exception after any call, and the driver can fail in most. Each change of state
here is therefore ordered so that `_resume` can pick up from wherever it stopped.
"""

import weakref
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias
from weakref import ref

import numpy as np
from numpy.typing import NDArray

from vkengine.core.errors import OutOfMemoryError
from vkengine.core.integers import ceil_div
from vkengine.runtime.commands.binding import Binder, Bound, Encoding
from vkengine.runtime.commands.hazards import Hazards
from vkengine.runtime.commands.lists import Barriers, CommandList, Part
from vkengine.runtime.commands.submissions import Queue
from vkengine.runtime.commands.timestamps import Stopwatch
from vkengine.runtime.device import quirks
from vkengine.runtime.device.api import vk
from vkengine.runtime.device.context import Context
from vkengine.runtime.memory.blocks import Block
from vkengine.runtime.memory.heaps import Purpose
from vkengine.runtime.memory.pool import ALIGNMENT, Buffer, Pool
from vkengine.runtime.pipelines.creation import Pipelines
from vkengine.runtime.pipelines.work import Copy, Dispatch

# Few enough that the GPU starts while Python is still recording; a submission costs as much as one.
_BATCH_DISPATCHES = 64
# Beyond this many unfinished submissions the host waits, so that their resources stay bounded.
_SUBMISSIONS_AHEAD = 32


class Recording:
    """Dispatches, and whether each follows a barrier, to be queued any number of times.

    It keeps their memory alive. Until `Stream.store` gives it lists, it is recorded anew each time.
    """

    def __init__(self, bound: list[Bound], barriers: list[bool], reads_table: bool = False) -> None:
        self.bound = bound
        self.barriers = barriers
        self.reads_table = reads_table
        self.lists: list[CommandList] = []


class Run(NamedTuple):
    """A recording between two sets of copies. Those of one set do not write what another uses."""

    copies_in: Sequence[Copy]
    recording: Recording
    copies_out: Sequence[Copy]


class Callback(NamedTuple):
    """Called once the work before it has finished, by any thread. It must not raise."""

    call: Callable[[], None]


class HostRead:
    """Lets the host see all that the work before it wrote, once that has finished."""


BoundWork: TypeAlias = Bound | Copy | Recording | Run | Callback | HostRead
Work: TypeAlias = BoundWork | Dispatch


class _Batch(NamedTuple):
    """One submission, and what must outlive it."""

    number: int
    lists: list[CommandList]
    own_lists: list[CommandList]
    kept: list[object]
    callbacks: list[Callable[[], None]]


class Stream:
    replays = True  # whether it has any use for stored recordings

    def __init__(self, context: Context, pipelines: Pipelines) -> None:
        self._context = context
        self.queue = Queue(context)
        self.pools: list[Pool] = []
        self.stopwatch: Stopwatch | None = None
        self.dispatch_count = self.trace_count = self.schedule_count = self.recording_count = 0
        self.budget = quirks.submission_budget(context.info)
        self._barriers = Barriers.make()
        pool_info = vk.VkCommandPoolCreateInfo(
            flags=vk.VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
            queueFamilyIndex=context.queue_family,
        )
        self._command_pool = context.objects.create("CommandPool", pool_info)
        self._spare_lists: list[CommandList] = []
        # A dead recording is not queued, or a batch would still hold it, so its lists are spare.
        self._recorded: dict[ref[Recording], list[CommandList]] = {}
        self._dead_recordings: deque[ref[Recording]] = deque()
        self._recordings: weakref.WeakSet[Recording] = weakref.WeakSet()
        self._open: CommandList | None = None
        self._batches = deque([_Batch(1, [], [], [], [])])  # The last one is being filled.
        self._changing = False
        self._uniforms = Pool(context, Purpose.UNIFORM, self)
        self.binder = Binder(context, pipelines, self._uniforms.allocate(2 * ALIGNMENT))

    def enqueue(self, work: Sequence[Work], submit: bool = False) -> int:
        """Add work with nothing from other threads in between.

        Returns the number of the last submission, which covers the work if `submit` is set.
        """
        items = self._bound(work)
        with self._context.lock:
            self._context.ensure_usable()
            if self._changing:
                self._resume()
            self._changing = True
            for item in items:
                if isinstance(item, Bound):
                    self._dispatch(item)
                elif isinstance(item, Run):
                    self._run(item)
                elif isinstance(item, Recording):
                    self._replay(item)
                elif isinstance(item, Callback):
                    self._when_idle(item.call)
                elif isinstance(item, HostRead):
                    self._commands().host_reads = True
                elif item.nbytes:
                    self._copy(item)
            if submit:
                self._submit()
            self._changing = False
            last = self.queue.submitted
        if len(self._batches) > _SUBMISSIONS_AHEAD:
            self.wait(last - _SUBMISSIONS_AHEAD // 2)
        return last

    def record(self, dispatches: Sequence[Dispatch]) -> Recording:
        bound, hazards = self.binder.bind(dispatches), Hazards()
        recording = Recording(bound, [hazards.needs_barrier(item.accesses()) for item in bound])
        self.store(recording)
        return recording

    def constant(self, data: NDArray[np.uint8]) -> Buffer:
        """A small buffer with these bytes, to be the source of any number of copies."""
        buffer = self._uniforms.allocate(data.nbytes)
        buffer.mapped[:] = data
        return buffer

    def store(self, recording: Recording) -> None:
        """Give a recording command lists of its own, unless the driver has too many."""
        try:
            self._store(recording)
        except OutOfMemoryError:
            self.trim()
            self._store(recording)

    def wait(self, submission: int) -> None:
        self.queue.wait(submission)
        with self._context.lock:
            self._retire(submission)

    @property
    def retired(self) -> int:
        """The last submission that is known to have finished."""
        return self._batches[0].number - 1

    def is_idle(self) -> bool:
        """Whether all work that was enqueued before the call has finished."""
        with self._context.lock:
            return not self._batches[-1].lists and self.queue.finished() == self.queue.submitted

    def synchronize(self) -> None:
        """Wait for everything enqueued so far."""
        self.wait(self.enqueue((), submit=True))

    def trim(self) -> None:
        """Give the empty blocks of every pool back to the driver."""
        if self._context.failure is None:
            self.wait(self.enqueue((), submit=True))  # Finished work lets go of its buffers.
            for pool in self.pools:
                if pool.on_clear is not None:
                    pool.on_clear()
                pool.release_empty_blocks()
            self.wait(self.enqueue((), submit=True))

    def destroy_when_idle(self, block: Block) -> None:
        self._when_idle(block.destroy)

    def parts_needed(self, groups: int, cost: int) -> int:
        """Into how many parts a flat grid must be cut, for the device's limit and the budget."""
        most = self._context.info.limits.groups[0]
        return max(ceil_div(groups, most), min(ceil_div(cost, self.budget), groups), 1)

    def _when_idle(self, call: Callable[[], None]) -> None:
        if self._batches[-1].lists or self._context.failure is not None:
            self._batches[-1].callbacks.append(call)
        elif len(self._batches) > 1:
            self._batches[-2].callbacks.append(call)
        else:
            call()

    def _bound(self, work: Sequence[Work]) -> Sequence[BoundWork]:
        for item in work:
            if type(item) is Dispatch:
                break
        else:
            return work  # type: ignore[return-value]
        bound = iter(self.binder.bind([item for item in work if isinstance(item, Dispatch)]))
        return [next(bound) if isinstance(item, Dispatch) else item for item in work]

    def _store(self, recording: Recording) -> None:
        with self._context.lock:
            self._context.ensure_usable()
            recorded = sum([len(other.barriers) for other in {recording, *self._recordings}])
            if recorded > quirks.most_recorded_dispatches(self._context.info):
                return
            self._recordings.add(recording)
            lists = self._recorded.setdefault(ref(recording, self._dead_recordings.append), [])
            while lists:  # An exception cut an earlier attempt short.
                self._spare_lists.append(lists.pop())
            for bound, barrier in zip(recording.bound, recording.barriers, strict=True):
                for part in self._parts(bound.encoding):
                    if not lists or lists[-1].cost + part[2] > self.budget:
                        lists.append(self._begin_list(True, recording.reads_table))
                    lists[-1].dispatch(bound, part, barrier)
            for commands in lists:
                commands.end()
            recording.lists = lists
            self.recording_count += 1

    def _parts(self, encoding: Encoding) -> list[Part]:
        """A dispatch, cut to the device's grid and to the budget."""
        groups, cost, most = encoding.groups, encoding.cost, self._context.info.limits.groups[0]
        if isinstance(groups, tuple):
            return [(0, groups, cost)]
        if groups <= most and cost <= self.budget:
            return [(0, (groups, 1, 1), cost)]
        step = ceil_div(groups, self.parts_needed(groups, cost)) or 1
        counts = [(first, min(step, groups - first)) for first in range(0, groups, step)]
        return [(first, (count, 1, 1), cost * count // groups) for first, count in counts]

    def _dispatch(self, bound: Bound, barrier: bool | None = None) -> None:
        for part in self._parts(bound.encoding):
            try:
                commands = self._add_part(bound, part, barrier)
            except OutOfMemoryError:
                self.trim()
                self._changing = True
                commands = self._add_part(bound, part, barrier)
            self.dispatch_count += 1
            if commands.dispatches >= _BATCH_DISPATCHES or commands.cost >= self.budget:
                self._submit()

    def _add_part(self, bound: Bound, part: Part, barrier: bool | None) -> CommandList:
        commands = self._open or self._commands()
        if self.stopwatch is None:
            commands.dispatch(bound, part, barrier)
        else:
            with self.stopwatch.timing(commands, bound, part[2] / bound.encoding.cost):
                commands.dispatch(bound, part, barrier)
        return commands

    def _copy(self, copy: Copy) -> None:
        self._batches[-1].kept.append(copy)
        commands = self._commands()
        commands.copy(copy)
        if commands.cost >= self.budget:
            self._submit()

    def _run(self, run: Run) -> None:
        if run.copies_in:
            self._fence()
            self._batches[-1].kept.append(run.copies_in)
            self._commands().copy_each(run.copies_in)
        self._replay(run.recording)
        if run.copies_out:
            self._batches[-1].kept.append(run.copies_out)
            self._commands().copy_each(run.copies_out)
            self._close()  # so that whatever follows begins with a barrier

    def _replay(self, recording: Recording) -> None:
        # Timestamps cannot be added to finished lists.
        if not recording.lists or (self.stopwatch is not None and recording.bound):
            if recording.reads_table:
                self._commands().barrier(before_table_reads=True)
            else:
                self._fence()
            for bound, barrier in zip(recording.bound, recording.barriers, strict=True):
                self._dispatch(bound, barrier)
            self._fence()
            return
        self._close()
        for commands in recording.lists:
            if commands is not recording.lists[0]:
                self._submit()
            self._batches[-1].kept.append(recording)
            self._batches[-1].lists.append(commands)
            self.dispatch_count += commands.dispatches

    def _fence(self) -> None:
        """Separate what comes next from all before it. A new list does that by itself."""
        if self._open is not None:
            self._open.barrier()

    def _commands(self) -> CommandList:
        if self._open is None:
            commands = self._begin_list(replayed=False)
            self._batches[-1].own_lists.append(commands)
            self._open = commands
            self._batches[-1].lists.append(commands)
        return self._open

    def _begin_list(self, replayed: bool, reads_table: bool = False) -> CommandList:
        while self._dead_recordings:
            self._spare_lists += self._recorded.pop(self._dead_recordings.popleft(), ())
        if not self._spare_lists and len(self._batches) > 1:
            self._retire(self.queue.finished())
        if not self._spare_lists:
            self._spare_lists.append(
                CommandList(self._context, self._command_pool, self._uniforms, self._barriers)
            )
        self._spare_lists[-1].begin(replayed, reads_table)
        return self._spare_lists.pop()

    def _close(self) -> None:
        if self._open is not None:
            try:
                self._open.end()
            except OutOfMemoryError as error:  # It took the work of earlier calls with it.
                raise self._context.lose(str(error)) from None
            self._open = None

    def _submit(self) -> None:
        self._close()
        if lists := self._batches[-1].lists:
            number = self.queue.submit([commands.handle for commands in lists])
            self._batches.append(_Batch(number + 1, [], [], [], []))

    def _resume(self) -> None:
        """Go on after an unfinished `enqueue`. Half a command harms only those in the same list."""
        self._close()
        if self._batches[-1].number == self.queue.submitted:
            self._batches.append(_Batch(self.queue.submitted + 1, [], [], [], []))

    def _retire(self, finished: int) -> None:
        while len(self._batches) > 1 and (batch := self._batches[0]).number <= finished:
            for call in batch.callbacks:
                call()
            self._spare_lists.extend(self._batches.popleft().own_lists)
