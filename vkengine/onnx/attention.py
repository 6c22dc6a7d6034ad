"""What the attention operators share. Their heads are (batch, heads, positions, depth)."""

import math
from typing import NamedTuple

from vkengine.core import dtypes, symbolic
from vkengine.core.errors import InputError
from vkengine.ops import (
    Array,
    arange,
    asarray,
    broadcast_to,
    concat,
    expand_dims,
    flip,
    nn,
    reductions,
    repeat,
    tanh,
    where,
)


class Scores(NamedTuple):
    """The stages of attention that operators offer as an output."""

    products: Array
    capped: Array
    biased: Array
    weights: Array


class Attention(NamedTuple):
    """Fewer heads of keys and values may each serve several of the queries."""

    query: Array
    key: Array
    value: Array
    bias: Array | None  # added to the scores; minus infinity hides a key
    scale: float | None = None
    softcap: float = 0.0
    sinks: Array | None = None  # for each head, the score of one more key whose value is zero

    def output(self) -> Array:
        if self.softcap or self.sinks is not None:
            return self.scores().weights @ self._for_each_query_head(self.value)
        return nn.scaled_dot_product_attention(*self[:4], scale=self.scale, enable_gqa=True)

    def scores(self) -> Scores:
        default_scale = symbolic.apply(pow, self.query.shape[-1], -0.5)
        products = self.query @ self._for_each_query_head(self.key).mT
        products = products * (default_scale if self.scale is None else self.scale)
        capped = tanh(products / self.softcap) * self.softcap if self.softcap else products
        biased = capped if self.bias is None else capped + asarray(self.bias, capped.dtype)
        if self.sinks is None:
            sees_none = reductions.reduced("max", biased, -1) == -math.inf
            return Scores(products, capped, biased, where(sees_none, 0, nn.softmax(biased, -1)))
        sinks = broadcast_to(self.sinks.reshape(-1, 1, 1), (*biased.shape[:-1], 1))
        return Scores(
            products, capped, biased, nn.softmax(concat([biased, sinks], -1), -1)[..., :-1]
        )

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


def banded(bias: Array | None, queries: Array, keys: int, left: int, right: int) -> Array | None:
    """Hides keys that are further before or after a query's position. Negative means no limit."""
    if left < 0 and right < 0:
        return bias
    ahead = positions(keys) - queries[:, None, :, None]
    if left >= 0:
        bias = hidden_unless(ahead >= -left, bias)
    return hidden_unless(ahead <= right, bias) if right >= 0 else bias


def below(lengths: Array, keys: int) -> Array:
    """Whether each key lies within its sequence's length, as (batch, 1, 1, keys)."""
    return positions(keys) < asarray(lengths, dtypes.INT32).reshape(-1, 1, 1, 1)


def rotate(x: Array, cos: Array, sin: Array, interleaved: bool) -> Array:
    """Rotary embedding of as much of each head as the (batch, positions, pairs) tables cover."""
    pairs = cos.shape[-1]
    if 2 * pairs > x.shape[-1]:
        raise InputError(f"heads of depth {x.shape[-1]} have no {pairs} pairs to rotate.")
    # Each pair gets an axis of its own, so that the rotation is one elementwise formula.
    axis, split = (-1, (pairs, 2)) if interleaved else (-2, (2, pairs))
    paired = x[..., : 2 * pairs].reshape(*x.shape[:-1], *split)
    signs = asarray([-1, 1] if interleaved else [[-1], [1]], x.dtype)
    cos, sin = (expand_dims(table, (1, axis)) for table in (cos, sin))
    rotated = (paired * cos + flip(paired, axis) * sin * signs).reshape(*x.shape[:-1], 2 * pairs)
    return rotated if 2 * pairs == x.shape[-1] else concat([rotated, x[..., 2 * pairs :]], -1)
