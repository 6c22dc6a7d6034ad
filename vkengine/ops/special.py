"""Special functions that models use and the array API lacks. They have float32's accuracy."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from vkengine.array.array import Array
from vkengine.array.tracing import full_precision
from vkengine.core import dtypes
from vkengine.core.errors import UnsupportedError
from vkengine.ops.elementwise import abs, copysign, erf, exp, log, log1p, minimum, sqrt, where
from vkengine.ops.reductions import at_least_float32

_ERFC_VANISHES = 10.5  # From here on, it is below the smallest float32.
_SERIES_TERMS = 11
_WINITZKI = 0.147  # the constant of his closed form for the inverse, which is good to 0.2%
_NEWTON_STEPS = 2


def erfc(x: Array) -> Array:
    """`1 - erf(x)`, accurate where that is tiny."""
    x = _single(x, "erfc")
    with full_precision():
        size = minimum(abs(x), _ERFC_VANISHES)
        tail = _scaled_erfc(size) * exp(-size * size)
        return where(x < 0, 2 - tail, tail)


def erfinv(y: Array) -> Array:
    """The inverse of `erf`: infinite at -1 and 1, and NaN beyond."""
    y = _single(y, "erfinv")
    with full_precision():
        size = abs(y)
        logarithm = where(size < 0.5, log1p(-size * size), log((1 - size) * (1 + size)))
        middle = 2 / (math.pi * _WINITZKI) + logarithm / 2
        root = sqrt(middle * middle - logarithm / _WINITZKI)
        x = sqrt(-logarithm / _WINITZKI / (root + middle))
        for _ in range(_NEWTON_STEPS):
            excess = where(size < 0.5, erf(x) - size, (1 - size) - erfc(x))
            x = x - excess * exp(x * x) * (math.sqrt(math.pi) / 2)
        return copysign(where(size == 1, math.inf, x), y)


def _single(x: Array, operation: str) -> Array:
    if x.dtype == dtypes.FLOAT64:
        raise UnsupportedError(f"{operation} does not compute in float64; convert to float32.")
    return at_least_float32(x)


def _scaled_erfc(x: Array) -> Array:
    """`erfc(x) * exp(x * x)` from zero up, which is smooth in `t = 2 / (2 + x)`."""
    t = 2 / (2 + x)
    highest, *rest = _series()
    total = t * 0 + highest
    for coefficient in rest:
        total = total * (2 * t - 1) + coefficient
    return total * t


@cache
def _series() -> Sequence[float]:
    """Powers of `2 * t - 1`, the highest first, fitted to Python's own function."""
    t = np.linspace(2 / (2 + _ERFC_VANISHES), 1, 200)
    values = [math.erfc(x) * math.exp(x * x) for x in 2 / t - 2] / t
    return list(map(float, np.polyfit(2 * t - 1, values, _SERIES_TERMS - 1)))
