"""Resolves a dispatch's names and tensors to the bytes that Vulkan takes.

Sizes may be symbolic here, and a schedule then moves what depends on them into its table.
"""

import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple, TypeAlias

from vkengine.core import symbolic
from vkengine.core.errors import UnsupportedError
from vkengine.core.layout import Layout, Shape
from vkengine.runtime.commands.hazards import ByteRange
from vkengine.runtime.device.context import Context
from vkengine.runtime.memory.pool import ALIGNMENT, Buffer
from vkengine.runtime.memory.tensor import Memory, Tensor
from vkengine.runtime.pipelines.creation import DESCRIPTOR, Module, Pipeline, Pipelines
from vkengine.runtime.pipelines.reflection import Parameters
from vkengine.runtime.pipelines.work import Dispatch, cost

# Shaders load up to four 8-byte elements at once, so bindings begin and end on such a boundary.
_WIDEST_LOAD = 32
_SCALAR = Layout((), ())
_FIRST_GROUP = struct.Struct("<i")  # The uniform block of `launch.glsl` begins with it.
_MOST_INDEXED = 2**31  # Shaders index with int.

# Of a tensor: its memory's number, first byte, length, if it is written, its descriptor's place.
# A symbolic length is bound up to the end of the memory.
Range: TypeAlias = tuple[int, int, int, bool, int]


class Fields(NamedTuple):
    """A uniform block of which some numbers are symbolic."""

    constant: bytes  # with zeros in their places
    varying: tuple[tuple[int, str, Any], ...]  # the offset, the `struct` format and the number


class TableEntry(NamedTuple):
    """A uniform block or a grid that is read from a table: the last of a dispatch's memories."""

    start: int
    length: int


class Variant:
    """The part of a dispatch that sizes do not change. `Binder.compile` gives it its pipeline."""

    def __init__(self, dispatch: Dispatch, module: Module, spare: Buffer) -> None:
        # Only what selects a pipeline is kept, so that no tensor's memory is held on to.
        tensors = {name: Tensor(spare, x.dtype, _SCALAR) for name, x in dispatch.tensors.items()}
        constants = {name: symbolic.pinned(value) for name, value in dispatch.constants.items()}
        self.dispatch = Dispatch(dispatch.shader, 0, tensors, constants)
        self.module = module
        self.pipeline: Pipeline | None = None
        # Slots that get no tensor keep these. Readers and writers get different parts of `spare`.
        self.descriptors = [
            DESCRIPTOR.pack(spare.block.address, spare.offset + ALIGNMENT * writable, ALIGNMENT)
            for writable in module.writable.values()
        ]


class Encoding(NamedTuple):
    """All of a dispatch that stays the same wherever its memory lies, since that is aligned.

    Each tensor is bound from an aligned start, and the shader is told where its element 0 lies.
    """

    variant: Variant
    groups: int | tuple[int, int, int] | TableEntry
    ranges: tuple[Range, ...]
    shapes: tuple[Shape, ...]
    uniforms: tuple[bytes | Fields | TableEntry, ...]
    pushed: bytes
    flops: int
    cost: int

    def launch_from(self, first_group: int) -> bytes | Fields:
        """The first uniform block, for the part of a flat grid that starts at `first_group`."""
        launch = self.uniforms[0]
        assert not isinstance(launch, TableEntry)
        constant, varying = (launch, ()) if isinstance(launch, bytes) else launch
        if type(first_group) is not int:
            return Fields(constant, ((0, "i", first_group), *varying))
        constant = _FIRST_GROUP.pack(first_group) + constant[_FIRST_GROUP.size :]
        return Fields(constant, varying) if varying else constant

    def bytes_moved(self) -> int:
        """The least that must move: each distinct element of each tensor, once."""
        widths = [tensor.dtype.itemsize for tensor in self.variant.dispatch.tensors.values()]
        tensors = zip(self.shapes, widths, self.ranges, strict=True)
        return sum(min(prod(shape) * width, bound[2]) for shape, width, bound in tensors)


@dataclass(slots=True)
class Bound:
    """An encoded dispatch, and the memory that its numbers stand for."""

    encoding: Encoding
    memories: Sequence[Memory]
    label: str = ""  # the model node that this work belongs to, for the profiler

    def accesses(self) -> list[ByteRange]:
        accesses = []
        for number, start, length, writes, _ in self.encoding.ranges:
            memory = self.memories[number]
            start += memory.offset
            accesses.append((memory.block.number, start, start + length, writes))
        return accesses


class Binder:
    def __init__(self, context: Context, pipelines: Pipelines, spare: Buffer) -> None:
        self._context = context
        self._pipelines = pipelines
        self._spare = spare
        self.alignment = max(context.info.limits.binding_alignment, _WIDEST_LOAD)
        most = min(context.info.limits.binding_bytes, _MOST_INDEXED)
        self._longest_range = most // _WIDEST_LOAD * _WIDEST_LOAD

    def bind(self, dispatches: Sequence[Dispatch]) -> list[Bound]:
        """Dispatches on real memory, ready to be queued."""
        bound = []
        for dispatch in dispatches:
            memories = [tensor.memory for tensor in dispatch.tensors.values()]
            numbers = {memory: number for number, memory in enumerate(memories)}
            bound.append(Bound(self.encode(dispatch, numbers), memories))
        self.compile([item.encoding for item in bound])
        return bound

    def encode(self, dispatch: Dispatch, numbers: Mapping[Memory, int]) -> Encoding:
        module = self._pipelines.module(dispatch.shader)
        interface = module.interface
        ranges = []
        offsets = [0] * (max(module.writable) + 1)
        for name, tensor in dispatch.tensors.items():
            slot = interface.buffers[name].slot
            start, length = self._range(dispatch, tensor)
            offsets[slot] = tensor.layout.offset - start // tensor.dtype.itemsize
            written, place = module.writable[slot], module.slots.index(slot)
            ranges.append((numbers[tensor.memory], start, length, written, place))
        params = {"first_group": 0, "offsets": offsets, **dispatch.params}
        groups, pushed = dispatch.groups, b""
        if not isinstance(dispatch.shader, str):  # A custom kernel is recorded for each size.
            groups = symbolic.pinned(groups)
            params = {name: symbolic.pinned(value) for name, value in dispatch.params.items()}
        if block := interface.push_constants:
            pushed = packed(dispatch.name, block.struct, block.flatten(params))
        return Encoding(
            Variant(dispatch, module, self._spare),
            groups,
            tuple(ranges),
            tuple([tensor.shape for tensor in dispatch.tensors.values()]),
            tuple([_uniform(dispatch.name, block, params) for block in module.uniforms]),
            pushed,
            dispatch.flops,
            cost(dispatch.flops, sum([length for _, _, length, _, _ in ranges])),
        )

    def to_the_end(self, start: int, nbytes: int) -> int:
        """The length of the range from `start` to the end of memory that has `nbytes`."""
        return min(_whole_loads(max(nbytes - start, 0)), self._longest_range)

    def compile(self, encodings: Iterable[Encoding]) -> None:
        """Find or create the pipelines of these, all at once so that it is done in parallel."""
        if new := {each.variant: None for each in encodings if each.variant.pipeline is None}:
            pipelines = self._pipelines.get([variant.dispatch for variant in new])
            for variant, pipeline in zip(new, pipelines, strict=True):
                variant.pipeline = pipeline

    def _range(self, dispatch: Dispatch, tensor: Tensor) -> tuple[int, int]:
        info, width = self._context.info, tensor.dtype.itemsize
        low, high = tensor.layout.extent()
        start, end = low * width // self.alignment * self.alignment, high * width
        is_builtin = isinstance(dispatch.shader, str)  # A custom kernel may use length().
        if is_builtin and not type(start) is type(end) is int:
            first = start if type(start) is int else 0
            if type(end) is not int and end - first <= self._longest_range:
                return first, end - first
            if type(end) is int and end <= self._longest_range:
                return 0, _whole_loads(end)
        start, end = symbolic.pinned((start, end))
        # No range may be empty, but a single byte holds no wider element, so length() is 0.
        length = _whole_loads(end - start) if is_builtin else 1 if low == high else end - start
        if length > info.limits.binding_bytes:
            raise UnsupportedError(
                f"{dispatch.name} needs {length:,} bytes of a tensor of shape "
                f"{tensor.shape} at once; {info.name} can bind {info.limits.binding_bytes:,}."
            )
        return start, length


def _whole_loads(nbytes: int) -> int:
    return nbytes + -nbytes % _WIDEST_LOAD or _WIDEST_LOAD


def _uniform(shader: str, block: Parameters, params: Mapping[str, Any]) -> bytes | Fields:
    numbers = block.flatten(params)
    if symbolic.Symbolic not in map(type, numbers):
        return packed(shader, block.struct, numbers)
    varying = []
    for position, number in enumerate(numbers):
        if type(number) is symbolic.Symbolic:
            varying.append((*block.places[position], number))
            numbers[position] = 0
    return Fields(packed(shader, block.struct, numbers), tuple(varying))


def packed(shader: str, layout: struct.Struct, numbers: Sequence[Any]) -> bytes:
    try:
        return layout.pack(*numbers)
    except (struct.error, OverflowError):
        given = ", ".join(dict.fromkeys(map(str, numbers)))
        raise UnsupportedError(f"{shader} takes numbers of 32 bits, not all of {given}.") from None
