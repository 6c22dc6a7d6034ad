"""A program in half precision, which widens the tensors that leave float16's range."""

import contextlib
import itertools
import threading
from collections.abc import Callable, Sequence, Sized
from typing import Any, NamedTuple, TypeAlias

from vkengine.compiler.primitives.movement import Clone
from vkengine.compiler.trace import Feed, on_device
from vkengine.compiler.widening import Widening
from vkengine.core.errors import Error, HalfRangeError, OutOfMemoryError
from vkengine.core.symbolic import Number
from vkengine.executor import eager
from vkengine.executor.program import Outcome, Program
from vkengine.executor.provisional import Provisional, QueuedRun
from vkengine.runtime.engine import Device
from vkengine.runtime.memory.tensor import Memory, Tensor

# NaN from one fault hides those after it, so a deep model could take a repeat for each layer. After
# this many, a survey runs all of it in float32 and finds them all, at the cost of wider weights.
_FAULTS_BEFORE_SURVEY = 3

_Feeds: TypeAlias = Sequence[Feed | Number]


class HalfProgram:
    """Stands for the `Program` that `build(survey)` makes with what `widening` holds by then.

    A run that waits is repeated until it is right, and so is the first after any fault. If it
    `repeats_queued` runs, others give provisional results, unless they write to the arguments
    numbered in `written`. In the cases that remain, reading a wrong result raises an error.
    """

    def __init__(
        self,
        device: Device,
        build: Callable[[bool], Program],
        widening: Widening,
        written: Sequence[int],
        repeats_queued: bool,
    ) -> None:
        self._device, self._build, self._sites = device, build, widening.sites
        self._written, self._provisional = written, repeats_queued and not written
        self._lock = threading.Lock()
        # Sites are only ever added, so their number tells which of them a program knows.
        self._latest = len(self._sites), build(False)
        self._proven = 0  # that number for the last program to run without a fault
        self._is_final = False  # The weights are gone, so faults can only be raised.

    @property
    def is_stale(self) -> bool:
        return self._latest[1].is_stale

    def captures(self, memory: Memory) -> bool:
        return self._latest[1].captures(memory)

    def run(self, feeds: _Feeds, to_host: bool) -> Outcome | None:
        known, program = self._latest
        if self._is_final:
            return program.run(feeds, to_host)
        if to_host or not known == self._proven == len(self._sites):
            return self.run_until_right(feeds, to_host)
        if self._provisional:  # The caller may change its NumPy arrays before a repeat.
            feeds = [x if isinstance(x, Number) else on_device(self._device, x) for x in feeds]
        try:
            outcome = self._attempt(program, feeds, False, self._provisional)
        except Error:  # A call to the host has read a result, and no argument is written yet.
            if len(self._sites) == known:
                raise
            return self.run_until_right(feeds, False)
        if outcome is None or not self._provisional:
            return outcome
        queued = QueuedRun(self._device, _Repeat(self, feeds, self._sites, known))
        first: Sequence[Any] = outcome.outputs
        return outcome._replace(outputs=[Provisional(x, queued, n) for n, x in enumerate(first)])

    def run_until_right(self, feeds: _Feeds, to_host: bool) -> Outcome | None:
        device = self._device
        targets: list[Any] = [feeds[number] for number in self._written]
        saved = [(x, eager.run(device, Clone(), [x]), x.reports) for x in targets]
        for faults in itertools.count():
            known, program = self._current(survey := faults == _FAULTS_BEFORE_SURVEY)
            try:
                outcome = self._attempt(program, feeds, to_host, True)
                if outcome is not None and not to_host:
                    device.stream.synchronize()
            except Error:  # Even a bad index may have come from an overflow.
                if len(self._sites) == known and not survey:
                    raise
            if len(self._sites) == known and not survey:
                break
            for target, before, reports in saved:
                eager.write(device, before, target)
                target.memory.reports = reports
        if outcome is not None:
            self._proven = known
        return outcome

    def _attempt(
        self, program: Program, feeds: _Feeds, to_host: bool, repeatable: bool
    ) -> Outcome | None:
        faults = self._device.faults
        outer, faults.repeatable = faults.repeatable, repeatable
        try:
            return program.run(feeds, to_host)
        finally:
            faults.repeatable = outer

    def _current(self, survey: bool) -> tuple[int, Program]:
        if not survey and (latest := self._latest)[0] == len(self._sites):
            return latest
        self._device.context.ensure_usable()  # After a fork, the lock may be held for ever.
        with self._lock:
            known = len(self._sites)
            if survey:
                with contextlib.suppress(OutOfMemoryError, HalfRangeError):
                    return known, self._build(True)
            if self._latest[0] != known:
                try:
                    self._latest = known, self._build(False)
                except HalfRangeError:
                    self._is_final = True
                    raise
            return self._latest


class _Repeat(NamedTuple):
    program: HalfProgram
    feeds: _Feeds
    sites: Sized
    known: int  # how many of them the run knew

    def is_needed(self) -> bool:
        return len(self.sites) != self.known

    def reads(self, memory: Memory) -> bool:
        is_fed = any(isinstance(x, Tensor) and x.memory is memory for x in self.feeds)
        return is_fed or self.program.captures(memory)

    def results(self) -> Sequence[Any]:
        if (outcome := self.program.run_until_right(self.feeds, False)) is None:
            raise Error("a compiled function took different branches twice for the same arguments.")
        return outcome.outputs
