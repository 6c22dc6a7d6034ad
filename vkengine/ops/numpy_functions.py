"""What NumPy's own functions, other than ufuncs, do with Arrays."""

import inspect
import logging
import sys
from collections.abc import Callable
from contextvars import ContextVar
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkengine.array.array import Array
from vkengine.array.dispatch import is_traced
from vkengine.core.errors import InputTypeError

_log = logging.getLogger("vkengine")

# Ours of the same name take NumPy's leading arguments, in its order and with its meaning.
_SAME_NAME = """
    allclose angle argsort bincount broadcast_arrays broadcast_to copy count_nonzero cumprod cumsum
    cumulative_prod cumulative_sum diagonal diff dot einsum empty_like expand_dims flatnonzero
    full_like histogram imag isclose isin matrix_transpose median meshgrid nan_to_num nanargmax
    nanargmin nanmax nanmean nanmedian nanmin nanpercentile nanprod nanquantile nanstd nansum nanvar
    nonzero ones_like outer pad percentile ptp quantile real roll searchsorted sort split stack take
    take_along_axis tensordot tile trace tril triu unstack where zeros_like
"""
_OURS = {name: name for name in _SAME_NAME.split()} | {"concatenate": "concat"}
_EXTENSIONS = ("fft", "linalg")  # The same holds for all that we have of these.
_KEYWORDS = {"ddof": "correction"}
# NumPy would hand these to a method, or to a ufunc's `reduce`. Callers expect NumPy arrays of them.
_COPIED_FIRST = frozenset(
    {"argsort", "cumprod", "cumsum", "imag", "nonzero", "ptp", "real", "searchsorted", "take"}
)

_running: ContextVar[str | None] = ContextVar("numpy_function", default=None)
_reported: set[str] = set()


def call(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Our function for traced arrays, which have no values to copy. Otherwise NumPy's own."""
    name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
    if _holds_traced([args, list(kwargs.values())]):
        if name == "ravel" and len(args) == 1 and not kwargs:
            return args[0].ravel()
        if _ours(name):
            return _call_ours(name, args, kwargs)
    token = _running.set(_running.get() or name)
    try:
        if name in _COPIED_FIRST:
            args = tuple(to_host(x) if isinstance(x, Array) else x for x in args)
            kwargs = {key: to_host(x) if isinstance(x, Array) else x for key, x in kwargs.items()}
        return np.empty(0).__array_function__(function, (np.ndarray,), args, kwargs)
    finally:
        _running.reset(token)


def to_host(x: Array) -> NDArray[Any]:
    """A copy for NumPy. The log tells of the first that each of its functions makes unasked."""
    name = _running.get()
    if name is not None and is_traced(x):
        raise InputTypeError(
            f"numpy.{name} needs values on the host, which a compiled function does not have; "
            "write it with vkengine's functions, or call it outside."
        )
    if name is not None and name not in _reported:
        _reported.add(name)
        advice = f"vkengine.{ours} keeps it on the GPU, and " if (ours := _ours(name)) else ""
        _log.warning(
            "numpy.%s copied an Array to the host and ran on the CPU; %sx.numpy() copies quietly.",
            name,
            advice,
        )
    return x.numpy()


def _ours(name: str) -> str:
    """The name within vkengine of our counterpart to a NumPy function, or the empty string."""
    extension, _, member = name.rpartition(".")
    if extension in _EXTENSIONS and member in getattr(sys.modules["vkengine"], extension).__all__:
        return name
    return _OURS.get(name, "")


def _holds_traced(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_traced, value))
    return isinstance(value, Array) and is_traced(value)


def _call_ours(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    ours = "nonzero" if name == "where" and len(args) == 1 else _ours(name)
    function = attrgetter(ours)(sys.modules["vkengine"])
    kwargs = {_KEYWORDS.get(key, key): value for key, value in kwargs.items()}
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError as error:
        raise InputTypeError(
            f"in a compiled function numpy.{name} runs as vkengine.{ours}, "
            f"which does not take these arguments: {error}."
        ) from None
    return function(*args, **kwargs)
