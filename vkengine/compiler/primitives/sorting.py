"""Primitives that compare elements. NaN counts as the largest value, and -0 equals 0."""

from typing import NamedTuple

from vkengine.compiler.ir import Operand, Spec
from vkengine.core import dtypes
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.indexing.sort import argsort, search
from vkengine.runtime.memory.tensor import Tensor


class Sort(NamedTuple):
    """The positions of the first `kept` elements, in stable order, along the last axis."""

    kept: int
    descending: bool

    def infer(self, x: Operand) -> Spec:
        return Spec((*x.shape[:-1], self.kept), dtypes.INT64)

    def lower(self, builder: KernelBuilder, out: Spec, x: Tensor) -> Tensor:
        result = builder.empty(*out)
        argsort(builder, x, self.descending, result)
        return result


class Search(NamedTuple):
    """Where elements belong in a sorted vector of their dtype: before equal ones, or `right`."""

    right: bool

    def infer(self, ascending: Operand, x: Operand) -> Spec:
        return Spec(x.shape, dtypes.INT64)

    def lower(self, builder: KernelBuilder, out: Spec, ascending: Tensor, x: Tensor) -> Tensor:
        result = builder.empty(*out)
        search(builder, ascending, x, self.right, result)
        return result
