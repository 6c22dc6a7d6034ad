"""The attention operators that onnxruntime's optimisers and model builders write."""

from typing import Literal

from vkengine.core import dtypes
from vkengine.core.errors import InputError, ModelError, UnsupportedError
from vkengine.onnx.converters.registry import Ints, converts
from vkengine.ops import (
    Array,
    asarray,
    full,
    maximum,
    moveaxis,
    nn,
    split,
    stack,
    take,
    unstack,
    where,
    zeros,
)
from vkengine.ops.nn.attention import (
    HeadAttention,
    appended,
    below,
    join_heads,
    key_spans,
    positions,
    split_heads,
    written_to_cache,
)
from vkengine.ops.nn.caches import SlidingWindow, from_beams
from vkengine.ops.nn.rotary import rotate

_DOMAIN = "com.microsoft"


def _visible(mask: Array, batch: int, queries: int, keys: int) -> Array:
    """Any of the forms that a padding mask takes, as booleans that broadcast against scores."""
    if mask.ndim == 1:  # the ends of the sequences, and then perhaps their starts
        visible = below(mask[:batch], keys)
        return visible & ~below(mask[batch:], keys) if mask.shape[0] == 2 * batch else visible
    if mask.ndim == 4:  # made for the longest sequence
        return mask[:, :, keys - queries : keys, :keys] > 0
    return (mask[:, None, None] if mask.ndim == 2 else mask[:, None]) > 0


def _masked(
    attention: HeadAttention, mask: Array | None, penalty: float, causal: bool
) -> HeadAttention:
    """Padding only lowers a score, so a sequence that is all padding attends to everything."""
    (batch, _, queries, _), keys = attention.query.shape, attention.key.shape[2]
    bias = attention.bias
    if mask is not None:
        padding = where(_visible(mask, batch, queries, keys), 0.0, penalty)
        bias = padding if bias is None else padding + bias
    spans = key_spans(positions(queries, keys - queries), right=0) if causal else None
    return attention._replace(bias=bias, spans=spans)


@converts("Attention", domain=_DOMAIN)
def _(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    mask: Array | None = None,
    past: Array | None = None,
    attention_bias: Array | None = None,
    past_length: int | None = None,
    *,
    do_rotary: Literal[0] = 0,
    mask_filter_value: float = -10000.0,
    num_heads: int,
    past_present_share_buffer: bool = False,
    qkv_hidden_sizes: Ints = (),
    rotary_embedding_dim: int = 0,  # matters only with do_rotary
    scale: float = 0.0,
    unidirectional: bool = False,
    outputs: int,
) -> tuple[Array, ...]:
    projected = x @ weight if bias is None else x @ weight + bias
    options = num_heads, qkv_hidden_sizes, scale, mask_filter_value, unidirectional
    if past_present_share_buffer and past is not None and past_length is None:
        raise ModelError("a shared buffer needs past_sequence_length.")
    used = past_length if past_present_share_buffer else None
    return packed_attention(projected, mask, past, attention_bias, *options, outputs, used)


def _continued(past: Array | None, new: Array, used: int | None) -> tuple[Array, Array]:
    """The next cache, and the part of it that is filled.

    With `used`, the past is a buffer of fixed size, of which so many positions are filled.
    """
    if past is None or used is None:
        present = appended(past, new)
        return present, present
    total = used + new.shape[2]
    if used < 0 or total > past.shape[2]:
        raise InputError(
            f"a buffer of {past.shape[2]} positions cannot take {new.shape[2]} more after {used}."
        )
    present = written_to_cache(past, new, full(1, used, dtypes.INT32), total)
    return present, present[:, :, :total]


def packed_attention(
    projected: Array,
    mask: Array | None,
    past: Array | None,
    attention_bias: Array | None,
    num_heads: int,
    qkv_hidden_sizes: Ints,
    scale: float,
    mask_filter_value: float,
    unidirectional: bool,
    outputs: int,
    used: int | None = None,
) -> tuple[Array, ...]:
    """The rest of Attention, given queries, keys and values side by side."""
    cuts = [qkv_hidden_sizes[0], sum(qkv_hidden_sizes[:2])] if qkv_hidden_sizes else 3
    query, key, value = (split_heads(part, num_heads) for part in split(projected, cuts, -1))
    pasts = (None, None) if past is None else (past[0], past[1])
    (keys, key), (values, value) = map(_continued, pasts, (key, value), (used, used))
    attention = HeadAttention(query, key, value, attention_bias, scale or None)
    y = join_heads(_masked(attention, mask, mask_filter_value, unidirectional).output())
    return (y, stack([keys, values])) if outputs > 1 else (y,)


@converts("MultiHeadAttention", domain=_DOMAIN)
def _multi_head(
    query: Array,
    key: Array | None = None,
    value: Array | None = None,
    bias: Array | None = None,
    mask: Array | None = None,
    attention_bias: Array | None = None,
    past_key: Array | None = None,
    past_value: Array | None = None,
    past_length: int | None = None,
    beams: Array | None = None,
    *,
    mask_filter_value: float = -10000.0,
    num_heads: int,
    scale: float = 0.0,
    unidirectional: bool = False,
    outputs: int,
) -> tuple[Array, ...]:
    parts = [
        heads
        for x in (query, key, value)
        if x is not None
        for heads in (unstack(moveaxis(x, 1, 3), 2) if x.ndim == 5 else [split_heads(x, num_heads)])
    ]
    if len(parts) != 3:
        raise ModelError("it needs queries, keys and values, apart or packed.")
    if bias is not None:
        width = num_heads * parts[0].shape[-1]
        biases = [part.reshape(num_heads, 1, -1) for part in split(bias, [width, 2 * width])]
        biased = 1 if key is not None and key.ndim == 4 else 3  # Cached heads have theirs already.
        parts[:biased] = [x + shift for x, shift in zip(parts[:biased], biases, strict=False)]
    keys, key = _continued(past_key, parts[1], past_length)
    values, value = _continued(past_value, parts[2], past_length)
    if beams is not None and past_key is not None and beams.shape[1] > 1:
        key, value = (from_beams(x, beams, parts[1].shape[2]) for x in (key, value))
    attention = HeadAttention(parts[0], key, value, attention_bias, scale or None)
    attention = _masked(attention, mask, mask_filter_value, unidirectional)
    scores = [attention.scores().biased] if outputs > 3 else []
    return join_heads(attention.output()), keys, values, *scores


@converts("DecoderMaskedMultiHeadAttention", domain=_DOMAIN)
def _(
    query: Array,
    key: Array | None = None,
    value: Array | None = None,
    mask: Array | None = None,
    attention_bias: Array | None = None,
    past_key: Array | None = None,
    past_value: Array | None = None,
    past_length: int | None = None,
    beam_width: Array | None = None,  # The shape of `beams` says the same.
    beams: Array | None = None,
    bias: Array | None = None,
    *,
    mask_filter_value: float = -10000.0,
    num_heads: int,
    output_qk: bool = False,  # The number of outputs says the same.
    past_present_share_buffer: bool = False,
    scale: float = 0.0,
    outputs: int,
) -> tuple[Array, ...]:
    if key is None:
        query, key, value = split(query, 3, -1)
    if past_key is not None and past_length is None:
        raise ModelError("a shared buffer needs past_sequence_length.")
    if past_key is not None and past_length is not None:  # These may be as long as the buffer.
        mask, attention_bias = (
            None if x is None else x[..., : past_length + query.shape[1]]
            for x in (mask, attention_bias)
        )
    return _multi_head(
        *(query, key, value, bias, mask, attention_bias, past_key, past_value, past_length, beams),
        mask_filter_value=mask_filter_value,
        num_heads=num_heads,
        scale=scale,
        outputs=outputs,
    )


@converts("GroupQueryAttention", domain=_DOMAIN)
def _(
    query: Array,
    key: Array | None,
    value: Array | None,
    past_key: Array | None,
    past_value: Array | None,
    last_positions: Array,
    total_length: int,
    cos: Array | None = None,
    sin: Array | None = None,
    position_ids: Array | None = None,
    attention_bias: Array | None = None,
    sinks: Array | None = None,
    key_scale: Array | None = None,
    value_scale: Array | None = None,
    query_norm: Array | None = None,
    key_norm: Array | None = None,
    query_lengths: Array | None = None,
    *,
    causal: bool = True,
    do_rotary: bool = False,
    k_norm_epsilon: float | None = None,
    k_quant_type: Literal["NONE"] = "NONE",
    kv_num_heads: int,
    local_window_size: int = -1,
    num_heads: int,
    q_norm_epsilon: float | None = None,
    qk_norm_epsilon: float = 1e-6,
    qk_output: Literal[0, 1, 2] = 0,
    rotary_interleaved: bool = False,
    scale: float = 0.0,
    sliding_window_cache: bool = False,
    smooth_softmax: int = 0,
    softcap: float = 0.0,
    v_quant_type: Literal["NONE"] = "NONE",
) -> tuple[Array, ...]:
    if key_scale is not None or value_scale is not None:
        raise UnsupportedError("a quantized cache is not supported.")
    if key is None or value is None:
        packed = split_heads(query, num_heads + 2 * kv_num_heads)
        query, key, value = split(packed, [num_heads, num_heads + kv_num_heads], 1)
    query = _normalized(
        split_heads(query, num_heads), query_norm, q_norm_epsilon or qk_norm_epsilon
    )
    key = _normalized(split_heads(key, kv_num_heads), key_norm, k_norm_epsilon or qk_norm_epsilon)
    count = query.shape[2]
    lengths = asarray(last_positions, dtypes.INT32).ravel() + 1
    # A prompt that is padded on the right is shorter than its queries.
    cached = maximum(lengths - (count if query_lengths is None else query_lengths), 0)
    places = positions(count, cached)
    if do_rotary:
        if cos is None or sin is None:
            raise ModelError("do_rotary needs tables of cosines and sines.")
        angles = places if position_ids is None else position_ids
        cos, sin = (take(table, angles, axis=0) for table in (cos, sin))
        query, key = (rotate(x, cos, sin, rotary_interleaved) for x in (query, key))
    slides = sliding_window_cache and _slides(past_key, local_window_size, total_length - count)
    if slides and past_key is not None:
        if attention_bias is not None or qk_output:
            raise UnsupportedError("with a sliding cache, there is no bias or output of scores.")
        # From here on, positions count from the cache's first, and it has room for all new ones.
        window = SlidingWindow(past_key.shape[2], local_window_size)
        gone = window.evicted(cached)
        leaving = window.evicted(lengths) - gone
        cached, lengths, total_length = cached - gone, lengths - gone, window.capacity + count
        places = positions(count, cached)
    key = written_to_cache(past_key, key, cached, total_length)
    value = written_to_cache(past_value, split_heads(value, kv_num_heads), cached, total_length)

    bias = None if attention_bias is None else attention_bias[..., :total_length]
    spans = key_spans(places, local_window_size - 1, 0 if causal else -1, lengths)
    if sinks is None and smooth_softmax == 1:
        sinks = zeros(1, query.dtype)
    used = key[:, :, :total_length], value[:, :, :total_length]
    attention = HeadAttention(query, *used, bias, scale or None, softcap, sinks, spans)
    scores = [attention.scores()[qk_output + 1]] if qk_output else []
    if slides:
        key, value = window.moved(key, leaving), window.moved(value, leaving)
    return join_heads(attention.output()), key, value, *scores


def _slides(past: Array | None, window: int, earlier: int) -> bool:
    """A cache that is shorter than the window grows as any other does, until it is long enough."""
    if window < 1:
        raise ModelError("sliding_window_cache needs a local_window_size.")
    if past is None or past.shape[2] >= window:
        return past is not None
    if past.shape[2] < earlier:
        raise InputError(
            f"a cache of {past.shape[2]} positions holds neither the window of {window} "
            f"nor the {earlier} earlier tokens."
        )
    return False


def _normalized(heads: Array, weight: Array | None, epsilon: float) -> Array:
    return heads if weight is None else nn.rms_norm(heads, heads.shape[-1], weight, epsilon)
