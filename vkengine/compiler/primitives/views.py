"""Primitives that only change a layout. The front end has checked their attributes."""

from typing import NamedTuple, TypeAlias

from vkengine.compiler.ir import Operand, Spec
from vkengine.core.layout import Layout, Shape
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.movement.copy import reshape
from vkengine.runtime.memory.tensor import Tensor


class Reshape(NamedTuple):
    """Copies where the strides allow no view."""

    shape: Shape

    def infer(self, x: Operand) -> Spec:
        return Spec(self.shape, x.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, x: Tensor) -> Tensor:
        return reshape(builder, x, self.shape)


class Permute(NamedTuple):
    axes: tuple[int, ...]

    def infer(self, x: Operand) -> Spec:
        return Spec(tuple([x.shape[axis] for axis in self.axes]), x.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, x: Tensor) -> Tensor:
        return x.permute(self.axes)

    def inverse(self) -> "Permute":
        return Permute(tuple(self.axes.index(axis) for axis in range(len(self.axes))))


class Slice(NamedTuple):
    axis: int
    start: int
    length: int
    step: int = 1

    def infer(self, x: Operand) -> Spec:
        return Spec((*x.shape[: self.axis], self.length, *x.shape[self.axis + 1 :]), x.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, x: Tensor) -> Tensor:
        return x.slice(*self)


class Broadcast(NamedTuple):
    shape: Shape

    def infer(self, x: Operand) -> Spec:
        return Spec(self.shape, x.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, x: Tensor) -> Tensor:
        return x.broadcast(self.shape)


View: TypeAlias = Reshape | Permute | Slice | Broadcast


def viewed(layout: Layout, view: View) -> Layout | None:
    """The layout of a view, or None if it takes a copy."""
    match view:
        case Reshape(shape):
            return layout.reshape(shape)
        case Permute(axes):
            return layout.permute(axes)
        case Slice():
            return layout.slice(*view)
        case Broadcast(shape):
            return layout.broadcast(shape)
