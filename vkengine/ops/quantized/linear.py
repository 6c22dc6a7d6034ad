"""Linear quantization: a value is `(code - zero) * scale`."""

from vkengine.array.tracing import full_precision
from vkengine.core import dtypes
from vkengine.core.dtypes import DType, array_dtype
from vkengine.core.errors import InputError, UnsupportedError
from vkengine.core.integers import ceil_div
from vkengine.core.shapes import as_axis
from vkengine.ops import (
    Array,
    asarray,
    clip,
    expand_dims,
    maximum,
    minimum,
    reductions,
    repeat,
    round,
    where,
)
from vkengine.ops.manipulation import narrow
from vkengine.ops.quantized.storage import code_range, kept_small


def as_float(x: Array) -> Array:
    return asarray(x, dtypes.FLOAT32)


def centred(codes: Array, zero: Array | None) -> Array:
    return as_float(codes) if zero is None else as_float(codes) - as_float(zero)


def dequantize(codes: Array, scale: Array, zero: Array | None) -> Array:
    with full_precision():
        return centred(codes, zero) * as_float(scale)


def quantize(x: Array, scale: Array, zero: Array | None, dtype: DType) -> Array:
    with full_precision():
        return nearest_codes(as_float(x) / as_float(scale), zero, dtype)


def nearest_codes(steps: Array, zero: Array | None, dtype: DType) -> Array:
    """The nearest codes to numbers that are measured in steps of the scale."""
    if "int" not in dtype.name:
        raise UnsupportedError(f"quantizing to {dtype} is not supported.")
    limits = code_range(dtype)
    codes = round(steps) if zero is None else round(steps) + as_float(zero)
    return clip(codes, float(limits.min), float(limits.max)).astype(array_dtype(dtype))


def requantize(sums: Array, a_scale: Array, b_scale: Array, scale: Array, zero: Array) -> Array:
    """The codes for sums of products of codes."""
    with full_precision():
        factor = as_float(a_scale) * as_float(b_scale) / as_float(scale)
        return nearest_codes(as_float(sums) * factor, zero, zero.dtype)


def quantize_dynamically(x: Array) -> tuple[Array, Array, Array]:
    """uint8 codes, with the scale and zero point that span the values of `x` and zero."""
    with full_precision():
        low = minimum(as_float(reductions.reduced("min", x, None, keepdims=False)), 0)
        high = maximum(as_float(reductions.reduced("max", x, None, keepdims=False)), 0)
        scale = where(high == low, 1.0, (high - low) / 255)
        zero = nearest_codes(-low / scale, None, dtypes.UINT8)
    return quantize(x, scale, zero, dtypes.UINT8), scale, zero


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
