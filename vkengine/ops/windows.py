"""Overlapping and strided selections of an array's elements."""

from collections.abc import Sequence

from vkengine.array.array import Array
from vkengine.array.complex import ComplexArray, by_parts
from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.signal import Frames
from vkengine.core import dtypes
from vkengine.core.errors import InputError
from vkengine.ops.creation import full
from vkengine.ops.indexing import arange


def sliding_windows(x: Array, axis: int, length: int, step: int) -> Array:
    """The windows that start `step` apart along an axis, with their elements on a new last axis."""
    if step < 1 or not 0 <= length <= x.shape[axis]:
        raise InputError(
            f"{x.shape[axis]} elements have no windows of {length} in steps of {step}."
        )
    if isinstance(x, ComplexArray):
        return by_parts(sliding_windows, x, axis, length, step)
    return apply(Frames(axis, length, step), x)


def strided_places(shape: Sequence[int], strides: Sequence[int], start: int) -> Array:
    """Where in a vector each element of a view with these strides lies."""
    places = full((), start, dtypes.INT64)
    for size, stride in zip(shape, strides, strict=True):
        places = places[..., None] + arange(size) * stride
    return places
