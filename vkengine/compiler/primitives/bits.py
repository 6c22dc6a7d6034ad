"""The same bits under another type."""

from typing import NamedTuple

from vkengine.compiler.ir import Operand, Spec
from vkengine.core.dtypes import DType
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.movement.copy import contiguous
from vkengine.runtime.memory.tensor import Tensor


class Reinterpret(NamedTuple):
    """Both types are named, and equally wide, since a program may store floats in another width."""

    source: DType
    target: DType

    def infer(self, x: Operand) -> Spec:
        return Spec(x.shape, self.target)

    def lower(self, builder: KernelBuilder, out: Spec, x: Tensor) -> Tensor:
        exact = contiguous(builder, x, self.source)
        return contiguous(builder, Tensor(exact.memory, self.target, exact.layout), out.dtype)
