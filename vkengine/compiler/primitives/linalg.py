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
    """What a function of `kernels.linalg` makes of batches of (rows, columns, 1 or 2 parts).

    The function packs its results into one matrix of this size, and may leave gaps undefined.
    """

    method: Callable[..., None]
    rows: int
    columns: int

    def infer(self, x: Operand, *others: Operand) -> Spec:
        return Spec((*x.shape[:-3], self.rows, self.columns, x.shape[-1]), x.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, *inputs: Tensor) -> Tensor:
        result, count = builder.empty(out.shape, working_dtype(out.dtype)), prod(out.shape[:-3])
        tensors = [result]
        for x in inputs:
            is_usable = x.dtype == result.dtype and (x.shape[-1] == 1 or x.strides[-1] == 1)
            usable = within_reach(builder, x) if is_usable else dense_copy(builder, x, result.dtype)
            tensors.append(usable)
        tensors = [reshape(builder, x, (count, *x.shape[-3:])) for x in tensors]
        # No temporary is larger than all the operands together.
        room = result.view(Layout.dense((count, sum(prod(x.shape[1:]) for x in tensors))))
        for *pieces, _ in split_to_fit(builder, [*tensors, room], [[0] * (len(tensors) + 1)]):
            self.method(builder, *map(Matrices, pieces))
        return contiguous(builder, result, out.dtype)
