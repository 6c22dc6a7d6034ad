"""Rotary position embedding."""

from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.rotary import Rotate, Rotation
from vkengine.core.errors import InputError
from vkengine.core.shapes import broadcast_shapes
from vkengine.ops import Array, expand_dims
from vkengine.ops.nn.sliding import check_float


def rotate(x: Array, cos: Array, sin: Array, interleaved: bool) -> Array:
    """Rotary embedding of as much of each head as the (batch, positions, pairs) tables cover."""
    for array in (x, cos, sin):
        check_float(array, "rotary embedding")
    pairs, (batch, _, count, depth) = cos.shape[-1], x.shape
    if 2 * pairs > depth:
        raise InputError(f"heads of depth {depth} have no {pairs} pairs to rotate.")
    covered = broadcast_shapes([cos.shape, sin.shape, (batch, count, 1)], "rotary embedding")
    if cos.ndim != 3 or sin.shape != cos.shape or covered != (batch, count, pairs):
        raise InputError(
            f"tables of shapes {cos.shape} and {sin.shape} do not fit heads of {x.shape}."
        )
    if pairs == 0:
        return x
    return apply(Rotate(Rotation(pairs, interleaved)), x, expand_dims(cos, 1), expand_dims(sin, 1))
