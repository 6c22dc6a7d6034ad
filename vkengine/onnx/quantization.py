"""The arithmetic that quantized operators share. It is exempt from half precision."""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkengine.array.conversion import constant
from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.quantized import IntegerMatMul, KeepSmall
from vkengine.compiler.primitives.signal import Frames
from vkengine.core import dtypes
from vkengine.core.dtypes import DType
from vkengine.core.errors import InputError, InputTypeError, UnsupportedError
from vkengine.core.integers import ceil_div
from vkengine.core.shapes import as_axis
from vkengine.kernels.reduction.sliding import Window
from vkengine.onnx.tracing.precision import full_precision
from vkengine.onnx.tracing.sliding import convolve
from vkengine.onnx.tracing.values import OnnxTensor, array_dtype, to_array
from vkengine.ops import (
    Array,
    asarray,
    clip,
    expand_dims,
    maximum,
    minimum,
    moveaxis,
    pad,
    reductions,
    repeat,
    round,
    squeeze,
    where,
)
from vkengine.ops.manipulation import narrow

# float32 adds this many products of 8-bit differences without rounding.
_MOST_EXACT_PRODUCTS = 2**24 // 255**2


def _limits(dtype: DType) -> Any:
    """Like `numpy.iinfo`, but it also knows integers of 2 and 4 bits."""
    if dtype in dtypes.INTEGERS:
        return np.iinfo(dtype)
    import ml_dtypes

    return ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]


def kept_small(codes: Array) -> Array:
    """Weights that stay as they are in GPU memory, and are expanded only while they are in use."""
    return apply(KeepSmall(), codes)


def stored_codes(tensor: OnnxTensor) -> Array:
    """Quantized values. A weight of fewer than 8 bits an element is stored packed."""
    if isinstance(tensor, Array):
        return kept_small(tensor)
    if tensor.ndim < 2:  # A bias is small as it is, and layers fuse it only if it is constant.
        return to_array(tensor)
    if "int" not in tensor.dtype.name or (limits := _limits(tensor.dtype)).bits >= 8:
        return kept_small(to_array(tensor))
    codes = unpack(kept_small(constant(tensor.prepared(_packed))), limits.bits, tensor.size)
    return (codes.astype(dtypes.INT8) + int(limits.min)).reshape(tensor.shape)


def _packed(data: NDArray[Any]) -> NDArray[np.uint8]:
    limits = _limits(data.dtype)
    codes = (data.astype(np.int8).ravel() - int(limits.min)).astype(np.uint8)
    groups = np.pad(codes, (0, -codes.size % (8 // limits.bits))).reshape(-1, 8 // limits.bits)
    shifted = groups << np.arange(0, 8, limits.bits, dtype=np.uint8)
    return np.asarray(np.bitwise_or.reduce(shifted, axis=1))


def unpack(packed: Array, bits: int, count: int) -> Array:
    """The first `count` codes in the bytes along the last axis, lowest bits first."""
    shifts = asarray(range(0, 8, bits), dtypes.UINT8)
    codes = expand_dims(packed, -1) >> shifts & (1 << bits) - 1
    return narrow(codes.reshape(*packed.shape[:-1], packed.shape[-1] * 8 // bits), -1, 0, count)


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
    limits = _limits(dtype)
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


def integer_matmul(a: Array, b: Array, a_zero: Array | None, b_zero: Array | None) -> Array:
    """`(a - a_zero) @ (b - b_zero)` in int32. A vector of zeros goes by a's rows or b's columns."""
    _check_bytes(a, b)
    if a.ndim == 1:
        return squeeze(integer_matmul(expand_dims(a, 0), b, a_zero, b_zero), -min(b.ndim, 2))
    if b.ndim == 1:
        return squeeze(integer_matmul(a, expand_dims(b, 1), a_zero, b_zero), -1)
    a_zero, b_zero = (asarray(0, a.dtype) if zero is None else zero for zero in (a_zero, b_zero))
    a_zero = a_zero.reshape(-1, 1) if a_zero.ndim < 2 else a_zero
    b_zero = b_zero.reshape(1, -1) if b_zero.ndim < 2 else b_zero
    if a.shape[-1] != b.shape[-2]:
        raise InputError(f"matrices of shapes {a.shape} and {b.shape} cannot be multiplied.")
    _check_zero(a_zero, (*a.shape[:-1], 1))
    _check_zero(b_zero, (*b.shape[:-2], 1, b.shape[-1]))
    return apply(IntegerMatMul(), a, b, a_zero, b_zero)


def integer_convolve(
    x: Array,
    weight: Array,
    x_zero: Array | None,
    weight_zero: Array | None,
    window: Window,
    groups: int,
) -> Array:
    """A convolution in int32. The weights may have a zero point for each filter."""
    _check_bytes(x, weight)
    filters, depth = weight.shape[0], prod(weight.shape[1:])
    if x.ndim != weight.ndim or x.shape[1] != weight.shape[1] * groups or filters % groups:
        raise InputError(f"weights of {weight.shape} in {groups} groups do not fit {x.shape}.")
    if depth <= _MOST_EXACT_PRODUCTS:  # This includes depthwise layers, which make poor matrices.
        zero = None if weight_zero is None else along(weight_zero, 0, weight.ndim)
        with full_precision():
            y = convolve(
                centred(x, x_zero), centred(kept_small(weight), zero), None, window, groups
            )
            return y.astype(dtypes.INT32)

    patches, rank = moveaxis(x, 1, -1), x.ndim - 2
    if any(width != 0 for width in (*window.pads_before, *window.pads_after)):
        widths = [(0, 0), *zip(window.pads_before, window.pads_after, strict=True), (0, 0)]
        patches = pad(patches, widths, constant_values=0 if x_zero is None else x_zero)
    for axis, sliding in enumerate(
        zip(window.kernel, window.strides, window.dilations, strict=True), 1
    ):
        patches = apply(Frames(axis, *sliding), patches)
    positions = patches.shape[: rank + 1]
    rows = patches.reshape(prod(positions), groups, depth).swapaxes(0, 1)
    columns = weight.reshape(groups, filters // groups, depth).mT.copy()
    if weight_zero is not None and weight_zero.size != 1:
        weight_zero = weight_zero.reshape(groups, 1, filters // groups)
    products = integer_matmul(rows, columns, x_zero, weight_zero)
    return moveaxis(products.swapaxes(0, 1).reshape(*positions, filters), -1, 1)


def _check_bytes(*arrays: Array) -> None:
    for x in arrays:
        if x.dtype not in (dtypes.INT8, dtypes.UINT8):
            raise InputTypeError(f"expected int8 or uint8, not {x.dtype}.")


def _check_zero(zero: Array, shape: tuple[int, ...]) -> None:
    pairs = zip(zero.shape[::-1], shape[::-1], strict=False)
    if zero.ndim > len(shape) or any(size != 1 and size != wanted for size, wanted in pairs):
        raise InputError(f"zero points of shape {zero.shape} do not broadcast to {shape}.")
