"""What operations and importers may ask of the current trace."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from vkengine.compiler.trace import current, tracing
from vkengine.runtime.engine import Device


def full_precision() -> AbstractContextManager[None]:
    """Exempts the operations in its body from `precision="fp16"`."""
    return nullcontext() if current.trace is None else current.trace.within(half=False)


def labelled(label: str) -> AbstractContextManager[None]:
    """Names the operations in its body, for profiles and for errors that the device reports."""
    return nullcontext() if current.trace is None else current.trace.within(label=label)


def current_label() -> str:
    """The innermost name given by `labelled`, or the empty string."""
    return "" if current.trace is None else current.trace.origin.label


def valid_while(condition: Callable[[], bool]) -> None:
    """Asked before each run of the function being traced, which is traced again once it fails."""
    if current.trace is not None:
        current.trace.conditions.append(condition)


def eagerly() -> AbstractContextManager[None]:
    """Runs the operations in its body at once, even while a function is being traced."""
    return tracing(None)


def current_target() -> tuple[str, Device]:
    """The precision and the device that `compile` needs to continue the current trace's work."""
    trace = current.trace
    assert trace is not None, "nothing is being traced"
    return "fp16" if trace.origin.half else "fp32", trace.device
