"""Lets converters keep in float32 what half precision would break."""

from contextlib import AbstractContextManager

from vkengine.compiler.trace import current


def full_precision() -> AbstractContextManager[None]:
    """Exempts the operations in its body from `precision="fp16"`."""
    assert current.trace is not None
    return current.trace.within(half=False)
