"""Primitives for quantized models. The front end has checked their inputs."""

from math import prod
from typing import NamedTuple

from vkengine.compiler.ir import Operand, Spec
from vkengine.core import dtypes
from vkengine.core.shapes import broadcast_shapes
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.movement.copy import reshape
from vkengine.kernels.quantized.integers import integer_matmul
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
    """`(a - a_zero) @ (b - b_zero)` in int32. Zeros may differ by row of a and by column of b."""

    def infer(self, a: Operand, b: Operand, a_zero: Operand, b_zero: Operand) -> Spec:
        batch = broadcast_shapes([a.shape[:-2], b.shape[:-2]], "matmul")
        return Spec((*batch, a.shape[-2], b.shape[-1]), dtypes.INT32)

    def lower(
        self,
        builder: KernelBuilder,
        out: Spec,
        a: Tensor,
        b: Tensor,
        a_zero: Tensor,
        b_zero: Tensor,
    ) -> Tensor:
        *batch, rows, columns = out.shape
        depth, count = a.shape[-1], prod(batch)
        # A batch that shares one b is a single tall matrix, which fills tiles better.
        stacks, height = (1, count * rows) if b.ndim == b_zero.ndim == 2 else (count, rows)

        def stacked(tensor: Tensor, width: int) -> Tensor:
            return reshape(
                builder, tensor.broadcast((*batch, rows, width)), (stacks, height, width)
            )

        def repeated(tensor: Tensor, length: int) -> Tensor:
            shape = (
                (length, columns) if stacks == 1 and tensor.ndim == 2 else (*batch, length, columns)
            )
            return reshape(builder, tensor.broadcast(shape), (stacks, length, columns))

        result = builder.empty(*out)
        operands = stacked(a, depth), repeated(b, depth), stacked(a_zero, 1), repeated(b_zero, 1)
        integer_matmul(builder, *operands, stacked(result, columns))
        return result
