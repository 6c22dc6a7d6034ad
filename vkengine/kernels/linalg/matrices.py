"""Batches of real or complex matrices as the shaders of `shaders/linalg/` see them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from vkengine.core.layout import Layout
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.real import shader_for
from vkengine.kernels.movement.copy import copy
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

PANEL = 32  # Columns that are factored together: a row of them fits an invocation's registers.
MOST_THREADS, FEWEST_THREADS = 256, 32


@dataclass(frozen=True)
class Matrices:
    """A view of (matrices, rows, columns, parts), where the one or two parts are neighbours."""

    tensor: Tensor
    is_conjugate: bool = False

    @property
    def count(self) -> int:
        return self.tensor.shape[0]

    @property
    def rows(self) -> int:
        return int(self.tensor.shape[1])

    @property
    def columns(self) -> int:
        return int(self.tensor.shape[2])

    @property
    def parts(self) -> int:
        return self.tensor.shape[3]

    @property
    def T(self) -> "Matrices":
        return Matrices(self.tensor.permute([0, 2, 1, 3]), self.is_conjugate)

    @property
    def H(self) -> "Matrices":
        return Matrices(self.T.tensor, not self.is_conjugate)

    def __getitem__(self, slices: tuple[slice, slice]) -> "Matrices":
        tensor = self.tensor
        for axis, part in enumerate(slices, 1):
            kept = range(tensor.shape[axis])[part]
            tensor = tensor.slice(axis, kept.start, len(kept), kept.step)
        return Matrices(tensor, self.is_conjugate)

    def diagonal(self) -> "Matrices":
        """As one row."""
        (count, rows, _, parts), (apart, down, across, _), offset = self.tensor.layout
        layout = Layout((count, 1, rows, parts), (apart, 0, down + across, 1), offset)
        return Matrices(self.tensor.view(layout), self.is_conjugate)

    def like(self, builder: KernelBuilder, rows: int, columns: int) -> "Matrices":
        """As many new matrices of this type, row by row, with undefined contents."""
        return Matrices(builder.empty((self.count, rows, columns, self.parts), self.tensor.dtype))

    def assign(self, builder: KernelBuilder, source: "Matrices") -> "Matrices":
        copy(builder, source.tensor, self.tensor)
        return self

    def fill(self, builder: KernelBuilder, value: float) -> "Matrices":
        """Set every part of every element."""
        copy(builder, builder.table(np.full(1, value, self.tensor.dtype)), self.tensor)
        return self


def width_for(columns: int) -> int:
    """The shaders' WIDTH. There are few, since each costs pipelines."""
    return next(width for width in (4, 16, PANEL) if columns <= width)


def crowding(builder: KernelBuilder, x: Matrices) -> int:
    """The share of the registers that an element takes, beside a float32 on a roomy GPU."""
    return (
        x.parts * x.tensor.dtype.itemsize // 4 * (2 if builder.info.limits.registers <= 128 else 1)
    )


def panels(size: int) -> list[tuple[slice, slice]]:
    """The indices of each panel, and all those after it."""
    ends = [(start, min(start + PANEL, size)) for start in range(0, size, PANEL)]
    return [(slice(start, end), slice(end, None)) for start, end in ends]


def launch(
    builder: KernelBuilder,
    shader: str,
    groups: int,
    operands: dict[str, Matrices | Tensor],
    constants: dict[str, Any],
    params: dict[str, Any],
    products: int = 0,
) -> None:
    """The first operand gives the type. `products` counts multiplications for each matrix."""
    matrices = {name: x for name, x in operands.items() if isinstance(x, Matrices)}
    strides = {
        f"{name}_strides": (*x.tensor.strides[:3], -1 if x.is_conjugate else 1)
        for name, x in matrices.items()
    }
    first = next(iter(matrices.values()))
    builder.emit(
        Dispatch(
            shader_for(builder, shader, first.tensor.dtype),
            groups,
            {name: x.tensor if isinstance(x, Matrices) else x for name, x in operands.items()},
            {"PARTS": first.parts, **constants},
            params | strides,
            first.count * (2 * first.parts**2 * products),
        )
    )
