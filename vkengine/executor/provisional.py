"""Results of half-precision runs that are still queued, and that may yet have to be repeated.

Whatever uses such a result first waits for its run. So does a write to anything that the run has
read, since a repeat must find the same data.
"""

import threading
import weakref
from collections.abc import Sequence
from typing import Protocol

from vkengine.runtime.engine import Device
from vkengine.runtime.memory.tensor import Memory, Tensor


class Repeat(Protocol):
    """All that it takes to do one run again."""

    def is_needed(self) -> bool:
        """Asked once the run has finished."""

    def reads(self, memory: Memory) -> bool: ...

    def results(self) -> Sequence[Tensor]: ...


class QueuedRun:
    """The run that the device was last given."""

    def __init__(self, device: Device, repeat: Repeat) -> None:
        self._stream, self._submission = device.stream, device.stream.queue.submitted
        self._repeat: Repeat | None = repeat
        self._better: Sequence[Tensor] | None = None
        self._lock = threading.Lock()
        for earlier in _unsettled_runs():
            earlier._release_if_sound()
        _unsettled[weakref.ref(self, _forget)] = None

    def settle(self) -> Sequence[Tensor] | None:
        """The results of the repeat, if one is needed."""
        if self._repeat is not None:
            self._stream.wait(self._submission)
            with self._lock:
                if (repeat := self._repeat) is not None and repeat.is_needed():
                    self._better = repeat.results()
                self._release()
        return self._better

    def reads(self, memory: Memory) -> bool:
        return (repeat := self._repeat) is not None and repeat.reads(memory)

    def _release_if_sound(self) -> None:
        """Let go of the arguments, even if nobody ever uses the results."""
        repeat = self._repeat
        if repeat and self._submission <= self._stream.retired and not repeat.is_needed():
            self._release()

    def _release(self) -> None:
        self._repeat = None
        _forget(weakref.ref(self))


class Provisional(Tensor):
    """Only its shape and dtype are final."""

    __slots__ = ("_first", "_number", "_run")

    def __init__(self, first: Tensor, run: QueuedRun, number: int) -> None:
        super().__init__(first.memory, first.dtype, first.layout)
        self._first, self._run, self._number = first, run, number

    def settled(self) -> Tensor:
        better = self._run.settle()
        return self._first if better is None else better[self._number]


_unsettled: dict[weakref.ref[QueuedRun], None] = {}


def _forget(reference: weakref.ref[QueuedRun]) -> None:
    _unsettled.pop(reference, None)


def _unsettled_runs() -> list[QueuedRun]:
    return [run for reference in list(_unsettled) if (run := reference()) is not None]


def before_write(memory: Memory) -> None:
    for run in _unsettled_runs() if _unsettled else ():
        if run.reads(memory):
            run.settle()
