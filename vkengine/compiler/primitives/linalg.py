"""The steps of matrix factorizations that no other primitive could do in few dispatches."""

from collections.abc import Callable
from math import prod
from typing import NamedTuple

from vkengine.compiler.ir import Operand, Spec
from vkengine.core.layout import Layout
from vkengine.kernels.common.binding_splits import split_to_fit
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.real import working_dtype
from vkengine.kernels.linalg.matrices import Matrices
from vkengine.kernels.movement.copy import contiguous, dense_copy, reshape, within_reach
from vkengine.runtime.memory.tensor import Tensor


class Factor(NamedTuple):
    """What a function of `kernels.linalg` makes of batches of matrices.

    The function packs its results into one matrix of this size, and may leave gaps undefined.
    """

    method: Callable[..., None]
    rows: int
    columns: int
    parts: tuple[int, ...] = ()  # For complex matrices, a last axis of 2 follows their own two.

    def infer(self, x: Operand, *others: Operand) -> Spec:
        return Spec((*x.shape[: self._row_axis], self.rows, self.columns, *self.parts), x.dtype)

    @property
    def _row_axis(self) -> int:
        return -2 - len(self.parts)

    def lower(self, builder: KernelBuilder, out: Spec, *inputs: Tensor) -> Tensor:
        result = builder.empty(out.shape, working_dtype(out.dtype))
        count, tensors = prod(out.shape[: self._row_axis]), []
        for x in (result, *inputs):
            if x.dtype != result.dtype or (self.parts and x.strides[-1] != 1):
                x = dense_copy(builder, x, result.dtype)
            shape = (count, *x.shape[self._row_axis :][:2], prod(self.parts))
            tensors.append(reshape(builder, within_reach(builder, x), shape))
        # No temporary is larger than all the operands together.
        room = result.view(Layout.dense((count, sum(prod(x.shape[1:]) for x in tensors))))
        for *pieces, _ in split_to_fit(builder, [*tensors, room], [[0] * (len(tensors) + 1)]):
            self.method(builder, *map(Matrices, pieces))
        return contiguous(builder, result, out.dtype)
