"""Timings bounded by time rather than by count, so that a slow engine cannot prolong the run."""

import statistics
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from tools.bench.outcome import Measured, check

Call = Callable[[], Any]
Timer = Callable[[Call, float], float]  # a call and a budget, to the seconds that one call takes

# An idle GPU needs some milliseconds of work before its clocks are up.
WARM_UP_SHARE = 0.25
FEWEST_SAMPLES = 3
# Rounds are long enough that the one wait at the end of each does not show.
QUEUED_ROUNDS = 10
# Processes that share the GPU hold this while they time, so that they take turns.
TURN = Path(tempfile.gettempdir(), "gpu.lock")


def elapsed(call: Call) -> float:
    start = perf_counter()
    call()
    return perf_counter() - start


def median_of(sample: Callable[[], float], budget: float) -> float:
    """Warm up, then take samples for the rest of `budget` seconds."""

    def samples(seconds: float, fewest: int) -> list[float]:
        deadline = perf_counter() + seconds
        taken: list[float] = []
        while len(taken) < fewest or perf_counter() < deadline:
            taken.append(sample())
        return taken

    samples(budget * WARM_UP_SHARE, fewest=1)
    return statistics.median(samples(budget * (1 - WARM_UP_SHARE), FEWEST_SAMPLES))


def blocking(call: Call, budget: float) -> float:
    """The timer for calls that return when their work is done."""
    return median_of(lambda: elapsed(call), budget)


@dataclass(frozen=True)
class Queued:
    """A timer for calls that only queue work: many in a row, then one `wait`."""

    wait: Call

    def __call__(self, call: Call, budget: float) -> float:
        def each_of(count: int) -> float:
            start = perf_counter()
            for _ in range(count):
                call()
            self.wait()
            return (perf_counter() - start) / count

        each_of(1)  # Many engines record or tune on the second call.
        count = 1
        while each_of(count) * count < budget / QUEUED_ROUNDS:
            count *= 2
        return median_of(lambda: each_of(count), budget)


@dataclass(frozen=True)
class Workload:
    """A call that is ready to be repeated, how to `read` its result, and how to time it."""

    call: Call
    read: Callable[[Any], NDArray[Any]] = np.asarray
    timer: Timer = blocking
    profiler: Callable[[Call], str] | None = None

    def measure(
        self,
        expected: NDArray[Any],
        tolerance: float,
        budget: float,
        profile: bool = False,
        also_waiting: bool = False,
    ) -> Measured:
        """Check the first result, time the call, and check again, since repeats may be replays."""
        check(self.read(self.call()), expected, tolerance)
        timer, waited, report = self.timer, None, ""
        with FileLock(TURN):
            seconds = timer(self.call, budget)
            if also_waiting and isinstance(timer, Queued):
                waited = blocking(lambda: (self.call(), timer.wait()), budget)
            if profile and self.profiler:
                report = self.profiler(self.call)
        return Measured(seconds, check(self.read(self.call()), expected, tolerance), report, waited)
