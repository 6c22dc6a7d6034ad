"""Layers that draw random numbers."""

from vkengine.core.errors import InputError
from vkengine.ops import Array, asarray, cumulative_sum, exp, reductions, where
from vkengine.ops.random import Generator


def categorical(generator: Generator, logits: Array, count: int) -> Array:
    """`count` classes for each row of (batch, classes) logits, drawn with replacement."""
    logits = reductions.at_least_float32(logits)
    bounds = cumulative_sum(exp(logits - reductions.max(logits, 1, keepdims=True)), 1)[:, None]
    draws = generator.uniform(size=(logits.shape[0], count, 1), device=logits.device)
    return reductions.sum(bounds[..., :-1] <= draws * bounds[..., -1:], 2)


def dropout(generator: Generator, x: Array, ratio: Array | float) -> tuple[Array, Array]:
    """`x` with a share `ratio` of zeros and the rest scaled up, and which elements were kept."""
    if not isinstance(ratio, Array) and not 0 <= ratio < 1:
        raise InputError(f"the ratio must be from 0 up to 1, not {ratio}.")
    is_kept = generator.uniform(size=x.shape, device=x.device) >= ratio
    return asarray(where(is_kept, x / (1 - ratio), 0), x.dtype), is_kept
