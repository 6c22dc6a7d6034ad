"""The steps of matrix factorizations that no other primitive could do in few dispatches."""

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

from vkengine.compiler.ir import Operand, Spec
from vkengine.kernels.common.binding_splits import split_to_fit
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.real import working_dtype
from vkengine.kernels.movement.copy import contiguous, dense_copy, reshape
from vkengine.runtime.memory.tensor import Tensor


class Factor(NamedTuple):
    """A copy of some matrices, after a function of `kernels.linalg.factor` has worked on it."""

    method: Callable[..., None]
    arguments: tuple[Any, ...] = ()

    def infer(self, x: Operand) -> Spec:
        return Spec(x.shape, x.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, x: Tensor) -> Tensor:
        work = dense_copy(builder, x, working_dtype(x.dtype))
        matrices = reshape(builder, work, (prod(x.shape[:-2]), *x.shape[-2:]))
        for (part,) in split_to_fit(builder, [matrices], [[0]]):
            self.method(builder, part, *self.arguments)
        return contiguous(builder, work, out.dtype)
