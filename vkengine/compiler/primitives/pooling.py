"""Primitives with a sliding window and no weights. Their callers have worked out their sizes."""

from typing import NamedTuple

from vkengine.compiler.ir import Operand, Spec
from vkengine.core import dtypes
from vkengine.core.attributes import PoolMode, Statistic, Window
from vkengine.core.layout import Shape
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.reduction.pooling import fold, pool
from vkengine.kernels.reduction.sliding import memory_order
from vkengine.runtime.memory.tensor import Tensor


class Pooled(NamedTuple):
    statistic: Statistic
    window: Window
    size: Shape  # of the result's spatial axes

    def infer(self, x: Operand) -> Spec:
        dtype = dtypes.INT64 if self.statistic.mode == PoolMode.ARGMAX else x.dtype
        return Spec((*x.shape[:2], *self.size), dtype)

    def lower(self, builder: KernelBuilder, out: Spec, x: Tensor) -> Tensor:
        result = builder.result(*out, memory_order(x, x.ndim))
        pool(builder, self.statistic, self.window, x, result)
        return result


class Fold(NamedTuple):
    """Sums patches of shape (batch, channels, *positions, taps), and adds an optional bias."""

    window: Window
    size: Shape  # of the result's spatial axes

    def infer(self, patches: Operand, bias: Operand | None = None) -> Spec:
        return Spec((*patches.shape[:2], *self.size), patches.dtype)

    def lower(
        self, builder: KernelBuilder, out: Spec, patches: Tensor, bias: Tensor | None = None
    ) -> Tensor:
        result = builder.result(*out, memory_order(patches, len(out.shape)))
        fold(builder, self.window, patches, bias, result)
        return result
