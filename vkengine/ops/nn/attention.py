"""Attention, with its masks and its cache. Heads are (batch, heads, positions, depth)."""

import math
from typing import NamedTuple

from vkengine.array.array import Array, ArrayLike
from vkengine.array.conversion import as_arrays, asarray
from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.attention import Attention, Scoring
from vkengine.compiler.primitives.rotary import GrowCache, WriteCache
from vkengine.core import dtypes, symbolic
from vkengine.core.errors import InputError
from vkengine.ops import (
    arange,
    broadcast_to,
    concat,
    expand_dims,
    minimum,
    reductions,
    repeat,
    reshape,
    tanh,
    where,
)
from vkengine.ops.nn.activations import softmax
from vkengine.ops.nn.sliding import common_floats

__all__ = ["scaled_dot_product_attention"]

_UNLIMITED = 2**29  # beyond any sequence, and yet a position can be added to it


def scaled_dot_product_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    attn_mask: ArrayLike | None = None,
    *,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Array:
    """softmax(scale query keyᵀ + mask) value, on (..., heads, positions, depth).

    A boolean mask is true where a query may see a key. A query that sees none gives zeros.

    A float mask is added to the scores. `is_causal` hides from query `i` the keys after `i`.
    `scale` defaults to one over the square root of the depth. With `enable_gqa`, each head of keys
    and values may serve several heads of queries. Inputs are float16 or float32. There is no
    dropout.

    >>> same, values = vke.ones((2, 4)), [[2.0], [4.0]]
    >>> vke.nn.scaled_dot_product_attention(same, same, values, is_causal=True).numpy().round(3)
    array([[2.],
           [3.]], dtype=float32)
    """
    q, k, v = common_floats("attention", *as_arrays(query, key, value))
    if min(q.ndim, k.ndim, v.ndim) < 2 + enable_gqa:
        raise InputError(f"attention: shapes {q.shape}, {k.shape} and {v.shape} lack an axis.")
    mask = None if attn_mask is None else as_arrays(attn_mask, q)[0]
    spans = key_spans(arange(q.shape[-2], device=q.device), right=0) if is_causal else None
    return _attend(q, k, v, spans, mask, scale, enable_gqa)


def _attend(
    q: Array,
    k: Array,
    v: Array,
    spans: Array | None,
    mask: Array | None,
    scale: float | None,
    enable_gqa: bool,
) -> Array:
    if mask is not None and mask.dtype != dtypes.BOOL:
        (mask,) = common_floats("attention's mask", mask)
    masks = [x for x in (spans, mask) if x is not None]
    if scale is None:
        scale = _default_scale(q)
    attention = Attention(Scoring(scale, when_masked=0.0))
    if not enable_gqa or q.shape[-3] == k.shape[-3]:
        return apply(attention, q, k, v, *masks)

    # Each head of keys serves a group of query heads, which becomes a batch axis of its own.
    heads, groups = q.shape[-3], k.shape[-3]
    if heads % groups != 0:
        raise InputError(f"attention: {heads} query heads cannot share {groups} key heads evenly.")
    masks = [broadcast_to(m, (*q.shape[:-1], 2 if m is spans else k.shape[-2])) for m in masks]
    q, *masks = [
        reshape(x, (*x.shape[:-3], groups, heads // groups, *x.shape[-2:])) for x in (q, *masks)
    ]
    result = apply(attention, q, expand_dims(k, -3), expand_dims(v, -3), *masks)
    return reshape(result, (*result.shape[:-4], heads, *result.shape[-2:]))


def _default_scale(query: Array) -> float:
    """Any number does for heads of no depth, whose products are all zero."""
    scale: float = symbolic.apply(pow, symbolic.apply(max, query.shape[-1], 1), -0.5)
    return scale


class Scores(NamedTuple):
    """The stages of attention that operators offer as an output."""

    products: Array
    capped: Array
    biased: Array
    weights: Array


class HeadAttention(NamedTuple):
    """Fewer heads of keys and values may each serve several of the queries."""

    query: Array
    key: Array
    value: Array
    bias: Array | None  # added to the scores; minus infinity hides a key
    scale: float | None = None
    softcap: float = 0.0
    sinks: Array | None = None  # for each head, the score of one more key whose value is zero
    spans: Array | None = None  # from `key_spans`, as (batch, queries, 2)

    def output(self) -> Array:
        if self.softcap or self.sinks is not None:
            return self.scores().weights @ self._for_each_query_head(self.value)
        q, k, v = common_floats("attention", *self[:3])
        spans = None if self.spans is None else self.spans[:, None]
        return _attend(q, k, v, spans, self.bias, self.scale, enable_gqa=True)

    def scores(self) -> Scores:
        default_scale = _default_scale(self.query)
        products = self.query @ self._for_each_query_head(self.key).mT
        products = products * (default_scale if self.scale is None else self.scale)
        capped = tanh(products / self.softcap) * self.softcap if self.softcap else products
        biased = capped if self.bias is None else capped + asarray(self.bias, capped.dtype)
        if self.spans is not None:
            keys, spans = positions(self.key.shape[2]), self.spans[:, None]
            biased = where((spans[..., :1] <= keys) & (keys < spans[..., 1:]), biased, -math.inf)
        if self.sinks is None:
            sees_none = reductions.reduced("max", biased, -1) == -math.inf
            return Scores(products, capped, biased, where(sees_none, 0, softmax(biased, -1)))
        sinks = broadcast_to(self.sinks.reshape(-1, 1, 1), (*biased.shape[:-1], 1))
        return Scores(products, capped, biased, softmax(concat([biased, sinks], -1), -1)[..., :-1])

    def _for_each_query_head(self, heads: Array) -> Array:
        return repeat(heads, self.query.shape[1] // heads.shape[1], 1)


def split_heads(x: Array, heads: int | None) -> Array:
    """From (batch, positions, heads * depth), unless the heads are apart already."""
    if x.ndim == 4:
        return x
    if x.ndim != 3 or not heads or x.shape[2] % heads:
        raise InputError(f"an input of shape {x.shape} does not split into {heads} heads.")
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads).swapaxes(1, 2)


def join_heads(x: Array) -> Array:
    batch, heads, positions, depth = x.shape
    return x.swapaxes(1, 2).reshape(batch, positions, heads * depth)


def appended(past: Array | None, new: Array) -> Array:
    return new if past is None else concat([past, new], 2)


def positions(count: int, first: Array | int = 0) -> Array:
    """Consecutive positions as (batch, count). `first` is one number, or one for each sequence."""
    start = asarray(first, dtypes.INT32).reshape(-1, 1) if isinstance(first, Array) else first
    return expand_dims(arange(count, dtype=dtypes.INT32), 0) + start


def hidden_unless(visible: Array, bias: Array | None) -> Array:
    return where(visible, 0.0 if bias is None else bias, -math.inf)


def key_spans(
    queries: Array, left: int = -1, right: int = -1, lengths: Array | None = None
) -> Array:
    """For queries at these positions, the start and the end of their keys, on a new last axis.

    They reach `left` before a query and `right` after it, where negative means no limit. With
    `lengths`, the queries are (batch, positions), and a sequence has no keys beyond its length.
    """
    before, after = (_UNLIMITED if reach < 0 else min(reach, _UNLIMITED) for reach in (left, right))
    # Calculated rather than listed, so that a model's layers are seen to share their spans.
    reaches = arange(2, dtype=dtypes.INT32, device=queries.device) * (before + after + 1) - before
    spans = expand_dims(asarray(queries, dtypes.INT32), -1) + reaches
    if lengths is None:
        return spans
    return minimum(spans, asarray(lengths, dtypes.INT32).reshape(-1, 1, 1))


def below(lengths: Array, keys: int) -> Array:
    """Whether each key lies within its sequence's length, as (batch, 1, 1, keys)."""
    return positions(keys) < asarray(lengths, dtypes.INT32).reshape(-1, 1, 1, 1)


def written_to_cache(past: Array | None, new: Array, cached: Array, total_length: int) -> Array:
    """A cache with `new` after each sequence's `cached` entries. It grows only if it must."""
    if past is None:
        return new
    if past.ndim != 4 or (*past.shape[:2], past.shape[3]) != (*new.shape[:2], new.shape[3]):
        raise InputError(f"a cache of shape {past.shape} cannot take heads of shape {new.shape}.")
    past, new = common_floats("a cache", past, new)
    write = GrowCache(total_length) if total_length > past.shape[2] else WriteCache(past.shape[2])
    return apply(write, past, new, broadcast_to(cached, new.shape[:1]))
