"""Rounding to the types that no Array has: floats of 4 to 8 bits, and integers of 2 and 4.

Results are in the wider dtype that holds such values exactly, which `dtypes.array_dtype` names.
"""

import math
from typing import Literal, TypeAlias

import numpy as np

from vkengine import ops
from vkengine.array.array import Array
from vkengine.array.tracing import full_precision
from vkengine.core import dtypes
from vkengine.core.dtypes import FLOAT32, UINT32, DType
from vkengine.ops.bits import reinterpret
from vkengine.ops.quantized.storage import code_range

RoundMode: TypeAlias = Literal["up", "down", "nearest"]

_FRACTION_BITS = 23
_MAGNITUDE, _EXPONENT = 0x7FFFFFFF, 0x7F800000
# The bits of 2**-127 and 2**127. The first is subnormal, so only bits can be trusted with it.
_SMALLEST_POWER, _LARGEST_POWER = 0x00400000, 0x7F000000
_QUIET_NAN = 0x7FC00000


def round_to(x: Array, dtype: DType, saturate: bool = True, mode: RoundMode = "up") -> Array:
    """The values that `x` has as `dtype`. Floats go to the nearest, and ties to even.

    An integer type truncates floats, takes 0 for those that it cannot hold, and wraps integers.
    With `saturate`, a float that is too large becomes the largest, and without, infinite or NaN.
    `mode` is how a type without a fraction, which holds only powers of two, rounds instead.
    """
    with full_precision():
        if "int" in dtype.name:
            return _wrapped(x, dtype)
        if dtypes.float_limits(dtype).nmant == 0:
            return _power_of_two(_single(x), saturate, mode)
        return _nearest(_single(x), dtype, saturate)


def _wrapped(x: Array, dtype: DType) -> Array:
    limits = code_range(dtype)
    lowest, highest = int(limits.min), int(limits.max)
    if dtypes.is_float(x.dtype):  # ONNX leaves those out of range open; its reference gives 0.
        x = ops.where((x > lowest - 1) & (x < highest + 1), x, 0)
    low_bits = (x.astype(dtypes.INT32) - lowest) & (highest - lowest)
    return (low_bits + lowest).astype(dtypes.array_dtype(dtype))


def _single(x: Array) -> Array:
    """As float32. float64 is rounded to odd, so that rounding that again is like rounding once."""
    nearest = ops.asarray(x, FLOAT32)
    if x.dtype != dtypes.FLOAT64:
        return nearest
    truncated = reinterpret(nearest, UINT32) - (abs(nearest) > abs(x))
    return reinterpret(truncated | (nearest != x), FLOAT32)


def _nearest(x: Array, dtype: DType, saturate: bool) -> Array:
    limits = dtypes.float_limits(dtype)
    largest, step = float(limits.max), float(limits.smallest_subnormal)
    # What the type makes of the values that it may lack.
    infinity, nan, minus_zero = np.array([np.inf, np.nan, -0.0]).astype(dtype).tolist()

    dropped, bits = _FRACTION_BITS - int(limits.nmant), reinterpret(x, UINT32)
    carried = bits + (2 ** (dropped - 1) - 1) + (bits >> dropped & 1)
    normal = reinterpret(carried >> dropped << dropped, FLOAT32)
    subnormal = ops.round(x * (1 / step)) * step
    y = ops.where(abs(x) < float(limits.smallest_normal), subnormal, normal)
    y = ops.where(abs(y) > largest, largest if saturate else infinity, y)
    y = ops.copysign(y, x)
    if math.copysign(1, minus_zero) > 0:
        y = ops.where(y == 0, 0.0, y)
    return ops.where(ops.isnan(x), x if math.isnan(nan) else nan, y)


def _power_of_two(x: Array, saturate: bool, mode: RoundMode) -> Array:
    bits = reinterpret(x, UINT32) & _MAGNITUDE
    carry = {"down": 0, "nearest": 2 ** (_FRACTION_BITS - 1), "up": 2**_FRACTION_BITS - 1}[mode]
    # Subnormal numbers lack the leading one, so their lowest power has half the room above it.
    is_lowest = bits < 2 * _SMALLEST_POWER - carry // 2
    power = ops.where(is_lowest, _SMALLEST_POWER, (bits + carry) & _EXPONENT)
    is_nan = bits > _EXPONENT if saturate else (bits < _SMALLEST_POWER) | (bits > _LARGEST_POWER)
    return reinterpret(ops.where(is_nan, _QUIET_NAN, ops.minimum(power, _LARGEST_POWER)), FLOAT32)
