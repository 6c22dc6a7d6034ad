"""The product of a mixture of experts. The front end has checked its inputs."""

from typing import NamedTuple

from vkengine.compiler.ir import Operand, Spec
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.matmul.experts import DEPTH_MULTIPLE, expert_matmul
from vkengine.kernels.matmul.weights import Blocks
from vkengine.runtime.memory.tensor import Tensor

__all__ = ["DEPTH_MULTIPLE", "Blocks", "ExpertMatMul"]


class ExpertMatMul(NamedTuple):
    """Each row of `x`, `repeats` times over, times the matrix that each repetition has chosen."""

    names: tuple[str, ...]  # the shaders' names for the inputs after x; the first is "b"
    repeats: int
    blocks: Blocks | None  # None if the weights are floats
    half: bool = False

    @property
    def operands(self) -> int:
        """Only x may be stored in float16. Weights are expanded in float32."""
        return 1

    def infer(self, x: Operand, weights: Operand, *_: Operand) -> Spec:
        return Spec((x.shape[0] * self.repeats, weights.shape[1]), x.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, x: Tensor, *others: Tensor) -> Tensor:
        result = builder.empty(*out)
        expert_matmul(builder, x, result, dict(zip(self.names, others, strict=True)), self.blocks)
        return result
