"""Products with weights that are quantized in blocks. The front end has checked their inputs."""

from collections.abc import Sequence
from typing import NamedTuple

from vkengine.compiler.ir import Operand, Spec
from vkengine.core.dtypes import FLOAT16
from vkengine.core.integers import round_up
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.formula import Formula
from vkengine.kernels.matmul.blocks import block_matmul, pack_codes, pack_table, strips_shape
from vkengine.kernels.matmul.tiles import CHUNK_BYTES
from vkengine.kernels.matmul.weights import WIDEST_STRIP, Blocks, Weights
from vkengine.kernels.movement.copy import contiguous, dense_copy
from vkengine.runtime.memory.tensor import Tensor

__all__ = ["BlockMatMul", "Blocks", "PackBlockCodes", "PackBlockTable"]


class BlockMatMul(NamedTuple):
    """`x @ weights.T`, from codes (columns, bytes), and scales and zeros (columns, blocks).

    Empty zeros stand for the middle of the codes' range. `epilogue` and `half` are as in `MatMul`.
    With `packed`, the weights come from `PackBlockCodes` and `PackBlockTable`.
    """

    blocks: Blocks
    columns: int
    epilogue: Formula | None = None
    half: bool = False
    packed: bool = False

    @property
    def operands(self) -> int:
        """Those whose values must fit float16 for `half`: x, the codes and the scales."""
        return 3

    def infer(self, x: Operand, *_: Operand) -> Spec:
        return Spec((*x.shape[:-1], self.columns), x.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, x: Tensor, *others: Tensor) -> Tensor:
        result = builder.empty(*out)
        weights, extras = self.weights(builder, others[:3]), others[3:]
        block_matmul(builder, x, weights, result, self.epilogue, extras, self.half)
        return result

    def weights(self, builder: KernelBuilder, tensors: Sequence[Tensor]) -> Weights:
        named = zip(("b", "scales", "zeros"), tensors, strict=True)
        return Weights(
            {n: _aligned(builder, x) for n, x in named if x.size}, self.packed, self.blocks
        )


class PackBlockCodes(NamedTuple):
    """Codes for matrix units, which no other kernel can read."""

    bits: int

    def infer(self, codes: Operand) -> Spec:
        return Spec(strips_shape(codes.shape, self.bits), codes.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, codes: Tensor) -> Tensor:
        result = builder.empty(*out)
        pack_codes(builder, _aligned(builder, codes), self.bits, result)
        return result


class PackBlockTable(NamedTuple):
    """The scales or zeros that go with `PackBlockCodes`."""

    def infer(self, table: Operand) -> Spec:
        return Spec((round_up(table.shape[0], WIDEST_STRIP), table.shape[1]), FLOAT16)

    def lower(self, builder: KernelBuilder, out: Spec, table: Tensor) -> Tensor:
        result = builder.empty(*out)
        pack_table(builder, table, result)
        return result


def _aligned(builder: KernelBuilder, tensor: Tensor) -> Tensor:
    """In C order, and fit for the widest loads."""
    if tensor.layout.offset * tensor.dtype.itemsize % CHUNK_BYTES == 0:
        return contiguous(builder, tensor)
    return dense_copy(builder, tensor)
