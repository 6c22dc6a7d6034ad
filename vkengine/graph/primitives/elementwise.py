"""The primitive behind every elementwise function and every fused chain of them."""

from typing import NamedTuple

from vkengine.core.shapes import broadcast_shapes
from vkengine.graph.ir import Operand, Spec
from vkengine.kernels.elementwise import evaluate, result_order
from vkengine.kernels.formula import Formula
from vkengine.kernels.plan import Plan
from vkengine.runtime.tensor import Tensor


class Elementwise(NamedTuple):
    formula: Formula

    def infer(self, *inputs: Operand) -> Spec:
        shape = broadcast_shapes([x.shape for x in inputs], self.formula.terms[-1].op)
        return Spec(shape, self.formula.dtype)

    def lower(self, plan: Plan, out: Spec, *inputs: Tensor) -> Tensor:
        result = plan.empty(*out, result_order(out.shape, inputs))
        evaluate(plan, self.formula, inputs, result)
        return result
