"""The primitives of support vector machines. The front end has checked their inputs."""

from typing import NamedTuple

from vkengine.compiler.ir import Operand, Spec
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.reduction.pairs import couple, squared_distances
from vkengine.runtime.memory.tensor import Tensor


class SquaredDistances(NamedTuple):
    """From each row of one matrix to each row of another."""

    def infer(self, a: Operand, b: Operand) -> Spec:
        return Spec((a.shape[0], b.shape[0]), a.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, a: Tensor, b: Tensor) -> Tensor:
        result = builder.empty(*out)
        squared_distances(builder, a, b, result)
        return result


class Couple(NamedTuple):
    """For each of (rows, classes, classes) quadratic forms, the probabilities at its minimum."""

    def infer(self, forms: Operand) -> Spec:
        return Spec(forms.shape[:2], forms.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, forms: Tensor) -> Tensor:
        result = builder.empty(*out)
        couple(builder, forms, result)
        return result
