"""Lets shaders report bad data, such as an index out of range, without any extra wait.

Each place that can fail has a flag of four words: whether it failed, the offending number, a
suspicion, and an all-clear without which the suspicion counts as a failure too. The flags are
cleared before the work and copied out after it, all queued as one unit, so runs from several
threads cannot see each other's. That copy is the work's `Report`. It travels with the results and
with whatever is computed from them, and reading any of those raises its error.
"""

import threading
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple, Protocol

import numpy as np

from vkengine.core.errors import Error, InputIndexError
from vkengine.runtime.commands.stream import Callback, Work
from vkengine.runtime.memory.pool import ALIGNMENT, Buffer, Pool
from vkengine.runtime.memory.tensor import Memory
from vkengine.runtime.pipelines.work import Copy

FLAG_BYTES = ALIGNMENT  # Each is bound apart, so that flags cause no barriers.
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
            words = self._flags.mapped.view(np.int32).reshape(len(self._checks), -1)
            failed = (words[:, 0] | (words[:, 2] > words[:, 3])).nonzero()[0].tolist()
            failures = [(self._checks[flag], int(words[flag, 1])) for flag in failed]
            for check, number in failures:
                if check.notice(number) and self._repeatable:
                    self.is_heard = True  # The repeat has a report of its own.
            self.failures, self._flags = failures, None


def merged(groups: Iterable[Sequence[Report]]) -> tuple[Report, ...]:
    """The reports that still matter to a result: the unfinished, and the first that has failed."""
    reports = dict.fromkeys(chain.from_iterable(dict.fromkeys(groups)))
    failed = [report for report in reports if report.failures][:1]
    return (*failed, *[report for report in reports if report.failures is None])


def raise_failure(reports: Iterable[Report]) -> None:
    """Raise the first error of these finished reports, if they have any."""
    for report in reports:
        for check, number in report.failures or ():
            report.is_heard = True
            raise check.error(number)


class Faults(threading.local):
    """Makes reports, and remembers for each thread those whose errors it has yet to hear."""

    def __init__(self, downloads: Pool) -> None:
        self._downloads = downloads
        self._unheard: list[Report] = []
        self.repeatable = False  # whether this thread's work is repeated if that would help

    def fetch(self, work: list[Work], flags: Memory, checks: Sequence[Check]) -> Report:
        """End `work` with the fetching of the flags with which this memory begins."""
        fetched = self._downloads.allocate(len(checks) * FLAG_BYTES)
        report = Report(fetched, checks, self.repeatable)
        work += Copy(flags, fetched, fetched.nbytes), Callback(report.collect)
        return report

    def watch(self, report: Report) -> None:
        """Remember the report of work that has been queued, for `raise_unheard`."""
        failed = [r for r in self._unheard if r.failures and not r.is_heard][:_FAILURES_KEPT]
        self._unheard = [*failed, *[r for r in self._unheard if r.failures is None], report]

    def raise_unheard(self) -> None:
        """Raise the first error that this thread's work had, unless a result has raised it."""
        reports, self._unheard = self._unheard, []
        raise_failure([report for report in reports if not report.is_heard])
