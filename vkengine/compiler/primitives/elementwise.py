"""The primitive behind every elementwise function and every fused chain of them."""

from typing import NamedTuple

from vkengine.compiler.ir import Operand, Spec
from vkengine.core.shapes import broadcast_shapes
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.formula import Formula
from vkengine.kernels.elementwise.evaluate import evaluate, result_order
from vkengine.runtime.memory.tensor import Tensor


class Elementwise(NamedTuple):
    formula: Formula

    def infer(self, *inputs: Operand) -> Spec:
        shape = broadcast_shapes([x.shape for x in inputs], self.formula.terms[-1].op)
        return Spec(shape, self.formula.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, *inputs: Tensor) -> Tensor:
        result = builder.result(*out, result_order(out.shape, inputs))
        evaluate(builder, self.formula, inputs, result)
        return result
