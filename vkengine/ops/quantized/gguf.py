"""Weights in the block formats of GGUF files.

A decoder takes a row of bytes per block, and gives the block's values in order.
"""

from collections.abc import Callable
from math import prod
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vkengine.array.array import Array
from vkengine.array.conversion import asarray, constant
from vkengine.core.dtypes import FLOAT16, FLOAT32, INT8, UINT8, UINT16
from vkengine.core.errors import InputError
from vkengine.core.layout import Shape
from vkengine.ops import concat, take
from vkengine.ops.bits import reinterpret
from vkengine.ops.quantized.storage import kept_small

_NONLINEAR_LEVELS = np.array(
    [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113], np.float32
)
# Doubled, and their scales halved, so that the largest scale is finite.
_FLOAT4_LEVELS = np.outer([1, -1], [0, 1, 2, 3, 4, 6, 8, 12]).astype(np.float32).ravel()
_POWERS_OF_TWO = np.ldexp(np.float32(1), np.arange(-128, 128))


def _half(blocks: Array, at: int) -> Array:
    """The float16 that starts at a byte of each block, as a column."""
    low, high = (blocks[:, i : i + 1].astype(UINT16) for i in (at, at + 1))
    return reinterpret(high << 8 | low, FLOAT16).astype(FLOAT32)


def _fields(data: Array, bits: int, run: int) -> Array:
    """The codes in rows of bytes. Each `run` of bytes gives its lowest fields first."""
    rows, length = data.shape
    shifts = asarray(np.arange(0, 8, bits)[:, None], UINT8)
    codes: Array = data.reshape(rows, length // run, 1, run) >> shifts & (2**bits - 1)
    return codes.reshape(rows, length * 8 // bits)


def _five_bits(data: Array) -> Array:
    return (_fields(data[:, :4], 1, run=1) << 4 | _fields(data[:, 4:], 4, run=16)).astype(FLOAT32)


def _four_bits(data: Array) -> Array:
    return _fields(data, 4, run=16).astype(FLOAT32)


def _levels(table: NDArray[np.float32], data: Array) -> Array:
    return take(constant(table), _fields(data, 4, run=16))


def _affine(scales: Array, codes: Array, minimums: Array | None = None) -> Array:
    """The values of blocks whose codes fall into equal groups, one for each scale."""
    rows, groups = scales.shape
    values = scales[..., None] * codes.reshape(rows, groups, codes.shape[1] // groups)
    return values if minimums is None else values - minimums[..., None]


def _with_minimums(blocks: Array, codes: Array) -> Array:
    """Eight groups of 32 codes, each with a six-bit scale and minimum. Those fill twelve bytes."""
    scales, minimums, shared = blocks[:, 4:8], blocks[:, 8:12], blocks[:, 12:16]
    scales = concat([scales & 63, scales >> 6 << 4 | shared & 15], axis=1)
    minimums = concat([minimums & 63, minimums >> 6 << 4 | shared >> 4], axis=1)
    return _affine(_half(blocks, 0) * scales, codes, _half(blocks, 2) * minimums)


def _q2_k(blocks: Array) -> Array:
    scales, minimums = (
        _half(blocks, 80) * (blocks[:, :16] & 15),
        _half(blocks, 82) * (blocks[:, :16] >> 4),
    )
    return _affine(scales, _fields(blocks[:, 16:80], 2, run=32), minimums)


def _q3_k(blocks: Array) -> Array:
    codes = _fields(blocks[:, :32], 1, run=32) << 2 | _fields(blocks[:, 32:96], 2, run=32)
    scales = _fields(blocks[:, 104:108], 2, run=4) << 4 | _fields(blocks[:, 96:104], 4, run=8)
    return _affine(_half(blocks, 108) * (scales.astype(INT8) - 32), codes.astype(INT8) - 4)


def _q5_k(blocks: Array) -> Array:
    codes = _fields(blocks[:, 16:48], 1, run=32) << 4 | _fields(blocks[:, 48:], 4, run=32)
    return _with_minimums(blocks, codes)


def _q6_k(blocks: Array) -> Array:
    codes = _fields(blocks[:, 128:192], 2, run=32) << 4 | _fields(blocks[:, :128], 4, run=64)
    return _affine(_half(blocks, 208) * blocks[:, 192:208].astype(INT8), codes.astype(INT8) - 32)


def _mxfp4(blocks: Array) -> Array:
    scales = take(constant(_POWERS_OF_TWO), blocks[:, :1])
    return scales * _levels(_FLOAT4_LEVELS, blocks[:, 1:])


class _Format(NamedTuple):
    elements: int
    nbytes: int
    decode: Callable[[Array], Array]


FormatName: TypeAlias = Literal[
    "gguf:q4_0", "gguf:q4_1", "gguf:q5_0", "gguf:q5_1", "gguf:q8_0", "gguf:q8_1",
    "gguf:q2_k", "gguf:q3_k", "gguf:q4_k", "gguf:q5_k", "gguf:q6_k", "gguf:iq4_nl", "gguf:mxfp4",
]  # fmt: skip
_FORMATS: dict[FormatName, _Format] = {
    "gguf:q4_0": _Format(32, 18, lambda x: _half(x, 0) * (_four_bits(x[:, 2:]) - 8)),
    "gguf:q4_1": _Format(32, 20, lambda x: _half(x, 0) * _four_bits(x[:, 4:]) + _half(x, 2)),
    "gguf:q5_0": _Format(32, 22, lambda x: _half(x, 0) * (_five_bits(x[:, 2:]) - 16)),
    "gguf:q5_1": _Format(32, 24, lambda x: _half(x, 0) * _five_bits(x[:, 4:]) + _half(x, 2)),
    "gguf:q8_0": _Format(32, 34, lambda x: _half(x, 0) * x[:, 2:].astype(INT8)),
    "gguf:q8_1": _Format(32, 36, lambda x: _half(x, 0) * x[:, 4:].astype(INT8)),
    "gguf:q2_k": _Format(256, 84, _q2_k),
    "gguf:q3_k": _Format(256, 110, _q3_k),
    "gguf:q4_k": _Format(256, 144, lambda x: _with_minimums(x, _fields(x[:, 16:], 4, run=32))),
    "gguf:q5_k": _Format(256, 176, _q5_k),
    "gguf:q6_k": _Format(256, 210, _q6_k),
    "gguf:iq4_nl": _Format(32, 18, lambda x: _half(x, 0) * _levels(_NONLINEAR_LEVELS, x[:, 2:])),
    "gguf:mxfp4": _Format(32, 17, _mxfp4),
}


def dequantize_gguf(x: Array, format: FormatName, shape: Shape) -> Array:
    """The float32 weights of `shape` that a vector of bytes holds."""
    elements, nbytes, decode = _FORMATS[format]
    blocks = prod(shape) // elements
    if shape[-1] % elements or (x.shape, x.dtype) != ((blocks * nbytes,), UINT8):
        raise InputError(f"{x.dtype} of shape {x.shape} is not {format} data of shape {shape}.")
    values = decode(kept_small(x).reshape(blocks, nbytes))
    return values.reshape(shape)
