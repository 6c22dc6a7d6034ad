"""Matrix products and convolutions of 8-bit codes."""

from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.codes import BYTE_TYPES
from vkengine.compiler.primitives.quantized import IntegerConv, IntegerMatMul
from vkengine.core import dtypes
from vkengine.core.attributes import Window
from vkengine.core.errors import InputError, InputTypeError
from vkengine.core.layout import Shape
from vkengine.ops import Array, asarray, expand_dims, squeeze
from vkengine.ops.nn.sliding import check_window
from vkengine.ops.quantized.linear import along, as_float, or_zero


def integer_matmul(
    a: Array, b: Array, a_zero: Array | None, b_zero: Array | None, bias: Array | None = None
) -> Array:
    """`(a - a_zero) @ (b - b_zero) + bias` in int32.

    A vector of zero points goes by a's rows or b's columns.
    """
    if a.ndim == 1:
        row = integer_matmul(expand_dims(a, 0), b, a_zero, b_zero, bias)
        return squeeze(row, -min(b.ndim, 2))
    if b.ndim == 1:
        return squeeze(integer_matmul(a, expand_dims(b, 1), a_zero, b_zero, bias), -1)
    a_zero, b_zero, bias = _checked_offsets(a, b, a_zero, b_zero, bias)
    a_zero = along(a_zero, -2, 2)
    if a.shape[-1] != b.shape[-2]:
        raise InputError(f"matrices of shapes {a.shape} and {b.shape} cannot be multiplied.")
    _check_shape("zero points", a_zero, (*a.shape[:-1], 1))
    _check_shape("zero points", b_zero, (*b.shape[:-2], 1, b.shape[-1]))
    _check_shape("biases", bias, (*a.shape[:-1], b.shape[-1]))
    return apply(IntegerMatMul(), a, b, a_zero, b_zero, bias)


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
    y = as_float(integer_matmul(a, b, a_zero, b_zero)) * (as_float(a_scale) * as_float(b_scale))
    return asarray(y if bias is None else y + bias, b_scale.dtype)


def integer_convolve(
    x: Array,
    weight: Array,
    x_zero: Array | None,
    weight_zero: Array | None,
    window: Window,
    groups: int,
    bias: Array | None = None,
) -> Array:
    """A convolution in int32. There may be a zero point and a bias for each filter."""
    x_zero, weight_zero, bias = _checked_offsets(x, weight, x_zero, weight_zero, bias)
    check_window(window, x, "conv")
    filters = weight.shape[0]
    if x.ndim != weight.ndim or x.shape[1] != weight.shape[1] * groups or filters % groups:
        raise InputError(f"weights of {weight.shape} in {groups} groups do not fit {x.shape}.")
    _check_shape("the input's zero points", x_zero, (1,))
    _check_shape("zero points", weight_zero, (filters,))
    _check_shape("biases", bias, (filters,))
    by_filter = (along(offset, 1, x.ndim) for offset in (weight_zero, bias))
    return apply(IntegerConv(window, groups), x, weight, x_zero, *by_filter)


def _checked_offsets(
    a: Array, b: Array, a_zero: Array | None, b_zero: Array | None, bias: Array | None
) -> tuple[Array, Array, Array]:
    for codes, zero in ((a, a_zero), (b, b_zero)):
        if codes.dtype not in BYTE_TYPES:
            raise InputTypeError(f"expected int8 or uint8, not {codes.dtype}.")
        if zero is not None and zero.dtype != codes.dtype:
            raise InputTypeError(f"{codes.dtype} codes cannot have a {zero.dtype} zero point.")
    if bias is not None and bias.dtype != dtypes.INT32:
        raise InputTypeError(f"expected an int32 bias, not {bias.dtype}.")
    return or_zero(a_zero, a), or_zero(b_zero, a), or_zero(bias, a)


def _check_shape(what: str, offsets: Array, shape: Shape) -> None:
    pairs = zip(offsets.shape[::-1], shape[::-1], strict=False)
    if offsets.ndim > len(shape) or any(size != 1 and size != wanted for size, wanted in pairs):
        raise InputError(f"{what} of shape {offsets.shape} do not broadcast to {shape}.")
