"""onnxruntime's rotary embeddings."""

from typing import Literal

import numpy as np

from vkengine.core.errors import InputError, ModelError, UnsupportedError
from vkengine.onnx.converters.registry import Ints, converts
from vkengine.ops import Array, asarray, take, where
from vkengine.ops.nn.attention import join_heads, positions, split_heads
from vkengine.ops.nn.rotary import rotate

_DOMAIN = "com.microsoft"


def _heads_and_tables(
    x: Array, cos: Array, sin: Array, num_heads: int, rotated_depth: int, scale: float
) -> tuple[Array, list[Array]]:
    if scale != 1:
        raise UnsupportedError(f"attribute 'scale' cannot be {scale}.")
    pairs = rotated_depth // 2 or cos.shape[1]
    if pairs > cos.shape[1]:
        raise InputError(f"tables of shape {cos.shape} cannot rotate {pairs} pairs.")
    return split_heads(x, num_heads or x.shape[-1] // (2 * pairs)), [cos[:, :pairs], sin[:, :pairs]]


@converts("RotaryEmbedding", domain=_DOMAIN)
def _(
    x: Array,
    position_ids: Array,
    cos: Array,
    sin: Array,
    *,
    interleaved: bool = False,
    is_packed_batching: Literal[0] = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Array:
    heads, tables = _heads_and_tables(x, cos, sin, num_heads, rotary_embedding_dim, scale)
    if position_ids.ndim < 2:
        position_ids = positions(heads.shape[2], position_ids)
    cos, sin = (take(table, position_ids, axis=0) for table in tables)
    y = rotate(heads, cos, sin, interleaved)
    return y if x.ndim == 4 else join_heads(y)


@converts("MRotaryEmbedding", domain=_DOMAIN)
def _(
    x: Array,
    position_ids: Array,
    cos: Array,
    sin: Array,
    *,
    interleaved: bool = False,
    is_packed_batching: Literal[0] = 0,
    mrope_layout: Literal[0, 1] = 0,
    mrope_section: Ints,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Array:
    """Each pair turns by one of a token's three positions: in time, in height or in width."""
    heads, tables = _heads_and_tables(x, cos, sin, num_heads, rotary_embedding_dim, scale)
    pairs = np.arange(tables[0].shape[1])
    if len(mrope_section) != 3 or min(mrope_section) < 0 or sum(mrope_section) != len(pairs):
        raise ModelError(f"{mrope_section!s:.80} are not three sections of {len(pairs)} pairs.")
    if position_ids.ndim != 3 or position_ids.shape[0] != 3:
        raise InputError(f"positions have shape {position_ids.shape}, not (3, batch, length).")
    axes = np.repeat(range(3), mrope_section)
    if mrope_layout:
        axes = np.where(pairs // 3 < np.take(mrope_section, pairs % 3), pairs % 3, 0)
    by_height, by_width = asarray(axes == 1), asarray(axes == 2)
    found = [take(table, position_ids, axis=0) for table in tables]
    cos, sin = (where(by_width, t[2], where(by_height, t[1], t[0])) for t in found)
    y = rotate(heads, cos, sin, interleaved)
    return y if x.ndim == 4 else join_heads(y)
