"""Memory with an element type and a layout: what kernels read and write."""

from collections.abc import Sequence
from math import prod
from typing import Any, Protocol

from vkengine.core.dtypes import DType
from vkengine.core.layout import Layout, Shape
from vkengine.runtime.memory.blocks import Block


class Memory(Protocol):
    """A pool's buffer, or a `Region`."""

    block: Block
    offset: int
    version: int
    reports: tuple[Any, ...]

    @property
    def nbytes(self) -> int: ...


class Region:
    """Memory that it does not own. Until it has a place, it stands in for some during lowering."""

    block: Block
    offset: int
    version = 0
    is_scratch = False  # whether it starts each run with nothing of value in it
    reports: tuple[Any, ...] = ()

    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes

    @staticmethod
    def within(memory: Memory, start: int, nbytes: int) -> "Region":
        region = Region(nbytes)
        region.block, region.offset = memory.block, memory.offset + start
        return region


class Tensor:
    __slots__ = ("dtype", "layout", "memory", "shape")

    def __init__(self, memory: Memory, dtype: DType, layout: Layout) -> None:
        self.memory = memory
        self.dtype = dtype
        self.layout = layout
        self.shape = layout.shape

    @property
    def strides(self) -> Shape:
        return self.layout.strides

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    @property
    def reports(self) -> tuple[Any, ...]:
        return self.memory.reports

    def view(self, layout: Layout) -> "Tensor":
        return Tensor(self.memory, self.dtype, layout)

    def permute(self, axes: Sequence[int]) -> "Tensor":
        return self.view(self.layout.permute(axes))

    def slice(self, axis: int, start: int, count: int, step: int = 1) -> "Tensor":
        return self.view(self.layout.slice(axis, start, count, step))

    def broadcast(self, shape: Shape) -> "Tensor":
        return self if shape == self.shape else self.view(self.layout.broadcast(shape))

    def __repr__(self) -> str:
        return f"Tensor({self.dtype}, {self.layout})"
