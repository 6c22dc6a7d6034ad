"""Vectors whose elements follow from their positions."""

from typing import NamedTuple

from vkengine.compiler.ir import Operand, Spec
from vkengine.core.dtypes import DType
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.indexing.sequences import iota, random
from vkengine.runtime.memory.tensor import Tensor


class Iota(NamedTuple):
    """The integers from 0 up to `length`."""

    length: int
    dtype: DType

    def infer(self) -> Spec:
        return Spec((self.length,), self.dtype)

    def lower(self, builder: KernelBuilder, out: Spec) -> Tensor:
        result = builder.empty(*out)
        iota(builder, result)
        return result


class Random(NamedTuple):
    """Float32 that is uniform in [0, 1) or `normal`, or integers from `low` up to `high`.

    It is a pure function of its input, which holds a seed and the number of a draw.
    """

    length: int
    dtype: DType
    skipped_draws: int = 0
    normal: bool = False
    low: int = 0
    high: int = 0

    def infer(self, state: Operand) -> Spec:
        return Spec((self.length,), self.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, state: Tensor) -> Tensor:
        result = builder.empty(*out)
        random(builder, state, self.skipped_draws, self.normal, self.low, self.high, result)
        return result
