"""The 8-bit operators that onnxruntime's tools put in models."""

from math import prod

from vkengine.onnx.converters.registry import Ints, converts
from vkengine.onnx.tracing.sliding import AutoPad, explicit_window, mean_statistic, padded_pool
from vkengine.ops import Array, concat, moveaxis, nn, reductions, sigmoid
from vkengine.ops.quantized.linear import (
    as_float,
    dequantize,
    quantize,
    quantize_dynamically,
    requantize,
)
from vkengine.ops.quantized.products import integer_matmul, scaled_matmul

_DOMAIN = "com.microsoft"


@converts("MatMulIntegerToFloat", domain=_DOMAIN)
def _(
    a: Array,
    b: Array,
    a_scale: Array,
    b_scale: Array,
    a_zero: Array | None = None,
    b_zero: Array | None = None,
    bias: Array | None = None,
) -> Array:
    return scaled_matmul(a, b, a_scale, b_scale, a_zero, b_zero, bias)


@converts("DynamicQuantizeMatMul", domain=_DOMAIN)
def _(
    a: Array, b: Array, b_scale: Array, b_zero: Array | None = None, bias: Array | None = None
) -> Array:
    codes, a_scale, a_zero = quantize_dynamically(a)
    return scaled_matmul(codes, b, a_scale, b_scale, a_zero, b_zero, bias)


@converts("QGemm", domain=_DOMAIN)
def _(
    a: Array,
    a_scale: Array,
    a_zero: Array,
    b: Array,
    b_scale: Array,
    b_zero: Array,
    bias: Array | None = None,
    y_scale: Array | None = None,
    y_zero: Array | None = None,
    *,
    alpha: float = 1.0,
    transA: bool = False,
    transB: bool = False,
) -> Array:
    sums = integer_matmul(a.T if transA else a, b.T if transB else b, a_zero, b_zero, bias)
    b_scale = b_scale if alpha == 1 else alpha * b_scale
    if y_scale is None:
        return as_float(sums) * (a_scale * b_scale)
    dtype = (a if y_zero is None else y_zero).dtype
    return requantize(sums, a_scale, b_scale, y_scale, y_zero, dtype)


def _quantized(y: Array, scale: Array, zero: Array | None, like: Array) -> Array:
    return quantize(y, scale, zero, (like if zero is None else zero).dtype)


@converts("QLinearAdd", domain=_DOMAIN)
def _(
    a: Array,
    a_scale: Array,
    a_zero: Array | None,
    b: Array,
    b_scale: Array,
    b_zero: Array | None,
    y_scale: Array,
    y_zero: Array | None = None,
) -> Array:
    y = dequantize(a, a_scale, a_zero) + dequantize(b, b_scale, b_zero)
    return _quantized(y, y_scale, y_zero, a)


@converts("QLinearMul", domain=_DOMAIN)
def _(
    a: Array,
    a_scale: Array,
    a_zero: Array | None,
    b: Array,
    b_scale: Array,
    b_zero: Array | None,
    y_scale: Array,
    y_zero: Array | None = None,
) -> Array:
    y = dequantize(a, a_scale, a_zero) * dequantize(b, b_scale, b_zero)
    return _quantized(y, y_scale, y_zero, a)


@converts("QLinearConcat", domain=_DOMAIN)
def _(y_scale: Array, y_zero: Array, *triples: Array, axis: int) -> Array:
    parts = [dequantize(*triples[start : start + 3]) for start in range(0, len(triples), 3)]
    return concat([_quantized(part, y_scale, y_zero, y_zero) for part in parts], axis)


@converts("QLinearSigmoid", domain=_DOMAIN)
def _(
    x: Array, scale: Array, zero: Array | None, y_scale: Array, y_zero: Array | None = None
) -> Array:
    return _quantized(sigmoid(dequantize(x, scale, zero)), y_scale, y_zero, x)


@converts("QLinearLeakyRelu", domain=_DOMAIN)
def _(
    x: Array,
    scale: Array,
    zero: Array | None,
    y_scale: Array,
    y_zero: Array | None = None,
    *,
    alpha: float = 0.01,
) -> Array:
    return _quantized(nn.leaky_relu(dequantize(x, scale, zero), alpha), y_scale, y_zero, x)


@converts("QLinearSoftmax", domain=_DOMAIN)
def _(
    x: Array,
    scale: Array,
    zero: Array | None,
    y_scale: Array,
    y_zero: Array,
    *,
    axis: int = -1,
    opset: int,
) -> Array:
    values = dequantize(x, scale, zero)
    if opset < 13:
        values, axis = values.reshape(*x.shape[:axis], prod(x.shape[axis:])), -1
    return _quantized(nn.softmax(values, axis), y_scale, y_zero, x).reshape(x.shape)


@converts("QLinearGlobalAveragePool", domain=_DOMAIN)
def _(
    x: Array,
    scale: Array,
    zero: Array,
    y_scale: Array,
    y_zero: Array,
    *,
    channels_last: bool = False,
) -> Array:
    axes = tuple(range(1, x.ndim - 1) if channels_last else range(2, x.ndim))
    y = reductions.mean(dequantize(x, scale, zero), axes, keepdims=True)
    return _quantized(y, y_scale, y_zero, x)


@converts("QLinearAveragePool", domain=_DOMAIN)
def _(
    x: Array,
    scale: Array,
    zero: Array | None,
    y_scale: Array,
    y_zero: Array | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: bool = False,
    channels_last: bool = False,
    count_include_pad: bool = False,
    kernel_shape: Ints,
    pads: Ints = (),
    strides: Ints = (),
) -> Array:
    channels = -1 if channels_last else 1
    window = explicit_window(kernel_shape, strides, (), pads)
    statistic = mean_statistic(count_include_pad, window, counts_overhang=not ceil_mode)
    values = moveaxis(dequantize(x, scale, zero), channels, 1)
    y = moveaxis(padded_pool(values, statistic, window, auto_pad, ceil_mode), 1, channels)
    return _quantized(y, y_scale, y_zero, x)
