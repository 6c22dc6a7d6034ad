"""Results that are an argument with something appended, such as the cache of a decoder.

They share a buffer that has room to grow, each seeing a longer part of it than the one before. An
append writes only beyond every part that is still in use, so earlier results stay valid. Anything
that could write to one, or look at it through a view, first gets it `detached`.
"""

import threading
import weakref
from functools import lru_cache
from math import prod
from typing import Any

from vkengine.compiler.primitives.indexed import resized
from vkengine.compiler.primitives.movement import Clone
from vkengine.compiler.trace import Feed, on_device
from vkengine.core.errors import OutOfMemoryError
from vkengine.core.layout import Layout, Shape
from vkengine.executor import eager
from vkengine.runtime.engine import Device
from vkengine.runtime.memory.tensor import Tensor

# Most results are never appended to, so a first append leaves only an eighth to spare. What has
# outgrown its room gets a quarter, or if that is more, some positions that take little memory.
_FIRST_SHARE, _LATER_SHARE = 8, 4
_SPARE_POSITIONS, _SPARE_BYTES = 256, 1 << 20
_PRUNED_EVERY = 32


class _Growing:
    def __init__(self, axis: int, capacity: int) -> None:
        self.axis = axis
        self.capacity = capacity
        self.parts: list[weakref.ref[Appended]] = []  # shortest first
        self.lock = threading.Lock()


class Appended(Tensor):
    __slots__ = ("__weakref__", "growing", "reports")

    def __init__(self, start: Tensor, growing: _Growing, length: int) -> None:
        Tensor.__init__(
            self, start.memory, start.dtype, _longer(start.layout, growing.axis, length)
        )
        self.growing = growing
        self.reports: tuple[Any, ...] = start.reports  # A later append's fault is not this one's.
        growing.parts.append(weakref.ref(self))


@lru_cache(maxsize=16)  # The caches of a decoder's layers are all alike.
def _longer(layout: Layout, axis: int, length: int) -> Layout:
    return Layout(resized(layout.shape, axis, length), layout.strides)


def with_room(device: Device, past: Feed, axis: int, length: int) -> tuple[Tensor, Appended]:
    """`past` where it can grow to `length` along an axis, and the result that it will then be."""
    if type(past) is Appended and (growing := past.growing).axis == axis:
        with growing.lock:
            if growing.parts[-1]() is not past or len(growing.parts) % _PRUNED_EVERY == 0:
                growing.parts = [part for part in growing.parts if part() is not None]
            if growing.parts[-1]() is past and length < growing.capacity:
                return past, Appended(past, growing, length)

    spare = length // _FIRST_SHARE
    if type(past) is Appended or 0 in past.shape:
        small = min(_SPARE_POSITIONS, _SPARE_BYTES // _position_bytes(past, axis))
        spare = max(length // _LATER_SHARE, small)
    moved, growing = _moved(device, past, axis, length, spare)
    return moved, Appended(moved, growing, length)


def reserved(device: Device, past: Tensor, axis: int, length: int) -> Tensor:
    """`past` where appends can take it to `length`, and a little further, without moving it."""
    if type(past) is Appended and past.growing.axis == axis and length < past.growing.capacity:
        return past
    spare = min(_SPARE_POSITIONS, _SPARE_BYTES // _position_bytes(past, axis))
    result = Appended(*_moved(device, past, axis, length, spare), past.shape[axis])
    result.reports = past.reports
    return result


def _position_bytes(past: Feed, axis: int) -> int:
    return max(prod(resized(past.shape, axis)) * past.dtype.itemsize, 1)


def _moved(
    device: Device, past: Feed, axis: int, length: int, spare: int
) -> tuple[Tensor, _Growing]:
    """A copy in a new buffer with room for `length`, and to `spare` unless memory is short."""
    # Never quite full: the layout would then be a dense one, and be lowered differently.
    capacity, position_bytes = length + 1 + spare, _position_bytes(past, axis)
    try:
        memory = device.pool.allocate(capacity * position_bytes)
    except OutOfMemoryError:
        memory = device.pool.allocate((capacity := length) * position_bytes)
    moved = Tensor(memory, past.dtype, _roomy(past.shape, axis, capacity))
    if 0 not in past.shape:
        eager.write(device, on_device(device, past), moved)
        memory.reports = ()
    return moved, _Growing(axis, capacity)


@lru_cache(maxsize=16)
def _roomy(shape: Shape, axis: int, capacity: int) -> Layout:
    return Layout(shape, Layout.dense(resized(shape, axis, capacity)).strides)


def detached(device: Device, tensor: Tensor) -> Tensor:
    """The tensor, or for an appended one, its elements in C order in memory of their own."""
    if type(tensor) is not Appended:
        return tensor
    with (growing := tensor.growing).lock:
        is_alone = all(part() in (None, tensor) for part in growing.parts)
        if is_alone and tensor.layout.is_contiguous:
            growing.capacity = 0
            own = Tensor(tensor.memory, tensor.dtype, Layout.dense(tensor.shape))
        else:
            own = eager.run(device, Clone(), [tensor])
    own.memory.reports = tensor.reports
    return own
