"""The command stream: work goes in in order, is batched, and is waited for only on request."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from vkengine.runtime import quirks
from vkengine.runtime.api import create, vk
from vkengine.runtime.binding import Bound, bind
from vkengine.runtime.blocks import Block, Purpose
from vkengine.runtime.commands import Barriers, CommandList
from vkengine.runtime.context import Context
from vkengine.runtime.pipelines import Pipelines
from vkengine.runtime.pool import ALIGNMENT, Pool
from vkengine.runtime.submissions import Queue
from vkengine.runtime.timestamps import Stopwatch
from vkengine.runtime.work import Copy, Dispatch

# Few enough that the GPU starts while Python is still recording; a submission costs as much as one.
_BATCH_DISPATCHES = 64
# Beyond this many unfinished submissions the host waits, so that their resources stay bounded.
_SUBMISSIONS_AHEAD = 32


class Recording:
    """Dispatches encoded once, to be queued any number of times. It keeps their memory alive."""

    def __init__(self, bound: list[Bound], spare_lists: deque[CommandList]) -> None:
        self.bound = bound
        self.lists: list[CommandList] = []
        self._spare_lists = spare_lists

    def __del__(self) -> None:
        self._spare_lists.extend(self.lists)  # Not queued, or the stream would still hold it.


Work: TypeAlias = Dispatch | Copy | Recording


class _Batch(NamedTuple):
    """One submission, and what must outlive it."""

    lists: list[CommandList]
    own_lists: list[CommandList]
    kept: list[object]
    doomed: list[Block]


class _Checks(threading.local):
    """What one thread wants called once submissions of its own have finished."""

    def __init__(self) -> None:
        self.pending: deque[tuple[int, Callable[[], None]]] = deque()


class Stream:
    def __init__(self, context: Context, pipelines: Pipelines) -> None:
        self._context = context
        self._pipelines = pipelines
        self.queue = Queue(context)
        self.stopwatch: Stopwatch | None = None
        self.dispatch_count = 0
        self._budget = quirks.submission_budget(context.info)
        self._barriers = Barriers.make()
        pool_info = vk.VkCommandPoolCreateInfo(
            flags=vk.VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
            queueFamilyIndex=context.queue_family,
        )
        self._command_pool = create("CommandPool", context.handle, pool_info)
        self._spare_lists: deque[CommandList] = deque()
        self._open: CommandList | None = None
        self._batch = _Batch([], [], [], [])
        self._running: deque[tuple[int, _Batch]] = deque()
        self._checks = _Checks()
        self._uniforms = Pool(context, Purpose.UNIFORM, self)
        self._unused_binding = self._uniforms.allocate(2 * ALIGNMENT)

    def enqueue(self, work: Sequence[Work], submit: bool = False) -> int:
        """Add work with nothing from other threads in between.

        Returns the number of the last submission, which covers the work if `submit` is set.
        """
        bound = iter(self._bind([item for item in work if type(item) is Dispatch]))
        with self._context.lock:
            for item in work:
                if isinstance(item, Dispatch):
                    self._dispatch(next(bound))
                elif isinstance(item, Recording):
                    self._replay(item)
                elif item.nbytes:
                    self._commands().copy(item)
                    self._batch.kept.append(item)
                    self._submit_if_full()
            if submit:
                self._submit()
            last = self.queue.submitted
        if len(self._running) > _SUBMISSIONS_AHEAD:
            self.wait(last - _SUBMISSIONS_AHEAD // 2)
        return last

    def record(self, dispatches: Sequence[Dispatch]) -> Recording:
        recording = Recording(self._bind(dispatches), self._spare_lists)
        lists = recording.lists
        with self._context.lock:
            for bound in recording.bound:
                for part in self._parts(bound):
                    if not lists or lists[-1].cost >= self._budget:
                        lists.append(self._begin_list(replayed=True))
                    lists[-1].dispatch(bound, *part)
            for commands in lists:
                commands.end()
        return recording

    def wait(self, submission: int) -> None:
        self.queue.wait(submission)
        with self._context.lock:
            self._retire(submission)
        pending, due = self._checks.pending, []
        while pending and pending[0][0] <= submission:
            due.append(pending.popleft()[1])
        for check in due:  # If one raises, the rest are dropped: one wait gives one error.
            check()

    def check_after(self, submission: int, check: Callable[[], None]) -> None:
        """Call `check`, which may raise, in this thread's first wait that covers `submission`."""
        self._checks.pending.append((submission, check))

    def synchronize(self) -> None:
        """Wait for everything enqueued so far."""
        self.wait(self.enqueue((), submit=True))

    def destroy_when_idle(self, block: Block) -> None:
        if self._batch.lists:
            self._batch.doomed.append(block)
        elif self._running:
            self._running[-1][1].doomed.append(block)
        else:
            block.destroy()

    def _bind(self, dispatches: Sequence[Dispatch]) -> list[Bound]:
        return bind(self._context.info, self._pipelines, dispatches, self._unused_binding)

    def _parts(self, bound: Bound) -> Iterator[tuple[int, tuple[int, int, int], int]]:
        """A dispatch as (first group, grid, cost), cut to the device's grid and to the budget."""
        groups = bound.dispatch.groups
        if isinstance(groups, tuple):
            yield 0, groups, bound.cost
            return
        affordable = groups * self._budget // max(bound.cost, 1)
        step = max(1, min(affordable, self._context.info.limits.groups[0]))
        for first in range(0, groups, step):
            count = min(step, groups - first)
            yield first, (count, 1, 1), bound.cost * count // groups

    def _dispatch(self, bound: Bound) -> None:
        for first, grid, work in self._parts(bound):
            commands = self._commands()
            if self.stopwatch is None:
                commands.dispatch(bound, first, grid, work)
            else:
                with self.stopwatch.timing(commands, bound.dispatch, work / bound.cost):
                    commands.dispatch(bound, first, grid, work)
            self.dispatch_count += 1
            self._submit_if_full()

    def _replay(self, recording: Recording) -> None:
        if self.stopwatch is not None:  # Timestamps cannot be added to a finished recording.
            for bound in recording.bound:
                self._dispatch(bound)
            return
        self._close()
        for commands in recording.lists:
            self._batch.lists.append(commands)
            self._batch.kept.append(recording)
            self.dispatch_count += commands.dispatches
            if commands.cost >= self._budget:
                self._submit()

    def _commands(self) -> CommandList:
        if self._open is None:
            self._open = self._begin_list(replayed=False)
            self._batch.lists.append(self._open)
            self._batch.own_lists.append(self._open)
        return self._open

    def _begin_list(self, replayed: bool) -> CommandList:
        if not self._spare_lists and self._running:
            self._retire(self.queue.finished())
        if self._spare_lists:
            commands = self._spare_lists.pop()
        else:
            commands = CommandList(
                self._context, self._command_pool, self._uniforms, self._barriers
            )
        commands.begin(replayed)
        return commands

    def _close(self) -> None:
        if self._open is not None:
            self._open.end()
            self._open = None

    def _submit_if_full(self) -> None:
        commands = self._open
        if commands and (commands.dispatches >= _BATCH_DISPATCHES or commands.cost >= self._budget):
            self._submit()

    def _submit(self) -> None:
        self._close()
        if self._batch.lists:
            number = self.queue.submit([commands.handle for commands in self._batch.lists])
            self._running.append((number, self._batch))
            self._batch = _Batch([], [], [], [])

    def _retire(self, finished: int) -> None:
        while self._running and self._running[0][0] <= finished:
            _, batch = self._running.popleft()
            self._spare_lists.extend(batch.own_lists)
            for block in batch.doomed:
                block.destroy()
