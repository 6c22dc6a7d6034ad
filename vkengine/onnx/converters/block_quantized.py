"""Operators on weights that are quantized in blocks."""

from typing import Literal

from vkengine.core import dtypes
from vkengine.onnx.converters.registry import Ints, converts
from vkengine.onnx.tracing.values import OnnxTensor, to_array
from vkengine.onnx.types import ElementType, dtype_of
from vkengine.ops import Array
from vkengine.ops.quantized.blocks import block_matmul, gather_blocks
from vkengine.ops.quantized.gguf import FormatName, dequantize_gguf
from vkengine.ops.quantized.levels import FP4, NF4, dequantize_levels

_DOMAIN = "com.microsoft"
_INT8_ACCURACY = 4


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
    accuracy_level: int = 0,  # Only the level of 8-bit inputs changes anything.
    bits: Literal[2, 4, 8] = 4,
    block_size: int,
    weight_prepacked: Literal[0] = 0,
) -> Array:
    rounds = accuracy_level == _INT8_ACCURACY
    return block_matmul(x, codes, scales, zeros, groups, bias, (N, K), bits, block_size, rounds)


@converts("MatMulBnb4", domain=_DOMAIN)
def _(
    x: Array,
    codes: Array,
    peaks: Array,
    *,
    K: int,
    N: int,
    block_size: int,
    quant_type: Literal[0, 1],
    training_mode: bool = False,  # The product is the same.
    transB: bool = True,
) -> Array:
    weights = dequantize_levels(codes, peaks, NF4 if quant_type else FP4, (N, K), block_size)
    return x @ (weights.T if transB else weights)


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
    packed_bits = bits if table.dtype == dtypes.UINT8 else None
    return gather_blocks(
        to_array(table), indices, scales, zeros, packed_bits, block_size, gather_axis, quantize_axis
    )


@converts("DequantizePacked", since=29)
def _(x: Array, *, format: FormatName, shape: Ints, output_dtype: ElementType = 1) -> Array:
    return dequantize_gguf(x, format, shape).astype(dtype_of(output_dtype), copy=False)
