"""What operations and importers may ask of the current trace. All of it works eagerly too."""

from contextlib import AbstractContextManager, nullcontext

from vkengine.compiler.trace import current, tracing


def full_precision() -> AbstractContextManager[None]:
    """Exempts the operations in its body from `precision="fp16"`."""
    return nullcontext() if current.trace is None else current.trace.within(half=False)


def labelled(label: str) -> AbstractContextManager[None]:
    """Names the operations in its body, for profiles and for errors that the device reports."""
    return nullcontext() if current.trace is None else current.trace.within(label=label)


def current_label() -> str:
    """The innermost name given by `labelled`, or the empty string."""
    return "" if current.trace is None else current.trace.origin.label


def eagerly() -> AbstractContextManager[None]:
    """Runs the operations in its body at once, even while a function is being traced."""
    return tracing(None)
