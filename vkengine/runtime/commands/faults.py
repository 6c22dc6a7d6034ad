"""Lets shaders report bad data, such as an index out of range, without any extra wait.

Each place that can fail has a flag of four words: whether it failed, the offending number, a
suspicion, and an all-clear without which the suspicion counts as a failure too. The flags are
cleared before the work and copied out after it, all queued as one unit, so runs from several
threads cannot see each other's. That copy is the work's `Report`. It travels with the results and
with whatever is computed from them, and reading any of those raises its error.
"""

import threading
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple, Protocol

import numpy as np

from vkengine.core.errors import Error, InputIndexError
from vkengine.runtime.memory.pool import Buffer, Pool
from vkengine.runtime.memory.tensor import Memory
from vkengine.runtime.pipelines.work import Copy

_FAILURES_KEPT = 32  # for a thread that neither reads its results nor synchronizes


class Check(Protocol):
    """What one flag stands for. If it is a NamedTuple, its symbolic fields are resolved."""

    def notice(self, number: int) -> bool:
        """Called by any thread once a failure is known. True if a repeat would now do better."""

    def error(self, number: int) -> Error: ...


class IndexCheck(NamedTuple):
    """A shader of a model's node looks for indices outside an axis of this length."""

    node: str
    length: int

    def notice(self, number: int) -> bool:
        return False

    def error(self, number: int) -> Error:
        which = f"index {number}" if abs(number) < 2**31 - 1 else "an index"
        problem = f"{which} is out of range for an axis of size {self.length}"
        return InputIndexError(f"node {self.node!r:.200}: {problem}.")


class Report:
    """What the flags of one piece of work say. `failures` is None until that has finished."""

    def __init__(self, flags: Buffer, checks: Sequence[Check], repeatable: bool) -> None:
        self._flags: Buffer | None = flags
        self._repeatable = repeatable
        self._checks = checks
        self.failures: list[tuple[Check, int]] | None = None
        self.is_heard = False

    def collect(self) -> None:
        if self._flags is not None:
            failed = _failed(self._flags.mapped.tobytes(), len(self._checks))
            failures = [(self._checks[flag], number) for flag, number in failed]
            for check, number in failures:
                if check.notice(number) and self._repeatable:
                    self.is_heard = True  # The repeat has a report of its own.
            self.failures, self._flags = failures, None


@lru_cache(maxsize=16)  # A program's flags mostly say the same in every run.
def _failed(flags: bytes, count: int) -> list[tuple[int, int]]:
    """Each flag that has failed, with its offending number."""
    words = np.frombuffer(flags, np.int32).reshape(count, -1)
    failed = (words[:, 0] | (words[:, 2] > words[:, 3])).nonzero()[0].tolist()
    return [(flag, int(words[flag, 1])) for flag in failed]


def merged(groups: Iterable[Sequence[Report]]) -> tuple[Report, ...]:
    """The reports that still matter to a result: the unfinished, and the first that has failed."""
    failed, unfinished = list[Report](), list[Report]()
    for report in dict.fromkeys(chain.from_iterable(dict.fromkeys(groups))):
        if (failures := report.failures) is None:
            unfinished.append(report)
        elif failures and not failed:
            failed.append(report)
    return (*failed, *unfinished)


def raise_failure(reports: Iterable[Report]) -> None:
    """Raise the first error of these finished reports, if they have any."""
    for report in reports:
        for check, number in report.failures or ():
            report.is_heard = True
            raise check.error(number)


class Faults(threading.local):
    """Makes reports, and remembers for each thread those whose errors it has yet to hear."""

    def __init__(self, downloads: Pool, flag_bytes: int) -> None:
        self.flag_bytes = flag_bytes  # Each is bound apart, so that flags cause no barriers.
        self._downloads = downloads
        self._unheard: list[Report] = []
        self.repeatable = False  # whether this thread's work is repeated if that would help

    def fetch(self, flags: Memory, checks: Sequence[Check]) -> tuple[Report, Copy]:
        """A report on the flags with which this memory begins, and the copy that it is to read.

        Queue that copy after the work, and then a `Callback` that has the report `collect` it.
        """
        fetched = self._downloads.allocate(len(checks) * self.flag_bytes)
        return Report(fetched, checks, self.repeatable), Copy(flags, fetched, fetched.nbytes)

    def watch(self, report: Report) -> None:
        """Remember the report of work that has been queued, for `raise_unheard`."""
        if len(self._unheard) >= 2 * _FAILURES_KEPT:
            failed = [r for r in self._unheard if r.failures and not r.is_heard][:_FAILURES_KEPT]
            self._unheard = [*failed, *[r for r in self._unheard if r.failures is None]]
        self._unheard.append(report)

    def raise_unheard(self) -> None:
        """Raise the first error that this thread's work had, unless a result has raised it."""
        reports, self._unheard = self._unheard, []
        raise_failure([report for report in reports if not report.is_heard])
