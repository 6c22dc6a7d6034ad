"""Rotary position embedding."""

from vkengine.core.errors import InputError
from vkengine.ops import Array, asarray, concat, expand_dims, flip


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
