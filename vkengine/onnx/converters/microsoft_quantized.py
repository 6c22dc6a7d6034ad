"""The quantized operators that onnxruntime's tools put in models."""

from math import prod
from typing import Literal

from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.quantized import BlockMatVec, UnpackBlocks
from vkengine.core import dtypes
from vkengine.core.errors import InputError, UnsupportedError
from vkengine.core.integers import ceil_div
from vkengine.core.shapes import as_axis
from vkengine.kernels.quantized.integers import CHUNK
from vkengine.kernels.reduction.pooling import Mode, Statistic
from vkengine.onnx.converters.registry import Ints, converts
from vkengine.onnx.quantization import (
    as_float,
    dequantize,
    integer_matmul,
    kept_small,
    lined_up,
    quantize,
    quantize_dynamically,
    unpack,
)
from vkengine.onnx.tracing.precision import full_precision
from vkengine.onnx.tracing.sliding import AutoPad, explicit_window, padded_pool
from vkengine.onnx.tracing.values import OnnxTensor, to_array
from vkengine.ops import Array, asarray, concat, moveaxis, nn, pad, reductions, sigmoid, take
from vkengine.ops.manipulation import narrow

_DOMAIN = "com.microsoft"
# With more vectors than this, expanding the weights once is cheaper than once for each.
_MOST_VECTORS = 8


@converts("MatMulNBits", domain=_DOMAIN)
def _(
    x: Array,
    codes: Array,
    scales: Array,
    zeros: Array | None = None,
    groups: Array | None = None,
    bias: Array | None = None,
    *,
    K: int,
    N: int,
    accuracy_level: int = 0,  # only permits a lower accuracy
    bits: Literal[2, 4, 8] = 4,
    block_size: int,
    weight_prepacked: Literal[0] = 0,
) -> Array:
    if block_size < CHUNK or block_size % CHUNK or x.shape[-1] != K:
        raise InputError(f"blocks of {block_size} in rows of {K} do not fit an input of {x.shape}.")
    blocks = ceil_div(K, block_size)
    weights = [codes.reshape(N, blocks, block_size * bits // 8), scales.reshape(N, blocks)]
    if zeros is not None:
        is_packed = zeros.dtype == dtypes.UINT8
        weights += [
            unpack(zeros.reshape(N, -1), bits, blocks) if is_packed else zeros.reshape(N, blocks)
        ]
    vectors = x.reshape(prod(x.shape[:-1]), K)
    if groups is not None:
        y = vectors @ _regrouped(weights, groups[:K], bits).T
    elif vectors.shape[0] > _MOST_VECTORS:
        y = vectors @ narrow(apply(UnpackBlocks(bits), *weights), 1, 0, K).T
    else:
        vectors = pad(vectors, [(0, 0), (0, -K % block_size)]) if K % block_size else vectors
        y = apply(BlockMatVec(bits), vectors, *weights)
    return (y if bias is None else y + bias).reshape(*x.shape[:-1], N)


def _regrouped(weights: list[Array], groups: Array, bits: int) -> Array:
    """The weights, where a table says which block's scale and zero each column takes."""
    packed, *parameters = weights
    codes = unpack(kept_small(packed.reshape(packed.shape[0], -1)), bits, groups.shape[0])
    scale, *zero = (take(kept_small(parameter), groups, axis=1) for parameter in parameters)
    middle = asarray(1 << bits - 1)
    return asarray(dequantize(codes, scale, zero[0] if zero else middle), scale.dtype)


@converts("GatherBlockQuantized", domain=_DOMAIN)
def _(
    table: OnnxTensor,
    indices: Array,
    scales: Array,
    zeros: Array | None = None,
    *,
    bits: Literal[2, 4, 8] = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Array:
    gather_axis, quantize_axis = (as_axis(a, table.ndim) for a in (gather_axis, quantize_axis))
    if gather_axis == quantize_axis:
        raise UnsupportedError("gathering along the quantized axis is not supported.")
    axis = quantize_axis + (indices.ndim - 1 if quantize_axis > gather_axis else 0)
    codes, scale = (take(a, indices, axis=gather_axis) for a in (to_array(table), scales))
    zero = None if zeros is None else take(zeros, indices, axis=gather_axis)
    if is_packed := table.dtype == dtypes.UINT8:
        codes = unpack(codes, bits, codes.shape[-1] * 8 // bits)
        zero = None if zero is None else unpack(zero, bits, scale.shape[-1])
    codes_by_block, scale, zero = lined_up(codes, scale, zero, axis, block_size)
    middle = asarray(1 << bits - 1 if is_packed else 0)
    y = dequantize(codes_by_block, scale, middle if zero is None else zero)
    return asarray(y.reshape(codes.shape), scales.dtype)


@converts("MatMulIntegerToFloat", domain=_DOMAIN)
def _scaled_product(
    a: Array,
    b: Array,
    a_scale: Array,
    b_scale: Array,
    a_zero: Array | None = None,
    b_zero: Array | None = None,
    bias: Array | None = None,
) -> Array:
    with full_precision():
        y = as_float(integer_matmul(a, b, a_zero, b_zero)) * (as_float(a_scale) * as_float(b_scale))
    return asarray(y if bias is None else y + bias, b_scale.dtype)


@converts("DynamicQuantizeMatMul", domain=_DOMAIN)
def _(
    a: Array, b: Array, b_scale: Array, b_zero: Array | None = None, bias: Array | None = None
) -> Array:
    codes, a_scale, a_zero = quantize_dynamically(a)
    return _scaled_product(codes, b, a_scale, b_scale, a_zero, b_zero, bias)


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
    sums = integer_matmul(a.T if transA else a, b.T.copy() if transB else b, a_zero, b_zero)
    with full_precision():
        y = as_float(sums if bias is None else sums + bias) * (alpha * a_scale * b_scale)
    return y if y_scale is None else _quantized(y, y_scale, y_zero, a)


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
    with full_precision():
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
    with full_precision():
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
    with full_precision():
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
    with full_precision():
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
    with full_precision():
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
    with full_precision():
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
    statistic = Statistic(Mode.PADDED_MEAN if count_include_pad else Mode.MEAN)
    with full_precision():
        values = moveaxis(dequantize(x, scale, zero), channels, 1)
        y = moveaxis(padded_pool(values, statistic, window, auto_pad, ceil_mode), 1, channels)
    return _quantized(y, y_scale, y_zero, x)
