"""Pooling of batches by any `Window`, which the layers of every importer share."""

from collections.abc import Sequence
from math import prod
from typing import Any, TypeAlias

from vkengine.array.array import Array
from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.pooling import Pooled
from vkengine.core import symbolic
from vkengine.core.attributes import PoolMode, Statistic, Window
from vkengine.core.errors import InputError
from vkengine.core.integers import ceil_div
from vkengine.core.layout import Shape
from vkengine.ops.creation import zeros
from vkengine.ops.nn.sliding import (
    check_float,
    check_window,
    per_axis,
    symmetric_window,
)
from vkengine.ops.reductions import mean

OutputSize: TypeAlias = int | Sequence[int | None]  # None keeps the input's size


def pool(
    x: Array,
    statistic: Statistic,
    window: Window,
    ceil_mode: bool = False,
    may_overhang: bool = False,
) -> Array:
    """A statistic of each window of a batch. ARGMAX counts positions within each plane.

    With `may_overhang`, a window that is longer than the padded input counts positions as in
    `ceil_mode`: one if the excess is less than a stride, and none if it is less than two.
    """
    check_window(window, x, "pooling")
    is_small_integer = x.dtype.kind in "iu" and x.dtype.itemsize <= 2
    if not (is_small_integer and statistic.mode in (PoolMode.MAX, PoolMode.ARGMAX)):
        check_float(x, "pooling")
    size = pooled_size(x.shape[2:], window, ceil_mode, may_overhang)
    if any(count < (0 if may_overhang else 1) for count in size):
        raise InputError(
            f"pooling: a window that spans {window.spans} does not fit an input of shape {x.shape}."
        )
    return apply(Pooled(statistic, window, size), x)


def global_norm_pool(x: Array, power: float) -> Array:
    """The p-norm of each plane, with the spatial axes kept."""
    planes = x.reshape(*x.shape[:2], prod(x.shape[2:]))
    norms = pool(
        planes, Statistic(PoolMode.NORM, power), symmetric_window(1, planes.shape[2], 1, 0, 1)
    )
    return norms.reshape(*x.shape[:2], *[1] * (x.ndim - 2))


def max_unpool(x: Array, indices: Array, shape: Shape) -> Array:
    """Zeros of `shape`, with the elements of `x` at positions that count through all axes."""
    result = zeros(prod(shape), x.dtype, device=x.device)
    result[indices.ravel()] = x.ravel()
    return result.reshape(shape)


def pooled_size(
    sizes: Shape, window: Window, ceil_mode: bool = False, may_overhang: bool = False
) -> Shape:
    """The number of positions that a window takes along each axis."""
    _, strides, _, pads_before, pads_after = window
    axes = zip(sizes, window.spans, strides, pads_before, pads_after, strict=True)
    return tuple(symbolic.apply(_positions, *axis, ceil_mode, may_overhang) for axis in axes)


def _positions(
    size: int, span: int, stride: int, before: int, after: int, ceil_mode: bool, may_overhang: bool
) -> int:
    room = size + before + after - span
    if not (ceil_mode or (may_overhang and room < 0)):
        return room // stride + 1
    last = ceil_div(room, stride)
    return last if last * stride >= size + before else last + 1  # None starts in the padding.


def adaptive_mean(x: Array, output_size: OutputSize) -> Array:
    sizes = x.shape[2:]
    wanted: Any = output_size
    if isinstance(wanted, Sequence) and len(wanted) == len(sizes):
        wanted = [
            size if count is None else count for size, count in zip(sizes, wanted, strict=True)
        ]
    counts = per_axis(wanted, len(sizes), "output_size")
    if any(count < 1 for count in counts):
        raise InputError(f"output_size must be positive, but is {output_size}.")
    largest = [size // count + 1 for size, count in zip(sizes, counts, strict=True)]
    window = symmetric_window(len(sizes), largest, 1, 0, 1)
    check_window(window, x, "pooling")
    check_float(x, "pooling")
    if all(count == 1 for count in counts) and 0 not in sizes:
        return mean(x, tuple(range(2, x.ndim)), keepdims=True)
    return apply(Pooled(Statistic(PoolMode.ADAPTIVE_MEAN), window, counts), x)
