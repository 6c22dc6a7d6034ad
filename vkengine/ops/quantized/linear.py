"""Linear quantization: a value is `(code - zero) * scale`."""

import numpy as np

from vkengine.array.conversion import constant
from vkengine.array.dispatch import apply
from vkengine.array.tracing import full_precision
from vkengine.compiler.primitives.codes import (
    UNSIGNED_BYTES,
    Codes,
    Dequantize,
    Extremes,
    FromExtremes,
    Quantize,
    Requantize,
)
from vkengine.core import dtypes
from vkengine.core.dtypes import DType, array_dtype
from vkengine.core.errors import InputError, InputTypeError, UnsupportedError
from vkengine.core.integers import ceil_div
from vkengine.core.shapes import as_axis
from vkengine.ops import Array, asarray, expand_dims, repeat
from vkengine.ops.manipulation import narrow
from vkengine.ops.quantized.small_types import round_to
from vkengine.ops.quantized.storage import code_range, kept_small

_ZERO = np.zeros((), dtypes.UINT8)


def or_zero(offset: Array | None, like: Array) -> Array:
    """A zero point or a bias that may be left out."""
    return constant(_ZERO, like.device) if offset is None else offset


def as_float(x: Array) -> Array:
    return asarray(x, dtypes.FLOAT32)


def centred(codes: Array, zero: Array | None) -> Array:
    return as_float(codes) if zero is None else as_float(codes) - as_float(zero)


def dequantize(
    codes: Array, scale: Array, zero: Array | None, *, dtype: DType = dtypes.FLOAT32
) -> Array:
    """`(codes - zero) * scale`, computed in float32."""
    if dtypes.is_float(codes.dtype):  # The passes that fold quantization count on whole codes.
        return asarray(centred(codes, zero) * as_float(scale), dtype)
    return apply(Dequantize(dtype), codes, scale, or_zero(zero, codes))


def quantize(x: Array, scale: Array, zero: Array | None, dtype: DType) -> Array:
    """The nearest codes of `dtype`, with ties to even."""
    return apply(Quantize(_codes(dtype)), x, scale, or_zero(zero, x))


def quantize_to_floats(
    x: Array, scale: Array, zero: Array | None, dtype: DType, saturate: bool
) -> Array:
    """The nearest values of a float of 4 to 8 bits, as float32."""
    with full_precision():
        steps = as_float(x) / as_float(scale)
        return round_to(steps if zero is None else steps + as_float(zero), dtype, saturate)


def requantize(
    sums: Array, a_scale: Array, b_scale: Array, scale: Array, zero: Array | None, dtype: DType
) -> Array:
    """The codes for sums of products of codes."""
    return apply(Requantize(_codes(dtype)), sums, a_scale, b_scale, scale, or_zero(zero, sums))


def quantize_dynamically(x: Array) -> tuple[Array, Array, Array]:
    """uint8 codes, with the scale and zero point that span the values of `x` and zero."""
    if not dtypes.computes_in_float32(x.dtype):
        raise InputTypeError(f"expected float16 or float32, not {x.dtype}.")
    extremes = apply(Extremes(), x)
    below, above = (narrow(extremes, 0, side, 1).reshape(()) for side in (0, 1))
    scale, zero = (apply(FromExtremes(name), below, above) for name in ("scale", "zero"))
    return apply(Quantize(UNSIGNED_BYTES), x, scale, zero), scale, zero


def _codes(dtype: DType) -> Codes:
    if "int" not in dtype.name:
        raise UnsupportedError(f"quantizing to {dtype} is not supported.")
    limits = code_range(dtype)
    return Codes(array_dtype(dtype), int(limits.min), int(limits.max))


def along(parameter: Array, axis: int, ndim: int) -> Array:
    """A scale or zero point, if it is a vector, turned to broadcast along an axis."""
    if parameter.ndim != 1:
        return parameter
    return parameter.reshape(parameter.shape[0], *[1] * (ndim - 1 - axis % ndim))


def lined_up(
    x: Array, scale: Array, zero: Array | None, axis: int, block_size: int
) -> tuple[Array, Array, Array | None]:
    """The three, reshaped to broadcast together.

    There is a scale and a zero for all of `x`, for each index of an axis, or for each block of it.
    """
    if scale.size == 1:
        return x, scale.reshape(()), None if zero is None else zero.reshape(())
    axis = as_axis(axis, x.ndim)
    before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    wanted = (*before, ceil_div(size, block_size), *after) if block_size else (size,)
    is_even = block_size and size % block_size == 0

    def spread(parameter: Array) -> Array:
        if parameter.shape != wanted:
            raise InputError(f"scales and zeros must have shape {wanted}, not {parameter.shape}.")
        if not block_size:
            return along(parameter, axis, x.ndim)
        if is_even:
            return expand_dims(parameter, axis + 1)
        return narrow(repeat(kept_small(parameter), block_size, axis), axis, 0, size)

    if is_even:
        x = x.reshape(*before, size // block_size, block_size, *after)
    return x, spread(scale), None if zero is None else spread(zero)
