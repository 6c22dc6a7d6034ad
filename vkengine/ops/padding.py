"""`pad`, as views of the array's own edges joined to it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vkengine.array.array import Array, ArrayLike
from vkengine.array.conversion import asarray
from vkengine.core import symbolic
from vkengine.core.errors import InputError
from vkengine.core.shapes import as_shape
from vkengine.ops.manipulation import broadcast_to, concat, copy, flip, narrow

__all__ = ["pad"]

_MODES = ("constant", "edge", "reflect", "symmetric", "wrap")


def pad(x: ArrayLike, /, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Array:
    """`x` with borders, in NumPy's modes "constant", "edge", "reflect", "symmetric" and "wrap".

    `pad_width` and `constant_values` are one value, a pair (before, after), or a pair per axis.

    >>> vke.pad([1, 2, 3], (1, 2)).tolist()
    [0, 1, 2, 3, 0, 0]
    >>> vke.pad([1, 2, 3], 2, mode="reflect").tolist()
    [3, 2, 1, 2, 3, 2, 1]
    """
    if mode not in _MODES:
        raise InputError(f"pad: mode must be one of {', '.join(_MODES)}, not {mode!r}.")
    x = padded = asarray(x)
    values = _pairs(constant_values, x.ndim, "constant_values")
    for axis, widths in enumerate(_pairs(pad_width, x.ndim, "pad_width")):
        before, after = as_shape(widths)
        if before < 0 or after < 0:
            raise InputError(f"pad: pad_width {pad_width} includes a negative number.")
        if type(before + after) is int and before + after == 0:
            continue
        if mode == "constant":
            first, last = (asarray(value, x.dtype, device=x.device) for value in values[axis])
            padded = _framed(padded, axis, (first, before), (last, after))
        elif x.shape[axis] != 0:
            padded = _extended(padded, axis, before, after, mode)
        elif before + after != 0:
            raise InputError(f"pad: axis {axis} is empty, so only mode 'constant' can extend it.")
    return copy(x) if padded is x else padded


def _pairs(given: Any, ndim: int, name: str) -> list[Any]:
    if isinstance(given, Array):
        return [(given, given)] * ndim
    try:
        return list(np.broadcast_to(np.array(given, object), (ndim, 2)))
    except ValueError:
        raise InputError(f"pad: {name} {given} does not fit an array with {ndim} axes.") from None


def _framed(x: Array, axis: int, before: tuple[Array, int], after: tuple[Array, int]) -> Array:
    """`x` between two borders, each a value and the width that it is stretched to."""
    first, last = (
        broadcast_to(value, (*x.shape[:axis], width, *x.shape[axis + 1 :]))
        for value, width in (before, after)
    )
    return concat([first, x, last], axis)


def _extended(x: Array, axis: int, before: int, after: int, mode: str) -> Array:
    size = x.shape[axis]
    if mode == "edge" or (mode == "reflect" and size == 1):
        first, last = narrow(x, axis, 0, 1), narrow(x, axis, size - 1, 1)
        return _framed(x, axis, (first, before), (last, after))
    leading = _continuation(flip(x, axis), axis, before, mode)
    mirrored = [flip(part, axis) for part in reversed(leading)]
    return concat([*mirrored, x, *_continuation(x, axis, after, mode)], axis)


def _continuation(x: Array, axis: int, width: int, mode: str) -> list[Array]:
    """Views that, one after the other, are the `width` elements which follow `x`."""
    skipped = int(mode == "reflect")
    period = x.shape[axis] - skipped
    parts: list[Array] = []
    while True:
        x = x if mode == "wrap" else flip(x, axis)
        if width <= period:
            return [*parts, narrow(x, axis, skipped, width)]
        parts.append(narrow(x, axis, skipped, period))
        width -= period


def fit_centred(x: Array, axes: Sequence[int], sizes: Sequence[int]) -> Array:
    """`x` cropped, or padded with zeros, to these sizes. An odd element is at the far end."""
    margins = [(0, 0)] * x.ndim
    for axis, size in zip(axes, sizes, strict=True):
        kept = symbolic.apply(min, size, x.shape[axis])
        x = narrow(x, axis, (x.shape[axis] - kept) // 2, kept)
        margins[axis] = (size - kept) // 2, (size - kept + 1) // 2
    return pad(x, margins)
