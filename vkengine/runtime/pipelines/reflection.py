"""Reads a compute shader's interface from its SPIR-V, so that Python keeps no second list."""

import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

from vkengine.core.errors import InputError, UnsupportedError

_MAGIC = 0x07230203
_HEADER_WORDS = 5
_LOCAL_SIZE_MODE = 17
_COMPUTE_MODEL = 5
_WORKGROUP_SIZE_BUILT_IN = 25
_FUNCTION_END = 0x00010038
_DAMAGED = "this SPIR-V is cut short or damaged."


class _Op(IntEnum):
    NAME = 5
    MEMBER_NAME = 6
    ENTRY_POINT = 15
    EXECUTION_MODE = 16
    CAPABILITY = 17
    TYPE_BOOL = 20
    TYPE_INT = 21
    TYPE_FLOAT = 22
    TYPE_VECTOR = 23
    TYPE_ARRAY = 28
    TYPE_RUNTIME_ARRAY = 29
    TYPE_STRUCT = 30
    TYPE_POINTER = 32
    CONSTANT = 43
    SPEC_CONSTANT_TRUE = 48
    SPEC_CONSTANT_FALSE = 49
    SPEC_CONSTANT = 50
    SPEC_CONSTANT_COMPOSITE = 51
    FUNCTION = 54
    VARIABLE = 59
    DECORATE = 71
    MEMBER_DECORATE = 72


# These follow each other, and all say what they are made of.
_COMPOSITE_TYPES = range(_Op.TYPE_VECTOR, _Op.TYPE_POINTER + 1)
_OPCODES_READ = frozenset([*_Op, *_COMPOSITE_TYPES])


class _Decoration(IntEnum):
    SPEC_ID = 1
    BUFFER_BLOCK = 3
    ARRAY_STRIDE = 6
    BUILT_IN = 11
    NON_WRITABLE = 24
    BINDING = 33
    DESCRIPTOR_SET = 34
    OFFSET = 35


class _Storage(IntEnum):
    OPAQUE = 0
    UNIFORM = 2
    PUSH_CONSTANT = 9
    STORAGE_BUFFER = 12


class Constant(NamedTuple):
    id: int
    format: str  # as in the `struct` module
    default: Any


class Binding(NamedTuple):
    slot: int
    writable: bool


class Member(NamedTuple):
    name: str
    format: str
    offsets: tuple[int, ...]  # of each scalar in it
    is_scalar: bool


class Parameters:
    """A uniform or push-constant block, filled by member name."""

    def __init__(self, members: Sequence[Member]) -> None:
        self.members = sorted(members, key=lambda member: member.offsets)
        self.places = [(offset, m.format) for m in self.members for offset in m.offsets]
        layout, self.size = "<", 0
        for offset, kind in self.places:
            layout += f"{offset - self.size}x{kind}"
            self.size = offset + struct.calcsize(f"<{kind}")
        self.struct = struct.Struct(layout)

    def flatten(self, values: Mapping[str, Any]) -> list[Any]:
        """The numbers that `struct` packs. Arrays are given flat, and are padded with zeros."""
        flat = []
        for name, _, offsets, is_scalar in self.members:
            value = values[name]
            if is_scalar:
                flat.append(value)
            else:
                flat += value
                flat += [0] * (len(offsets) - len(value))
        return flat


@dataclass
class Interface:
    buffers: dict[str, Binding] = field(default_factory=dict)
    """By name. Several names share a slot where a shader views one buffer in several types."""
    elements: dict[str, str] = field(default_factory=dict)
    """The scalar format of each buffer that is just one open array of scalars or vectors."""
    uniforms: dict[int, Parameters] = field(default_factory=dict)
    push_constants: Parameters | None = None
    constants: dict[str, Constant] = field(default_factory=dict)
    local_size: tuple[int, ...] = (1, 1, 1)
    local_size_ids: tuple[int | None, ...] = (None, None, None)
    """The specialization constants that override `local_size`."""
    entry_points: set[str] = field(default_factory=set)
    capabilities: set[int] = field(default_factory=set)

    @property
    def members(self) -> list[Member]:
        """Those of all uniform and push-constant blocks."""
        blocks = [*self.uniforms.values(), self.push_constants]
        return [member for block in blocks if block for member in block.members]


def reflect(code: bytes) -> Interface:
    """The interface of a SPIR-V module that still has its debug names."""
    if len(code) % 4 or len(code) < 4 * _HEADER_WORDS or memoryview(code).cast("I")[0] != _MAGIC:
        raise InputError("these bytes are not SPIR-V.")
    if memoryview(code).cast("I")[-1] != _FUNCTION_END:
        raise InputError(_DAMAGED)
    try:
        return _Module(code).interface
    except (LookupError, TypeError, struct.error):
        raise InputError(_DAMAGED) from None


def _declarations(code: bytes) -> Iterator[tuple[int, list[int]]]:
    words = memoryview(code).cast("I")
    position, end, first_function = _HEADER_WORDS, len(words), _Op.FUNCTION
    while position < end:
        length, opcode = divmod(words[position], 1 << 16)
        if length == 0 or position + length > end:
            raise InputError(_DAMAGED)
        if opcode == first_function:
            return
        if opcode in _OPCODES_READ:
            yield opcode, words[position + 1 : position + length].tolist()
        position += length


def _as_bytes(words: list[int]) -> bytes:
    return struct.pack(f"<{len(words)}I", *words)


def _as_string(words: list[int]) -> str:
    return _as_bytes(words).partition(b"\0")[0].decode(errors="replace")


class _Module:
    """One pass over the declarations, which SPIR-V orders so that uses follow definitions."""

    def __init__(self, code: bytes) -> None:
        self.interface = Interface()
        # Names and decorations are keyed by id, or by (struct id, member index).
        # Most names are those of local variables, so each stays encoded until it is wanted.
        self._names: dict[Any, list[int]] = {}
        self._decorations: dict[Any, dict[int, int]] = defaultdict(dict)
        self._formats: dict[int, str] = {}
        self._types: dict[int, tuple[int, list[int]]] = {}
        self._integers: dict[int, int] = {}
        for opcode, operands in _declarations(code):
            self._declare(opcode, operands)

    def _declare(self, opcode: int, operands: list[int]) -> None:
        match opcode, operands:  # the most frequent first
            case _Op.NAME, [target, *name]:
                self._names[target] = name
            case _Op.CONSTANT, [_, result, value]:
                self._integers[result] = value
            case _Op.DECORATE, [target, decoration, *value]:
                self._decorations[target][decoration] = value[0] if value else 1
            case _Op.MEMBER_DECORATE, [target, member, decoration, *value]:
                self._decorations[target, member][decoration] = value[0] if value else 1
            case _Op.MEMBER_NAME, [target, member, *name]:
                self._names[target, member] = name
            case _Op.CAPABILITY, [capability]:
                self.interface.capabilities.add(capability)
            case _Op.ENTRY_POINT, [model, _, *name] if model == _COMPUTE_MODEL:
                self.interface.entry_points.add(_as_string(name))
            case _Op.SPEC_CONSTANT_COMPOSITE, [_, result, *parts]:
                if self._decorations[result].get(_Decoration.BUILT_IN) == _WORKGROUP_SIZE_BUILT_IN:
                    ids = [self._decorations[part].get(_Decoration.SPEC_ID) for part in parts]
                    self.interface.local_size_ids = tuple(ids)
            case _Op.EXECUTION_MODE, [_, mode, *size] if mode == _LOCAL_SIZE_MODE:
                self.interface.local_size = tuple(size)
            case _Op.TYPE_BOOL, [result]:
                self._formats[result] = "I"
            case _Op.TYPE_INT, [result, bits, signed]:
                self._formats[result] = {8: "Bb", 16: "Hh", 32: "Ii", 64: "Qq"}[bits][signed]
            case _Op.TYPE_FLOAT, [result, bits]:
                self._formats[result] = {16: "e", 32: "f", 64: "d"}[bits]
            case _Op.SPEC_CONSTANT | _Op.SPEC_CONSTANT_TRUE | _Op.SPEC_CONSTANT_FALSE, _:
                self._declare_constant(opcode, *operands)
            case _Op.VARIABLE, [pointer, result, storage, *_] if storage in tuple(_Storage):
                self._declare_block(result, storage, self._types[pointer][1][1])
            case _, [result, *rest] if opcode in _COMPOSITE_TYPES:
                self._types[result] = opcode, rest

    def _name(self, key: Any) -> str:
        return _as_string(self._names.get(key, []))

    def _declare_constant(self, opcode: int, kind: int, result: int, *words: int) -> None:
        format_ = self._formats[kind]
        default = opcode == _Op.SPEC_CONSTANT_TRUE
        if words:
            (default,) = struct.unpack_from(f"<{format_}", _as_bytes(list(words)))
        number = self._decorations[result].get(_Decoration.SPEC_ID)
        if number is not None and result in self._names:
            self.interface.constants[self._name(result)] = Constant(number, format_, default)

    def _declare_block(self, variable: int, storage: int, block: int) -> None:
        slot = self._decorations[variable].get(_Decoration.BINDING, 0)
        is_block = storage != _Storage.OPAQUE and self._types[block][0] == _Op.TYPE_STRUCT
        if not is_block or self._decorations[variable].get(_Decoration.DESCRIPTOR_SET):
            raise UnsupportedError(
                f"binding {slot} is not a single buffer or uniform block in descriptor set 0."
            )
        if storage == _Storage.PUSH_CONSTANT:
            self.interface.push_constants = self._parameters(block)
        elif (
            storage == _Storage.UNIFORM and _Decoration.BUFFER_BLOCK not in self._decorations[block]
        ):
            self.interface.uniforms[slot] = self._parameters(block)
        else:
            members = self._types[block][1]
            read_only = _Decoration.NON_WRITABLE in self._decorations[variable] or all(
                _Decoration.NON_WRITABLE in self._decorations[block, i] for i in range(len(members))
            )
            name = self._name(variable) or self._name((block, 0)) or f"binding_{slot}"
            self.interface.buffers[name] = Binding(slot, not read_only)
            if element := self._element(members[0]):
                self.interface.elements[name] = element

    def _element(self, kind: int) -> str | None:
        """The format of the scalars in an open array, unless it holds structs."""
        if self._types.get(kind, (None,))[0] != _Op.TYPE_RUNTIME_ARRAY:
            return None
        while kind in self._types and self._types[kind][0] != _Op.TYPE_STRUCT:
            kind = self._types[kind][1][0]
        return self._formats.get(kind)

    def _parameters(self, block: int) -> Parameters:
        members = []
        for index, kind in enumerate(self._types[block][1]):
            name = self._name((block, index)) or f"member_{index}"
            start = self._decorations[block, index][_Decoration.OFFSET]
            format_, offsets = self._scalars(kind, name)
            placed = tuple(start + offset for offset in offsets)
            members.append(Member(name, format_, placed, kind in self._formats))
        return Parameters(members)

    def _scalars(self, kind: int, name: str) -> tuple[str, list[int]]:
        """The format and the byte offsets of the scalars that a type is made of."""
        if kind in self._formats:
            return self._formats[kind], [0]
        match self._types[kind]:
            case _Op.TYPE_VECTOR, [element, length]:
                format_ = self._formats[element]
                return format_, [lane * struct.calcsize(f"<{format_}") for lane in range(length)]
            case _Op.TYPE_ARRAY, [element, length] if length in self._integers:
                format_, inner = self._scalars(element, name)
                stride = self._decorations[kind][_Decoration.ARRAY_STRIDE]
                starts = range(0, self._integers[length] * stride, stride)
                return format_, [start + offset for start in starts for offset in inner]
        raise UnsupportedError(f"parameter '{name}' is not a scalar, a vector or an array of them.")
