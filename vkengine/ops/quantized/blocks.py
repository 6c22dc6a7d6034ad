"""Weights of 2, 4 or 8 bits, with a scale and perhaps a zero point for each block of a row."""

import numpy as np

from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.blocks import BlockMatMul, Blocks
from vkengine.core import dtypes
from vkengine.core.errors import InputError, UnsupportedError
from vkengine.core.integers import ceil_div
from vkengine.core.shapes import as_axis
from vkengine.ops import Array, asarray, pad, take
from vkengine.ops.quantized.linear import dequantize, lined_up
from vkengine.ops.quantized.storage import kept_small, unpack

_SHORTEST_BLOCK = 16


def block_matmul(
    x: Array,
    codes: Array,
    scales: Array,
    zeros: Array | None,
    groups: Array | None,
    bias: Array | None,
    shape: tuple[int, int],
    bits: int,
    block_size: int,
    rounds_input: bool = False,
) -> Array:
    """`x @ weights.T + bias`, for weights of `shape` whose codes are packed into bytes.

    uint8 `zeros` are packed like the codes. `groups` gives each column's block, if not in order.
    With `rounds_input`, precision "fp16" may round `x` to 8 bits, with a scale for every 32.
    """
    rows, depth = shape
    if block_size < _SHORTEST_BLOCK or block_size % _SHORTEST_BLOCK or x.shape[-1] != depth:
        raise InputError(
            f"blocks of {block_size} in rows of {depth} do not fit an input of {x.shape}."
        )
    blocks = ceil_div(depth, block_size)
    codes, scales = (
        codes.reshape(rows, blocks * block_size * bits // 8),
        scales.reshape(rows, blocks),
    )
    if zeros is not None and zeros.dtype == dtypes.UINT8:
        zeros = unpack(zeros.reshape(rows, ceil_div(blocks * bits, 8)), bits, blocks)
    elif zeros is not None:
        zeros = zeros.reshape(rows, blocks)
    if groups is not None:
        y = x @ _regrouped(codes, scales, zeros, groups[:depth], bits).T
    elif depth == 0:
        y = x @ asarray(scales, x.dtype).T
    else:
        if depth % block_size:
            x = pad(x, [*[(0, 0)] * (x.ndim - 1), (0, -depth % block_size)])
        zeros = asarray(np.empty((rows, 0), np.uint8), device=x.device) if zeros is None else zeros
        product = BlockMatMul(Blocks(bits, block_size, rounds_input), rows)
        y = apply(product, x if x.ndim > 1 else x[None], codes, scales, zeros)
        y = y if x.ndim > 1 else y[0]
    return y if bias is None else y + bias


def _regrouped(
    packed: Array, scales: Array, zeros: Array | None, groups: Array, bits: int
) -> Array:
    """The weights, where a table says which block's scale and zero each column takes."""
    codes = unpack(kept_small(packed), bits, groups.shape[0])
    scale = take(kept_small(scales), groups, axis=1)
    zero = asarray(1 << bits - 1) if zeros is None else take(kept_small(zeros), groups, axis=1)
    return asarray(dequantize(codes, scale, zero), scale.dtype)


def gather_blocks(
    table: Array,
    indices: Array,
    scales: Array,
    zeros: Array | None,
    bits: int | None,
    block_size: int,
    gather_axis: int,
    quantize_axis: int,
) -> Array:
    """`take` from a quantized table, which expands only what it takes.

    With `bits`, codes and zeros are packed into bytes; with None, each is an element of its own.
    """
    gather_axis, quantize_axis = (as_axis(a, table.ndim) for a in (gather_axis, quantize_axis))
    if gather_axis == quantize_axis:
        raise UnsupportedError("gathering along the quantized axis is not supported.")
    axis = quantize_axis + (indices.ndim - 1 if quantize_axis > gather_axis else 0)
    codes, scale = (take(a, indices, axis=gather_axis) for a in (table, scales))
    zero = None if zeros is None else take(zeros, indices, axis=gather_axis)
    if bits is not None:
        codes = unpack(codes, bits, codes.shape[-1] * 8 // bits)
        zero = None if zero is None else unpack(zero, bits, scale.shape[-1])
    codes_by_block, scale, zero = lined_up(codes, scale, zero, axis, block_size)
    middle = asarray(0 if bits is None else 1 << bits - 1)
    y = dequantize(codes_by_block, scale, middle if zero is None else zero)
    return asarray(y.reshape(codes.shape), scales.dtype)
