"""The 8-bit operators that onnxruntime's tools put in models."""

from math import prod
from typing import Literal

from vkengine.core import dtypes
from vkengine.onnx.converters.microsoft_attention import packed_attention
from vkengine.onnx.converters.registry import Ints, converts
from vkengine.onnx.tracing.sliding import AutoPad, explicit_window, mean_statistic, padded_pool
from vkengine.ops import Array, asarray, concat, moveaxis, nn, reductions, sigmoid, where, zeros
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


@converts("QAttention", domain=_DOMAIN)
def _(
    x: Array,
    weight: Array,
    bias: Array,
    x_scale: Array,
    weight_scale: Array,
    mask: Array | None = None,
    x_zero: Array | None = None,
    weight_zero: Array | None = None,
    past: Array | None = None,
    *,
    do_rotary: Literal[0] = 0,
    mask_filter_value: float = -10000.0,
    num_heads: int,
    past_present_share_buffer: Literal[0] = 0,
    scale: float = 0.0,
    unidirectional: bool = False,
    outputs: int,
) -> tuple[Array, ...]:
    projected = scaled_matmul(x, weight, x_scale, weight_scale, x_zero, weight_zero, bias)
    options = num_heads, (), scale, mask_filter_value, unidirectional
    return packed_attention(projected, mask, past, None, *options, outputs)


@converts("QEmbedLayerNormalization", domain=_DOMAIN)
def _(
    word_ids: Array,
    segment_ids: Array | None,
    words: Array,
    positions: Array,
    segments: Array | None,
    gain: Array,
    shift: Array,
    mask: Array | None,
    word_scale: Array,
    position_scale: Array,
    segment_scale: Array | None,
    gain_scale: Array,
    shift_scale: Array,
    word_zero: Array,
    position_zero: Array,
    segment_zero: Array | None,
    gain_zero: Array,
    shift_zero: Array,
    *,
    epsilon: float = 1e-12,
) -> tuple[Array, Array]:
    batch, length = word_ids.shape
    total = dequantize(nn.embedding(word_ids, words), word_scale, word_zero)
    total = total + dequantize(positions[:length], position_scale, position_zero)
    if segment_ids is not None and segments is not None and segment_scale is not None:
        total = total + dequantize(nn.embedding(segment_ids, segments), segment_scale, segment_zero)
    affine = dequantize(gain, gain_scale, gain_zero), dequantize(shift, shift_scale, shift_zero)
    lengths = zeros(batch) if mask is None else reductions.count_nonzero(mask, axis=1)
    return nn.layer_norm(total, total.shape[-1], *affine, epsilon), asarray(lengths, dtypes.INT32)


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


@converts("QLinearWhere", domain=_DOMAIN)
def _(
    condition: Array,
    a: Array,
    a_scale: Array,
    a_zero: Array,
    b: Array,
    b_scale: Array,
    b_zero: Array,
    y_scale: Array,
    y_zero: Array,
) -> Array:
    y = where(condition, dequantize(a, a_scale, a_zero), dequantize(b, b_scale, b_zero))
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
