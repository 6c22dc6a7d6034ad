"""Primitives that move elements to or from places given by data.

`blame` names a model's node. With it, an index out of range raises an error when the result
is read.
"""

from typing import NamedTuple

from vkengine.compiler.ir import Operand, Spec
from vkengine.core.dtypes import DType
from vkengine.core.layout import Shape
from vkengine.core.shapes import broadcast_shapes
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.elementwise.evaluate import result_order
from vkengine.kernels.indexing.indexed import gather, resolve, scatter
from vkengine.kernels.movement.copy import dense_copy
from vkengine.runtime.memory.tensor import Tensor


class Gather(NamedTuple):
    """NumPy's `take_along_axis`, except that an index out of range gives zero."""

    axis: int
    blame: str | None = None

    def infer(self, table: Operand, indices: Operand) -> Spec:
        row = resized(table.shape, self.axis, 1)
        return Spec(broadcast_shapes([row, indices.shape], "take_along_axis"), table.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, table: Tensor, indices: Tensor) -> Tensor:
        result = builder.empty(*out)
        gather(builder, table, indices, self.axis, result, self.blame)
        return result


class Resolve(NamedTuple):
    """Indices counted from the start of an axis. Those out of range become negative.

    As int64, they are so far below zero that a flat index made with them is out of range too.
    """

    length: int
    dtype: DType
    blame: str | None = None

    def infer(self, indices: Operand) -> Spec:
        return Spec(indices.shape, self.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, indices: Tensor) -> Tensor:
        result = builder.empty(*out)
        resolve(builder, indices, self.length, result, self.blame)
        return result


class Scatter(NamedTuple):
    """A table with values written along an axis, at resolved int32 indices that do not repeat."""

    axis: int

    def infer(self, table: Operand, indices: Operand, values: Operand) -> Spec:
        return Spec(table.shape, table.dtype)

    def lower(
        self, builder: KernelBuilder, out: Spec, table: Tensor, indices: Tensor, values: Tensor
    ) -> Tensor:
        table = dense_copy(builder, table, out.dtype, result_order(out.shape, [table]))
        scatter(builder, values, indices, self.axis, table)
        return table


def resized(shape: Shape, axis: int, *sizes: int) -> Shape:
    """`shape` with any number of sizes in the place of one axis."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])
