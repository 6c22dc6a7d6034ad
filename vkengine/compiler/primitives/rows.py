"""Softmax and normalisation along one axis, each with room for an epilogue as in `products`."""

import math
from typing import NamedTuple

from vkengine.compiler.ir import Operand, Spec
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.formula import Formula
from vkengine.kernels.reduction.map_norms import Norm, normalize_columns, normalize_groups
from vkengine.kernels.reduction.rows import normalize, softmax
from vkengine.runtime.memory.tensor import Tensor


class Softmax(NamedTuple):
    axis: int
    logarithm: bool = False
    when_masked: float = math.nan  # the result for a row that is all minus infinity
    epilogue: Formula | None = None

    def infer(self, x: Operand, *extras: Operand) -> Spec:
        return Spec(x.shape, x.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, x: Tensor, *extras: Tensor) -> Tensor:
        return softmax(
            builder,
            x,
            self.axis,
            out.dtype,
            self.logarithm,
            self.when_masked,
            self.epilogue,
            extras,
        )


class Normalize(NamedTuple):
    """To unit variance, and if `centred` to zero mean.

    With `groups`, the axis is 1 and not the last. A statistic then spans one of that many groups
    of its elements, and all later axes.
    """

    axis: int
    centred: bool
    epsilon: float
    epilogue: Formula | None = None
    groups: int | None = None

    def infer(self, x: Operand, *extras: Operand) -> Spec:
        return Spec(x.shape, x.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, x: Tensor, *extras: Tensor) -> Tensor:
        norm = Norm(self.centred, self.epsilon, self.epilogue)
        if self.groups is not None:
            return normalize_groups(builder, x, self.groups, out.dtype, norm, extras)
        result = normalize_columns(builder, x, self.axis, out.dtype, norm, extras)
        if result is None:
            result = normalize(builder, x, self.axis, out.dtype, *norm, extras)
        return result
