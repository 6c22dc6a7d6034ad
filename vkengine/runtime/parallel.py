"""Spreads calls that release the GIL over threads."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any


def call_each(
    threads: ThreadPoolExecutor, function: Callable[..., Any], *arguments: Sequence[Any]
) -> None:
    """Like `map`, for a function that may harmlessly be called twice with the same arguments."""
    results: Iterable[Any]
    try:
        results = threads.map(function, *arguments)
    except RuntimeError:  # Executors refuse work once the main thread has ended.
        results = map(function, *arguments)
    list(results)
