"""A product of weights, with the neighbours that a matrix-vector kernel can take over."""

from collections.abc import Sequence
from typing import NamedTuple

from vkengine.compiler.ir import Operand, Spec
from vkengine.compiler.primitives.blocks import BlockMatMul
from vkengine.compiler.primitives.matmul import MatMul
from vkengine.compiler.primitives.rows import Normalize
from vkengine.core.dtypes import DType
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.matmul import vectors
from vkengine.runtime.memory.tensor import Tensor


class Projection(NamedTuple):
    """`product(norm(x))`. Its inputs are x, the norm's gain and shift if any, and the product's.

    With a `partner_dtype` it is gated: the weights have twice the result's columns, and the second
    half gives the epilogue's one extra input. Few rows take one kernel. Many take one for each
    part, with the dtypes that were chosen for them.
    """

    product: MatMul | BlockMatMul
    columns: int
    norm: Normalize | None = None
    norm_extras: int = 0
    norm_dtype: DType | None = None
    partner_dtype: DType | None = None

    def infer(self, x: Operand, *_: Operand) -> Spec:
        return Spec((*x.shape[:-1], self.columns), x.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, x: Tensor, *others: Tensor) -> Tensor:
        affine, operands = others[: self.norm_extras], others[self.norm_extras :]
        count = 1 if isinstance(self.product, MatMul) else 3
        stored, extras = operands[:count], operands[count:]
        gated, weights = self.partner_dtype is not None, self.product.weights(builder, stored)
        if weights is not None and not (
            vectors.suits(builder, x, self.columns)
            and (not gated or vectors.can_gate(builder, x, weights, self.columns))
        ):
            weights = None
        norm = None
        if self.norm is not None and self.norm_dtype is not None:
            if weights and vectors.suits(builder, x, self.columns, vectors.MOST_NORMALISED_ROWS):
                norm = vectors.Norm(self.norm.centred, self.norm.epsilon, *affine)
            else:
                x = self.norm.lower(builder, Spec(x.shape, self.norm_dtype), x, *affine)
        if weights is not None:
            result = builder.empty(*out)
            vectors.matvec(builder, x, weights, result, self.product.epilogue, extras, norm, gated)
            return result
        if self.partner_dtype is None:
            return self.product.lower(builder, out, x, *operands)
        plain = Projection(self.product._replace(epilogue=None), self.columns)
        partner = plain.lower(
            builder, Spec(out.shape, self.partner_dtype), x, *self._half(stored, 1)
        )
        gate = Projection(self.product, self.columns)
        return gate.lower(builder, out, x, *self._half(stored, 0), partner)

    def _half(self, weights: Sequence[Tensor], which: int) -> tuple[Tensor, ...]:
        axis = 1 if isinstance(self.product, MatMul) else 0
        return tuple([x.slice(axis, which * self.columns, self.columns) for x in weights])
