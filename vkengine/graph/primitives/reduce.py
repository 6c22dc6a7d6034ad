"""Primitives that combine the elements along axes."""

from typing import NamedTuple

from vkengine.core import dtypes
from vkengine.graph.ir import Operand, Spec
from vkengine.kernels.plan import Plan
from vkengine.kernels.reduce import reduce
from vkengine.kernels.teams import accumulator
from vkengine.runtime.tensor import Tensor


class Reduce(NamedTuple):
    """The result keeps the reduced axes, with size 1. Integer sums and products have 64 bits."""

    op: str  # sum, prod, max, min; mean, of floats; argmax or argmin, along one axis
    axes: tuple[int, ...]  # ascending

    def infer(self, x: Operand) -> Spec:
        shape = tuple([1 if axis in self.axes else size for axis, size in enumerate(x.shape)])
        if self.op in ("argmax", "argmin"):
            return Spec(shape, dtypes.INT64)
        widens = self.op in ("sum", "prod") and x.dtype.kind != "f"
        return Spec(shape, accumulator(x.dtype) if widens else x.dtype)

    def lower(self, plan: Plan, out: Spec, x: Tensor) -> Tensor:
        result = plan.empty(*out, x.layout.order())
        reduce(plan, self.op, x, self.axes, result)
        return result
