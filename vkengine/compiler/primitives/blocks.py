"""Primitives for weights that are quantized in blocks. The front end has checked their inputs."""

from typing import NamedTuple

from vkengine.compiler.ir import Operand, Spec
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.movement.copy import contiguous, dense_copy
from vkengine.kernels.quantized.blocks import block_matvec, unpack_blocks
from vkengine.runtime.memory.tensor import Tensor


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
