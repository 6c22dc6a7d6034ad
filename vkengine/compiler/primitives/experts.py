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

    names: tuple[str, ...]  # the shaders' names for the inputs after x; "b" and any "scales" lead
    repeats: int
    blocks: Blocks | None  # None if the weights are floats
    half: bool = False

    @property
    def operands(self) -> int:
        """Those whose values must fit float16 for `half`: x, the weights and any scales."""
        return 2 if self.blocks is None else 3

    def infer(self, x: Operand, weights: Operand, *_: Operand) -> Spec:
        return Spec((x.shape[0] * self.repeats, weights.shape[1]), x.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, x: Tensor, *others: Tensor) -> Tensor:
        result = builder.empty(*out)
        named = dict(zip(self.names, others, strict=True))
        expert_matmul(builder, x, result, named, self.blocks, self.half)
        return result
