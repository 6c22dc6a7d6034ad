"""Weights of 2, 4 or 8 bits, with a scale and perhaps a zero point for each block of a row."""

from math import prod

from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.blocks import BlockMatVec, UnpackBlocks
from vkengine.core import dtypes
from vkengine.core.errors import InputError, UnsupportedError
from vkengine.core.integers import ceil_div
from vkengine.core.shapes import as_axis
from vkengine.kernels.quantized.blocks import CHUNK
from vkengine.ops import Array, asarray, pad, take
from vkengine.ops.manipulation import narrow
from vkengine.ops.quantized.linear import dequantize, lined_up
from vkengine.ops.quantized.storage import kept_small, unpack

# With more vectors than this, expanding the weights once is cheaper than once for each.
_MOST_VECTORS = 8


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
) -> Array:
    """`x @ weights.T + bias`, for weights of `shape` whose codes are packed into bytes.

    uint8 `zeros` are packed like the codes. `groups` gives each column's block, if not in order.
    """
    rows, depth = shape
    if block_size < CHUNK or block_size % CHUNK or x.shape[-1] != depth:
        raise InputError(
            f"blocks of {block_size} in rows of {depth} do not fit an input of {x.shape}."
        )
    blocks = ceil_div(depth, block_size)
    weights = [codes.reshape(rows, blocks, block_size * bits // 8), scales.reshape(rows, blocks)]
    if zeros is not None:
        is_packed = zeros.dtype == dtypes.UINT8
        weights += [
            unpack(zeros.reshape(rows, -1), bits, blocks)
            if is_packed
            else zeros.reshape(rows, blocks)
        ]
    vectors = x.reshape(prod(x.shape[:-1]), depth)
    if groups is not None:
        y = vectors @ _regrouped(weights, groups[:depth], bits).T
    elif vectors.shape[0] > _MOST_VECTORS:
        y = vectors @ narrow(apply(UnpackBlocks(bits), *weights), 1, 0, depth).T
    else:
        vectors = (
            pad(vectors, [(0, 0), (0, -depth % block_size)]) if depth % block_size else vectors
        )
        y = apply(BlockMatVec(bits), vectors, *weights)
    return (y if bias is None else y + bias).reshape(*x.shape[:-1], rows)


def _regrouped(weights: list[Array], groups: Array, bits: int) -> Array:
    """The weights, where a table says which block's scale and zero each column takes."""
    packed, *parameters = weights
    codes = unpack(kept_small(packed.reshape(packed.shape[0], -1)), bits, groups.shape[0])
    scale, *zero = (take(kept_small(parameter), groups, axis=1) for parameter in parameters)
    middle = asarray(1 << bits - 1)
    return asarray(dequantize(codes, scale, zero[0] if zero else middle), scale.dtype)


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
