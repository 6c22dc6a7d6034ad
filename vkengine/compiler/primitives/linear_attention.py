"""Attention through a recurrent state. The front end has checked its inputs."""

from typing import NamedTuple

from vkengine.compiler.ir import Operand, Spec
from vkengine.core.dtypes import FLOAT32
from vkengine.core.integers import ceil_div
from vkengine.kernels.attention.linear import attend_linearly
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.runtime.memory.tensor import Tensor


class LinearAttention(NamedTuple):
    """The last state, and after it the outputs, as (rows, batch, heads, value depth) in float32.

    Apply it in full precision, as errors in the state would add up.
    """

    optional: tuple[str, ...]  # the shader's names for the inputs after the first three
    scale: float
    history: bool  # whether the state of each step comes last

    def infer(self, q: Operand, k: Operand, v: Operand, *_: Operand) -> Spec:
        batch, length, heads, depth = v.shape
        rows = k.shape[3] + length * (ceil_div(q.shape[2], heads) + self.history * k.shape[3])
        return Spec((rows, batch, heads, depth), FLOAT32)

    def lower(self, builder: KernelBuilder, out: Spec, *inputs: Tensor) -> Tensor:
        result = builder.empty(*out)
        named = dict(zip(("q", "k", "v", *self.optional), inputs, strict=True))
        attend_linearly(builder, result, named, self.scale, self.history)
        return result
