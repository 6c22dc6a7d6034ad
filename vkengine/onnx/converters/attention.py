"""The standard's Attention and RotaryEmbedding."""

import math
from typing import Literal

from vkengine.core import dtypes
from vkengine.core.errors import InputError, ModelError
from vkengine.onnx.converters.registry import converts
from vkengine.ops import Array, asarray, pad, take
from vkengine.ops.nn.attention import (
    HeadAttention,
    appended,
    hidden_unless,
    join_heads,
    key_spans,
    positions,
    split_heads,
)
from vkengine.ops.nn.rotary import rotate


@converts("Attention", since=23)
def _(
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None = None,
    past_key: Array | None = None,
    past_value: Array | None = None,
    key_lengths: Array | None = None,
    *,
    is_causal: bool = False,
    kv_num_heads: int | None = None,
    left_window_size: int = -1,
    q_num_heads: int | None = None,
    qk_matmul_output_mode: Literal[0, 1, 2, 3] = 0,
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int = 0,  # Softmax is always in float32.
    outputs: int,
) -> tuple[Array, ...]:
    if (past_key is None) != (past_value is None):
        raise ModelError("past_key and past_value come together.")
    heads = split_heads(query, q_num_heads)
    key = appended(past_key, split_heads(key, kv_num_heads))
    value = appended(past_value, split_heads(value, kv_num_heads))
    queries, keys = heads.shape[2], key.shape[2]

    bias = None if mask is None else _as_bias(mask, keys)
    first: Array | int = 0 if past_key is None else past_key.shape[2]
    if key_lengths is not None:
        first = key_lengths - queries
    right = 0 if is_causal else right_window_size
    spans = None
    if max(left_window_size, right) >= 0 or key_lengths is not None:
        spans = key_spans(positions(queries, first), left_window_size, right, key_lengths)

    attention = HeadAttention(heads, key, value, bias, scale, softcap, spans=spans)
    y = attention.output() if query.ndim == 4 else join_heads(attention.output())
    scores = [attention.scores()[qk_matmul_output_mode]] if outputs > 3 else []
    return y, key, value, *scores


def _as_bias(mask: Array, keys: int) -> Array:
    """A mask that is too short hides the keys beyond it."""
    bias = hidden_unless(mask, None) if mask.dtype == dtypes.BOOL else mask
    bias = asarray(bias, bias.dtype if dtypes.is_float(bias.dtype) else dtypes.FLOAT32)
    if bias.shape[-1] == keys:
        return bias
    widths = [(0, 0)] * (bias.ndim - 1) + [(0, keys - bias.shape[-1])]
    return pad(bias, widths, constant_values=-math.inf)


@converts("RotaryEmbedding", since=23)
def _(
    x: Array,
    cos: Array,
    sin: Array,
    position_ids: Array | None = None,
    *,
    interleaved: bool = False,
    num_heads: int | None = None,
    rotary_embedding_dim: int = 0,
) -> Array:
    heads = split_heads(x, num_heads)
    if position_ids is not None:
        cos, sin = (take(table, position_ids, axis=0) for table in (cos, sin))
    rotated_depth = rotary_embedding_dim or heads.shape[-1]
    if 2 * cos.shape[-1] != rotated_depth:
        raise InputError(f"tables of shape {cos.shape} cannot rotate a depth of {rotated_depth}.")
    y = rotate(heads, cos, sin, interleaved)
    return y if x.ndim == 4 else join_heads(y)
