"""Products that read or write a rearranged tensor where it lies, in place of a copy."""

from typing import NamedTuple

from vkengine.compiler.ir import Operand, Spec
from vkengine.compiler.primitives.matmul import Conv, MatMul
from vkengine.core.dtypes import DType
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.matmul import rearranged
from vkengine.runtime.memory.tensor import Tensor


class Spread(NamedTuple):
    """A convolution whose channels, ordered as (down, across, feature), become blocks of pixels."""

    conv: Conv
    down: int
    across: int

    def infer(self, *inputs: Operand) -> Spec:
        (batch, channels, height, width), dtype = self.conv.infer(*inputs)
        features = channels // (self.down * self.across)
        return Spec((batch, features, height * self.down, width * self.across), dtype)

    def lower(self, builder: KernelBuilder, out: Spec, *inputs: Tensor) -> Tensor:
        result = builder.result(*out, (0, 2, 3, 1))
        shape = self.conv.infer(*inputs).shape

        def convolve(dtype: DType) -> Tensor:
            return self.conv.lower(builder, Spec(shape, dtype), *inputs)

        rearranged.spread(builder, convolve, self.down, self.across, result)
        return result


class GatheredProduct(NamedTuple):
    """A product whose rows are those of a matrix that the last input, of int32, numbers."""

    product: MatMul

    def infer(self, matrix: Operand, weights: Operand, *others: Operand) -> Spec:
        return Spec((*others[-1].shape[:-1], weights.shape[-1]), matrix.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, matrix: Tensor, *others: Tensor) -> Tensor:
        def multiply(rows: Tensor) -> Tensor:
            return self.product.lower(builder, out, rows, *others[:-1])

        return rearranged.on_rows(builder, multiply, matrix, others[-1])
