"""8-bit weights, and products of 8-bit integers. The front end has checked their inputs."""

from typing import NamedTuple

from vkengine.compiler.ir import Operand, Spec
from vkengine.compiler.primitives.matmul import Conv, MatMul
from vkengine.core import dtypes
from vkengine.core.attributes import Window
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.formula import Formula
from vkengine.kernels.movement.chunks import widest_chunk
from vkengine.kernels.quantized.integers import integer_convolve, integer_matmul
from vkengine.runtime.memory.tensor import Tensor


class KeepSmall(NamedTuple):
    """Its input, unchanged. Constant folding stops here, so what follows is never stored."""

    @property
    def keeps_inputs_small(self) -> bool:
        return True

    def infer(self, x: Operand) -> Spec:
        return Spec(x.shape, x.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, x: Tensor) -> Tensor:
        return x


class IntegerMatMul(NamedTuple):
    """`(a - a_zero) @ (b - b_zero) + bias` in int32. The last three broadcast to the result.

    An `epilogue` is as in `MatMul`, and may end in codes.
    """

    epilogue: Formula | None = None

    def in_floats(self) -> MatMul:
        return MatMul()

    def infer(self, a: Operand, b: Operand, *others: Operand) -> Spec:
        return Spec(self.in_floats().infer(a, b).shape, dtypes.INT32)

    def lower(
        self, builder: KernelBuilder, out: Spec, a: Tensor, b: Tensor, *others: Tensor
    ) -> Tensor:
        result = builder.empty(*out)
        integer_matmul(builder, a, b, result, self.epilogue, others)
        return result


class IntegerConv(NamedTuple):
    """As `IntegerMatMul`. The image has one zero point, and each filter may have its own."""

    window: Window
    groups: int
    epilogue: Formula | None = None

    def in_floats(self) -> Conv:
        return Conv(self.window, self.groups)

    def infer(self, x: Operand, weights: Operand, *others: Operand) -> Spec:
        return Spec(self.in_floats().infer(x, weights).shape, dtypes.INT32)

    def lower(
        self, builder: KernelBuilder, out: Spec, x: Tensor, weights: Tensor, *others: Tensor
    ) -> Tensor:
        # Padded channels let the next convolution read this result as it is.
        pad_to = chunk if out.shape[1] > (chunk := widest_chunk(out.dtype)) else 1
        result = builder.empty(*out, (0, *range(2, x.ndim), 1), pad_to)
        integer_convolve(builder, x, weights, result, *self, others)
        return result
