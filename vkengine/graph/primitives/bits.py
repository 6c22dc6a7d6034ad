"""The same bits under another type."""

from typing import NamedTuple

from vkengine.core.dtypes import DType
from vkengine.graph.ir import Operand, Spec
from vkengine.kernels.copy import contiguous
from vkengine.kernels.plan import Plan
from vkengine.runtime.tensor import Tensor


class Reinterpret(NamedTuple):
    """Both types are named, and equally wide, since a program may store floats in another width."""

    source: DType
    target: DType

    def infer(self, x: Operand) -> Spec:
        return Spec(x.shape, self.target)

    def lower(self, plan: Plan, out: Spec, x: Tensor) -> Tensor:
        exact = contiguous(plan, x, self.source)
        return contiguous(plan, Tensor(exact.memory, self.target, exact.layout), out.dtype)
