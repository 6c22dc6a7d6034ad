"""The standard's quantized operators."""

from vkengine.array.conversion import constant
from vkengine.array.tracing import full_precision
from vkengine.core import dtypes
from vkengine.core.dtypes import array_dtype
from vkengine.onnx.converters.registry import Ints, converts
from vkengine.onnx.tracing.sliding import AutoPad, conv_window
from vkengine.onnx.tracing.values import OnnxTensor, declared_dtype, standing_for, to_array
from vkengine.onnx.types import dtype_of, is_small_type
from vkengine.ops import Array, asarray, moveaxis
from vkengine.ops.quantized.linear import (
    along,
    as_float,
    dequantize,
    lined_up,
    quantize,
    quantize_dynamically,
    quantize_to_floats,
    requantize,
)
from vkengine.ops.quantized.products import integer_convolve, integer_matmul
from vkengine.ops.quantized.storage import code_range, kept_small, pack, unpack


@converts("QuantizeLinear", since=10)
@converts("QuantizeLinear", domain="com.microsoft")
def _(
    x: Array,
    scale: Array,
    zero: OnnxTensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: bool = True,
) -> Array:
    dtype = dtypes.UINT8 if zero is None else declared_dtype(zero)
    dtype = dtype_of(output_dtype) if output_dtype else dtype
    offset = None if zero is None else to_array(zero)
    values, scale, offset = lined_up(x, scale, offset, axis, block_size)
    if precision and (rounded := array_dtype(dtype_of(precision))) != dtypes.FLOAT32:
        with full_precision():
            values, scale = asarray(as_float(values) / as_float(scale), rounded), asarray(1.0)
    if is_small_type(dtype) and "float" in dtype.name:
        codes = quantize_to_floats(values, scale, offset, dtype, saturate)
    else:
        codes = quantize(values, scale, offset, dtype)
    return standing_for(dtype, codes.reshape(x.shape))


@converts("DequantizeLinear", since=10)
@converts("DequantizeLinear", domain="com.microsoft")
def _(
    x: OnnxTensor,
    scale: Array,
    zero: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Array:
    dtype = array_dtype(dtype_of(output_dtype)) if output_dtype else scale.dtype
    operands = lined_up(_stored_codes(x), scale, zero, axis, block_size)
    return dequantize(*operands, dtype=dtype).reshape(x.shape)


@converts("DynamicQuantizeLinear", since=11)
def _(x: Array) -> tuple[Array, Array, Array]:
    return quantize_dynamically(x)


@converts("MatMulInteger", since=10)
def _(a: Array, b: Array, a_zero: Array | None = None, b_zero: Array | None = None) -> Array:
    return integer_matmul(a, b, a_zero, b_zero)


@converts("QLinearMatMul", since=10)
def _(
    a: Array,
    a_scale: Array,
    a_zero: Array,
    b: Array,
    b_scale: Array,
    b_zero: Array,
    y_scale: Array,
    y_zero: Array,
) -> Array:
    sums = integer_matmul(a, b, a_zero, b_zero)
    if a_scale.size != 1:
        a_scale = along(a_scale, -2, 2)
    return requantize(sums, a_scale, b_scale, y_scale, y_zero, y_zero.dtype)


@converts("ConvInteger", since=10)
def _(
    x: Array,
    weight: Array,
    x_zero: Array | None = None,
    weight_zero: Array | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Array:
    window = conv_window(x.shape, weight.shape, auto_pad, kernel_shape, strides, dilations, pads)
    return integer_convolve(x, weight, x_zero, weight_zero, window, group)


@converts("QLinearConv", since=10)
@converts("QLinearConv", domain="com.microsoft")
def _(
    x: Array,
    x_scale: Array,
    x_zero: Array,
    weight: Array,
    weight_scale: Array,
    weight_zero: Array,
    y_scale: Array,
    y_zero: Array,
    bias: Array | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    channels_last: bool = False,  # only in com.microsoft
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Array:
    x = moveaxis(x, -1, 1) if channels_last else x
    window = conv_window(x.shape, weight.shape, auto_pad, kernel_shape, strides, dilations, pads)
    sums = integer_convolve(x, weight, x_zero, weight_zero, window, group, bias)
    by_filter = along(weight_scale, 1, x.ndim)
    y = requantize(sums, x_scale, by_filter, y_scale, y_zero, y_zero.dtype)
    return moveaxis(y, 1, -1) if channels_last else y


def _stored_codes(tensor: OnnxTensor) -> Array:
    """Quantized values. A weight of fewer than 8 bits an element is stored packed."""
    # A bias is small as it is, and layers fuse it only if it is constant.
    if isinstance(tensor, Array) or tensor.ndim < 2 or "int" not in tensor.dtype.name:
        return to_array(tensor)
    if (limits := code_range(tensor.dtype)).bits >= 8:
        return to_array(tensor)
    codes = unpack(kept_small(constant(tensor.prepared(pack))), limits.bits, tensor.size)
    return (codes.astype(dtypes.INT8) + int(limits.min)).reshape(tensor.shape)
