"""Primitives for quantized models. The front end has checked their inputs."""

from math import prod
from typing import NamedTuple

from vkengine.compiler.ir import Operand, Spec
from vkengine.core import dtypes
from vkengine.core.shapes import broadcast_shapes
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.movement.copy import contiguous, dense_copy, reshape
from vkengine.kernels.quantized.integers import block_matvec, integer_matmul, unpack_blocks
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


class UnpackBlocks(NamedTuple):
    """Weights from codes (rows, blocks, bytes), with scales and any zeros as (rows, blocks)."""

    bits: int

    @property
    def keeps_inputs_small(self) -> bool:
        return True

    def infer(self, codes: Operand, scales: Operand, *_: Operand) -> Spec:
        rows, blocks, block_bytes = codes.shape
        return Spec((rows, blocks * block_bytes * 8 // self.bits), scales.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, *weights: Tensor) -> Tensor:
        result = builder.empty(*out)
        unpack_blocks(builder, self.bits, [_aligned(builder, tensor) for tensor in weights], result)
        return result


class BlockMatVec(NamedTuple):
    """A few vectors times the transpose of the weights that `UnpackBlocks` would make."""

    bits: int

    def infer(self, x: Operand, codes: Operand, *_: Operand) -> Spec:
        return Spec((x.shape[0], codes.shape[0]), x.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, x: Tensor, *weights: Tensor) -> Tensor:
        result = builder.empty(*out)
        x, *aligned = (_aligned(builder, tensor) for tensor in (x, *weights))
        block_matvec(builder, self.bits, x, aligned, result)
        return result


def _aligned(builder: KernelBuilder, tensor: Tensor) -> Tensor:
    """In C order, and fit for 16-byte loads."""
    if tensor.layout.offset * tensor.dtype.itemsize % 16 == 0:
        return contiguous(builder, tensor)
    return dense_copy(builder, tensor)
