"""Lets a caller do something on the host while the device runs its program."""

import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class _Pending(threading.local):
    task: Callable[[], None] | None = None


_pending = _Pending()


def overlapping(run: Callable[[], T], task: Callable[[], None]) -> T:
    """Call `run`, and `task` as soon as that has first submitted work, or else after it.

    An exception from `task` abandons the run: nothing waits for it, or hears of its faults.
    """
    _pending.task = task
    try:
        result = run()
        do_pending_task()
    finally:
        _pending.task = None
    return result


def do_pending_task() -> None:
    if (task := _pending.task) is not None:
        _pending.task = None
        task()
