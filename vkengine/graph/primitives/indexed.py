"""Primitives that move elements to or from places given by data."""

from typing import NamedTuple

from vkengine.core.dtypes import DType
from vkengine.core.layout import Shape
from vkengine.core.shapes import broadcast_shapes
from vkengine.graph.ir import Operand, Spec
from vkengine.kernels.indexed import gather, iota
from vkengine.kernels.plan import Plan
from vkengine.runtime.tensor import Tensor


class Iota(NamedTuple):
    """The integers from 0 up to `length`."""

    length: int
    dtype: DType

    def infer(self) -> Spec:
        return Spec((self.length,), self.dtype)

    def lower(self, plan: Plan, out: Spec) -> Tensor:
        result = plan.empty(*out)
        iota(plan, result)
        return result


class Gather(NamedTuple):
    """NumPy's `take_along_axis`. An index out of range gives zero, and is a fault if `checked`."""

    axis: int
    checked: bool = False

    def infer(self, table: Operand, indices: Operand) -> Spec:
        row = resized(table.shape, self.axis, 1)
        return Spec(broadcast_shapes([row, indices.shape], "take_along_axis"), table.dtype)

    def lower(self, plan: Plan, out: Spec, table: Tensor, indices: Tensor) -> Tensor:
        result = plan.empty(*out)
        gather(plan, table, indices, self.axis, result)
        return result


def resized(shape: Shape, axis: int, *sizes: int) -> Shape:
    """`shape` with any number of sizes in the place of one axis."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])
