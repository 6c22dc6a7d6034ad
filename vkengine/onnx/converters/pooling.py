"""Pooling, and MaxUnpool."""

from math import prod

from vkengine.core import dtypes
from vkengine.core.attributes import PoolMode, Statistic
from vkengine.onnx.converters.registry import Ints, converts
from vkengine.onnx.tracing.sliding import AutoPad, explicit_window, mean_statistic, padded_pool
from vkengine.ops import Array, arange, moveaxis, reductions
from vkengine.ops.nn.transposed import unfolded_size
from vkengine.ops.nn.window_statistics import global_norm_pool, max_unpool


@converts("MaxPool")
def _(
    x: Array,
    *,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: bool = False,
    dilations: Ints = (),
    kernel_shape: Ints,
    pads: Ints = (),
    storage_order: bool = False,
    strides: Ints = (),
) -> tuple[Array, Array]:
    window = explicit_window(kernel_shape, strides, dilations, pads)
    values, places = (
        padded_pool(x, Statistic(mode, column_major=storage_order), window, auto_pad, ceil_mode)
        for mode in (PoolMode.MAX, PoolMode.ARGMAX)
    )
    planes = arange(prod(x.shape[:2]), dtype=dtypes.INT64)
    return values, planes.reshape(*x.shape[:2], *[1] * (x.ndim - 2)) * prod(x.shape[2:]) + places


@converts("NhwcMaxPool", domain="com.microsoft")
def _(
    x: Array,
    *,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: bool = False,
    dilations: Ints = (),
    kernel_shape: Ints,
    pads: Ints = (),
    strides: Ints = (),
) -> Array:
    window = explicit_window(kernel_shape, strides, dilations, pads)
    y = padded_pool(moveaxis(x, -1, 1), Statistic(PoolMode.MAX), window, auto_pad, ceil_mode)
    return moveaxis(y, 1, -1)


def _register_average_pool(since: int, counts_overhang: bool) -> None:
    @converts("AveragePool", since)
    def _(
        x: Array,
        *,
        auto_pad: AutoPad = "NOTSET",
        ceil_mode: bool = False,
        count_include_pad: bool = False,
        dilations: Ints = (),
        kernel_shape: Ints,
        pads: Ints = (),
        strides: Ints = (),
    ) -> Array:
        window = explicit_window(kernel_shape, strides, dilations, pads)
        statistic = mean_statistic(count_include_pad, window, counts_overhang and not ceil_mode)
        return padded_pool(x, statistic, window, auto_pad, ceil_mode)


# The standard does not say what a window longer than its input divides by; this is onnxruntime's.
_register_average_pool(1, counts_overhang=True)
_register_average_pool(19, counts_overhang=False)


@converts("LpPool")
def _(
    x: Array,
    *,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: bool = False,
    dilations: Ints = (),
    kernel_shape: Ints,
    p: float = 2,
    pads: Ints = (),
    strides: Ints = (),
) -> Array:
    window = explicit_window(kernel_shape, strides, dilations, pads)
    return padded_pool(x, Statistic(PoolMode.NORM, p), window, auto_pad, ceil_mode)


@converts("GlobalAveragePool")
def _(x: Array) -> Array:
    return reductions.mean(x, tuple(range(2, x.ndim)), keepdims=True)


@converts("GlobalMaxPool")
def _(x: Array) -> Array:
    return reductions.max(x, tuple(range(2, x.ndim)), keepdims=True)


@converts("GlobalLpPool")
def _(x: Array, *, p: float = 2) -> Array:
    return global_norm_pool(x, p)


@converts("MaxUnpool", since=9)
def _(
    x: Array,
    indices: Array,
    output_shape: Ints | None = None,
    *,
    kernel_shape: Ints,
    pads: Ints = (),
    strides: Ints = (),
) -> Array:
    window = explicit_window(kernel_shape, strides, (), pads)
    shape = output_shape or (*x.shape[:2], *unfolded_size(x.shape[2:], window))
    return max_unpool(x, indices, shape)
