"""Rotary embedding and a decoder's cache, on (batch, heads, positions, depth).

Tables of cosines and sines broadcast against the first three axes. They have an entry for each
pair that turns, or for each of its elements. The front end has checked the inputs.
"""

from typing import NamedTuple

from vkengine.compiler.ir import Operand, Spec
from vkengine.kernels.attention.rotary import Rotation, write_heads
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.movement.copy import extended
from vkengine.runtime.memory.tensor import Tensor

__all__ = ["AppendRotated", "GrowCache", "Rotate", "Rotation", "WriteCache"]

POSITIONS = 2  # the axis


class Rotate(NamedTuple):
    rotation: Rotation

    def infer(self, x: Operand, cos: Operand, sin: Operand) -> Spec:
        return Spec(x.shape, x.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, x: Tensor, *tables: Tensor) -> Tensor:
        result = builder.empty(*out, (0, 2, 1, 3))  # as projections leave it
        write_heads(builder, x, result, self.rotation, tables)
        return result


class AppendRotated(NamedTuple):
    """The concatenation of a past and of what `Rotate` makes of the other inputs."""

    rotation: Rotation

    @property
    def append_axis(self) -> int:
        return POSITIONS

    def infer(self, past: Operand, new: Operand, *tables: Operand) -> Spec:
        batch, heads, length, depth = past.shape
        return Spec((batch, heads, length + new.shape[POSITIONS], depth), past.dtype)

    def lower(
        self, builder: KernelBuilder, out: Spec, past: Tensor, new: Tensor, *tables: Tensor
    ) -> Tensor:
        result = extended(builder, past, out, POSITIONS)
        room = result.slice(POSITIONS, past.shape[POSITIONS], new.shape[POSITIONS])
        write_heads(builder, new, room, self.rotation, tables)
        return result


class WriteCache(NamedTuple):
    """A past made `length` long, with new entries from each sequence's start on.

    With a `rotation`, tables follow the starts, and the new entries are rotated first.
    """

    length: int
    rotation: Rotation | None = None

    def infer(self, past: Operand, *_: Operand) -> Spec:
        batch, heads, _length, depth = past.shape
        return Spec((batch, heads, self.length, depth), past.dtype)

    def lower(
        self, builder: KernelBuilder, out: Spec, past: Tensor, new: Tensor, *others: Tensor
    ) -> Tensor:
        result, (starts, *tables) = extended(builder, past, out, POSITIONS), others
        write_heads(builder, new, result, self.rotation, tables, starts, past.shape[POSITIONS])
        return result


class GrowCache(WriteCache):
    """One that is longer than its past, and so may share its memory.

    In a padded batch, a short sequence's new entries then go into the past's unused slots.
    """

    __slots__ = ()

    @property
    def append_axis(self) -> int:
        return POSITIONS
