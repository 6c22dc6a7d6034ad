"""Runs jobs in worker processes, so that a crash or a hang costs one cell of a table.

A worker takes job after job and so keeps what it has loaded. After a failure it is replaced,
because a failed GPU call often spoils those that follow.
"""

import contextlib
import gc
import multiprocessing
import os
import signal
import sys
import traceback
from collections import deque
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection, wait
from time import monotonic
from typing import Any, TypeVar

from tools.bench.outcome import Failed, WrongOutputError

Key = TypeVar("Key", bound=tuple[str, ...])
Value = TypeVar("Value")

# Forking spares each worker many seconds of importing PyTorch and transformers. It is safe only
# because the parent never computes: it holds no GPU context and no thread pool.
if sys.platform == "linux":
    _CONTEXT = multiprocessing.get_context("fork")
else:
    _CONTEXT = multiprocessing.get_context("spawn")


def run_isolated(
    jobs: Mapping[Key, Callable[[], Value]], limit: float, workers: int = 1
) -> dict[Key, Value | Failed]:
    """What each job returned, or why it did not within `limit` seconds."""
    waiting = deque(jobs)
    results: dict[Key, Value | Failed] = {}
    busy: list[_Worker] = []
    try:
        while waiting or busy:
            while waiting and len(busy) < workers:
                busy.append(_Worker(jobs, waiting.popleft()))
            worker = _next_to_finish(busy, limit)
            result = results[worker.key] = worker.collect()
            if waiting and not isinstance(result, Failed):
                worker.assign(waiting.popleft())
            else:
                busy.remove(worker)
                worker.stop()
    finally:
        for worker in busy:
            worker.stop()
    return {key: results[key] for key in jobs}


class _Worker:
    """The parent's handle on one process, and on the job that it is running."""

    def __init__(self, jobs: Mapping[Key, Callable[[], object]], first: Key) -> None:
        self.pipe, far_end = _CONTEXT.Pipe()
        self._process = _CONTEXT.Process(target=_serve, args=(jobs, far_end, self.pipe))
        self._process.start()
        far_end.close()
        self.assign(first)

    def assign(self, key: Any) -> None:
        self.key = key
        self.started = monotonic()
        self.pipe.send(key)

    def collect(self) -> Any:
        """The job's result, without waiting for it; progress goes to standard error."""
        seconds = monotonic() - self.started
        try:
            result = self.pipe.recv() if self.pipe.poll() else self._late(seconds)
        except (EOFError, ConnectionError):
            self._process.join(timeout=1)
            result = Failed("crashed", f"exit code {self._process.exitcode}")
        note = f": {result.kind}, {result.reason}" if isinstance(result, Failed) else ""
        print(f"{seconds:5.1f} s  {', '.join(self.key)}{note}", file=sys.stderr)
        return result

    def stop(self) -> None:
        """End the process, and the converters or compilers that it started."""
        if sys.platform != "win32" and self._process.pid:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.join()

    @staticmethod
    def _late(seconds: float) -> Failed:
        return Failed("timed out", f"no result after {seconds:.0f} s")


def _next_to_finish(busy: list[_Worker], limit: float) -> _Worker:
    """The first worker to answer, to die or to run out of time."""
    oldest = min(busy, key=lambda worker: worker.started)
    ready = wait([worker.pipe for worker in busy], oldest.started + limit - monotonic())
    return next((worker for worker in busy if worker.pipe in ready), oldest)


def _serve(jobs: Mapping[Any, Callable[[], object]], pipe: Connection, parents: Connection) -> None:
    parents.close()  # Or this process would not notice the parent's end, and would outlive it.
    if sys.platform != "win32":
        os.setsid()
    gc.freeze()  # Collecting over all that PyTorch imported would stall a timing for long.
    os.dup2(2, 1)  # Standard output is for the tables, and native libraries print to it.
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            pipe.send(_attempt(jobs[pipe.recv()]))


def _attempt(job: Callable[[], Value]) -> Value | Failed:
    try:
        return job()
    except WrongOutputError as error:
        return Failed("wrong", str(error))
    except Exception as error:
        traceback.print_exc()
        first_line = str(error).strip().partition("\n")[0]
        return Failed("failed", f"{type(error).__name__}: {first_line}")
