"""Checks what a caller feeds against what the model declares."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from vkengine.array.array import Array
from vkengine.array.conversion import tensor_as_numpy
from vkengine.core import dtypes
from vkengine.core.errors import InputError, InputTypeError
from vkengine.onnx.types import ValueInfo, is_small_type

_ARRAYS = (Array, np.ndarray)


def checker(info: ValueInfo) -> Callable[[Any], Any]:
    """`checked` for one tensor input, with a short path for a right feed: decoders have dozens."""
    if is_small_type(info.dtype):
        return partial(checked, info)
    declared, dtype = info.shape or (), info.dtype
    fixed = [axis for axis, size in enumerate(declared) if type(size) is int]
    pick = operator.itemgetter(*fixed) if fixed else len
    rank, wanted = len(declared), pick(declared)

    def check(feed: Any) -> Any:
        if type(feed) in _ARRAYS and feed.dtype is dtype:
            shape = feed.shape
            if len(shape) == rank and pick(shape) == wanted:
                return feed
        return checked(info, feed)

    return check


def checked(info: ValueInfo, feed: Any) -> Any:
    """The feed as an Array or a NumPy array, a list of those for a sequence, or None."""
    if feed is None and info.optional:
        return None
    if info.kind == "tensor":
        return _tensor(info, feed)
    if not isinstance(feed, list | tuple):
        raise InputTypeError(f"input {info.name!r} is a sequence; feed it a list of arrays.")
    return [_tensor(info._replace(shape=None), item) for item in feed]


def _tensor(info: ValueInfo, feed: Any) -> Any:
    if not isinstance(feed, np.ndarray | Array):
        feed = _from_python(info, feed)
    if info.dtype is not None and feed.dtype != info.dtype:
        if feed.dtype.newbyteorder() != info.dtype:
            raise InputTypeError(
                f"input {info.name!r} has dtype {feed.dtype}; the model expects {info.dtype}."
            )
        feed = feed.astype(info.dtype)
    # Some exporters declare no axes where they mean any, and onnxruntime lets that pass.
    if info.shape and not _fits(feed.shape, info.shape):
        sizes = ", ".join("?" if size is None else repr(size).strip("'") for size in info.shape)
        raise InputError(
            f"input {info.name!r} has shape {feed.shape}; "
            f"the model expects ({sizes}{',' * (len(info.shape) == 1)})."
        )
    return feed.astype(dtypes.array_dtype(feed.dtype)) if is_small_type(info.dtype) else feed


def _fits(shape: tuple[int, ...], declared: tuple[int | str | None, ...]) -> bool:
    if len(shape) != len(declared):
        return False
    for size, wanted in zip(shape, declared, strict=True):
        if type(wanted) is int and size != wanted:
            return False
    return True


def _from_python(info: ValueInfo, feed: Any) -> Any:
    """Python's numbers and lists have no width, so they take that of the input."""
    try:
        array = np.asarray(tensor_as_numpy(feed))
        if dtypes.like_numpy(array.dtype).kind not in "biuf":
            raise TypeError
        if info.dtype is None or not isinstance(feed, int | float | list | tuple):
            return array
        if is_small_type(info.dtype):
            return array  # Nearly any number would change, so the check of its dtype refuses it.
        if dtypes.is_float(array.dtype) and not dtypes.is_float(info.dtype) and array.size:
            return array  # Fractions would be lost, so the check of its dtype refuses it.
        with np.errstate(over="raise"):
            converted = np.asarray(feed, info.dtype)
        if info.dtype.kind in "iu" and not np.array_equal(converted, array):
            raise OverflowError  # NumPy wraps the elements of arrays within a list.
        return converted
    except (OverflowError, FloatingPointError):
        raise InputTypeError(
            f"input {info.name!r} must be an array of {info.dtype}, which its values do not fit."
        ) from None
    except (TypeError, ValueError):
        raise InputTypeError(
            f"input {info.name!r} must be an array of {info.dtype or 'numbers'}, "
            f"which this {type(feed).__name__} is not."
        ) from None
