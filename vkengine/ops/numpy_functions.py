"""What NumPy's own functions, other than ufuncs, do with Arrays."""

import inspect
import logging
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkengine.array.array import Array
from vkengine.array.operations import ops
from vkengine.array.storage import Traced
from vkengine.core.errors import InputTypeError
from vkengine.ops import linalg

_log = logging.getLogger("vkengine")

# Ours of the same name take NumPy's leading arguments, in its order and with its meaning.
_SAME_NAME = """
    allclose argsort bincount broadcast_arrays broadcast_to copy count_nonzero cumprod cumsum
    cumulative_prod cumulative_sum diagonal diff dot einsum empty_like expand_dims flatnonzero
    full_like histogram imag isclose isin matrix_transpose median meshgrid nan_to_num nanargmax
    nanargmin nanmax nanmean nanmedian nanmin nanpercentile nanprod nanquantile nanstd nansum nanvar
    nonzero ones_like outer pad percentile ptp quantile real roll searchsorted sort split stack take
    take_along_axis tensordot tile trace tril triu unstack where zeros_like
"""
_OURS = {name: name for name in _SAME_NAME.split()} | {"concatenate": "concat"}
_OURS |= {f"linalg.{name}": f"linalg.{name}" for name in linalg.__all__}
_NAMESPACES = {"": ops, "linalg": linalg}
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
    if _is_traced([args, list(kwargs.values())]):
        if name == "ravel" and len(args) == 1 and not kwargs:
            return args[0].ravel()
        if name in _OURS:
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
    if name is not None and isinstance(x.content, Traced):
        raise InputTypeError(
            f"numpy.{name} needs values on the host, which a compiled function does not have; "
            "write it with vkengine's functions, or call it outside."
        )
    if name is not None and name not in _reported:
        _reported.add(name)
        advice = f"vkengine.{_OURS[name]} keeps it on the GPU, and " if name in _OURS else ""
        _log.warning(
            "numpy.%s copied an Array to the host and ran on the CPU; %sx.numpy() copies quietly.",
            name,
            advice,
        )
    return x.numpy()


def _is_traced(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_is_traced, value))
    return isinstance(value, Array) and isinstance(value.content, Traced)


def _call_ours(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    ours = "nonzero" if name == "where" and len(args) == 1 else _OURS[name]
    namespace, _, member = ours.rpartition(".")
    function = getattr(_NAMESPACES[namespace], member)
    kwargs = {_KEYWORDS.get(key, key): value for key, value in kwargs.items()}
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError as error:
        raise InputTypeError(
            f"in a compiled function numpy.{name} runs as vkengine.{ours}, "
            f"which does not take these arguments: {error}."
        ) from None
    return function(*args, **kwargs)
