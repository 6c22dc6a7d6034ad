"""Primitives that compare elements. NaN counts as the largest value, and -0 equals 0."""

from typing import NamedTuple

from vkengine.core import dtypes
from vkengine.graph.ir import Operand, Spec
from vkengine.kernels.plan import Plan
from vkengine.kernels.sort import argsort, search
from vkengine.runtime.tensor import Tensor


class Sort(NamedTuple):
    """The positions of the first `kept` elements, in stable order, along the last axis."""

    kept: int
    descending: bool

    def infer(self, x: Operand) -> Spec:
        return Spec((*x.shape[:-1], self.kept), dtypes.INT64)

    def lower(self, plan: Plan, out: Spec, x: Tensor) -> Tensor:
        result = plan.empty(*out)
        argsort(plan, x, self.descending, result)
        return result


class Search(NamedTuple):
    """Where elements belong in a sorted vector of their dtype: before equal ones, or `right`."""

    right: bool

    def infer(self, ascending: Operand, x: Operand) -> Spec:
        return Spec(x.shape, dtypes.INT64)

    def lower(self, plan: Plan, out: Spec, ascending: Tensor, x: Tensor) -> Tensor:
        result = plan.empty(*out)
        search(plan, ascending, x, self.right, result)
        return result
