"""Matrix products and convolutions of 8-bit codes."""

from math import prod

from vkengine.array.dispatch import apply
from vkengine.array.tracing import full_precision
from vkengine.compiler.primitives.quantized import IntegerMatMul
from vkengine.compiler.primitives.signal import Frames
from vkengine.core import dtypes
from vkengine.core.attributes import Window
from vkengine.core.errors import InputError, InputTypeError
from vkengine.ops import (
    Array,
    asarray,
    expand_dims,
    moveaxis,
    pad,
    squeeze,
)
from vkengine.ops.nn.layers import convolve
from vkengine.ops.quantized.linear import along, as_float, centred
from vkengine.ops.quantized.storage import kept_small

# float32 adds this many products of 8-bit differences without rounding.
_MOST_EXACT_PRODUCTS = 2**24 // 255**2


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


def scaled_matmul(
    a: Array,
    b: Array,
    a_scale: Array,
    b_scale: Array,
    a_zero: Array | None = None,
    b_zero: Array | None = None,
    bias: Array | None = None,
) -> Array:
    """The product of two matrices of codes, as floats of `b_scale`'s dtype."""
    with full_precision():
        y = as_float(integer_matmul(a, b, a_zero, b_zero)) * (as_float(a_scale) * as_float(b_scale))
    return asarray(y if bias is None else y + bias, b_scale.dtype)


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
