"""Resizing, filtering and mixing channels."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from vkengine.compiler.ir import Operand, Spec
from vkengine.core.dtypes import DType
from vkengine.core.symbolic import apply, assemble
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.image import filters, interp
from vkengine.kernels.image.color import mix_channels
from vkengine.kernels.image.filters import Coefficients, Combine, Surround
from vkengine.kernels.image.scanlines import CHANNEL, COLUMN, IMAGE, ROW, around
from vkengine.kernels.image.taps import Taps
from vkengine.kernels.movement.copy import reshape
from vkengine.runtime.memory.tensor import Tensor

_PLANAR = (IMAGE, CHANNEL, ROW, COLUMN)


class Resized(NamedTuple):
    """An axis, its new size, and `rule(size, source_size, *arguments)`, which gives its taps."""

    axis: int
    size: int
    rule: Callable[..., Taps]
    arguments: tuple[Any, ...] = ()


class Interp(NamedTuple):
    axes: tuple[Resized, ...]

    def infer(self, x: Operand) -> Spec:
        sizes = {resized.axis: resized.size for resized in self.axes}
        return Spec(tuple([sizes.get(axis, size) for axis, size in enumerate(x.shape)]), x.dtype)

    def lower(self, builder: KernelBuilder, out: Spec, x: Tensor) -> Tensor:
        taps = {
            r.axis: apply(_taps, r.rule, r.size, x.shape[r.axis], *map(assemble, r.arguments))
            for r in self.axes
        }
        return interp.resample(builder, x, taps, out.dtype)


@lru_cache(maxsize=256)
def _taps(rule: Callable[..., Taps], *arguments: Any) -> Taps:
    return rule(*arguments)


class Filtered(NamedTuple):
    """What a filter makes of NHWC images."""

    height: int
    width: int
    dtype: DType | None  # None for that of the input
    surround: Surround
    delta: float = 0

    def infer(self, x: Operand) -> Spec:
        shape = (x.shape[IMAGE], self.height, self.width, x.shape[CHANNEL])
        return Spec(shape, x.dtype if self.dtype is None else self.dtype)


class SeparableFilter(NamedTuple):
    down: Coefficients
    across: Coefficients
    result: Filtered

    def infer(self, x: Operand) -> Spec:
        return self.result.infer(x)

    def lower(self, builder: KernelBuilder, out: Spec, x: Tensor) -> Tensor:
        result, source, target = _as_lines(builder, out, x)
        *_, surround, delta = self.result
        filters.separable(builder, source, target, self.down, self.across, surround, delta)
        return result


class Filter(NamedTuple):
    kernel: tuple[Coefficients, ...]
    combine: Combine
    result: Filtered

    def infer(self, x: Operand) -> Spec:
        return self.result.infer(x)

    def lower(self, builder: KernelBuilder, out: Spec, x: Tensor) -> Tensor:
        result, source, target = _as_lines(builder, out, x)
        *_, surround, delta = self.result
        filters.general(builder, source, target, self.kernel, self.combine, surround, delta)
        return result


class MixChannels(NamedTuple):
    """An affine map of each NHWC pixel. A second input is the half-size chroma of video."""

    matrix: tuple[Coefficients, ...]
    dtype: DType | None = None  # None for that of the input
    planar: bool = False  # whether the result lies in memory as NCHW

    def infer(self, x: Operand, chroma: Operand | None = None) -> Spec:
        dtype = x.dtype if self.dtype is None else self.dtype
        return Spec((*x.shape[:CHANNEL], len(self.matrix)), dtype)

    def lower(
        self, builder: KernelBuilder, out: Spec, x: Tensor, chroma: Tensor | None = None
    ) -> Tensor:
        result = builder.empty(*out, _PLANAR if self.planar else None)
        mix_channels(builder, x, chroma, result, self.matrix)
        return result


def _as_lines(builder: KernelBuilder, out: Spec, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A new result, then `x` and that result with planar channels as images of their own."""
    if CHANNEL in around(x, (ROW, COLUMN))[1] or x.shape[CHANNEL] == 1:
        result = builder.empty(*out)
        return result, x, result
    result = builder.empty(*out, _PLANAR)
    planes = x.shape[IMAGE] * x.shape[CHANNEL]
    source, target = [
        reshape(builder, tensor.permute(_PLANAR), (planes, *tensor.shape[ROW:CHANNEL], 1))
        for tensor in (x, result)
    ]
    return result, source, target
