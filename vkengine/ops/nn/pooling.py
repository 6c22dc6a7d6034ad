"""Pooling, with PyTorch's names and arguments. Inputs are ([batch,] channels, *spatial axes)."""

from typing import Any

from vkengine.array.array import Array, ArrayLike
from vkengine.array.conversion import asarray
from vkengine.core.attributes import PoolMode, Statistic, Window
from vkengine.core.errors import InputError
from vkengine.ops.nn.sliding import (
    PerAxis,
    batched,
    symmetric_window,
)
from vkengine.ops.nn.window_statistics import OutputSize, adaptive_mean, pool

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
]


def max_pool1d(
    input: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each window; with `return_indices`, also where in its row each lies.

    `input` is ([batch,] channels, length). The other arguments are as for `max_pool2d`.

    >>> vke.nn.max_pool1d([[1.0, 3.0, 4.0, 2.0]], 2).tolist()
    [[3.0, 4.0]]
    """
    window = _window(1, kernel_size, stride, padding, dilation)
    return _max_pool(input, window, ceil_mode, return_indices)


def max_pool2d(
    input: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each window; with `return_indices`, also where in its plane each lies.

    `input` is ([batch,] channels, height, width): float16, float32, or integers of up to 16 bits.
    Each size is one integer or one for each spatial axis, and `stride` defaults to `kernel_size`.
    Padding never wins, and NaN always does. `ceil_mode` adds a last window that reaches past the
    edge.

    >>> values, indices = vke.nn.max_pool2d([[[1.0, 2.0], [4.0, 3.0]]], 2, return_indices=True)
    >>> values.tolist(), indices.tolist()
    ([[[4.0]]], [[[2]]])
    """
    window = _window(2, kernel_size, stride, padding, dilation)
    return _max_pool(input, window, ceil_mode, return_indices)


def max_pool3d(
    input: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each window; with `return_indices`, also where in its volume each lies.

    `input` is ([batch,] channels, depth, height, width). The rest is as for `max_pool2d`.

    >>> vke.nn.max_pool3d(vke.arange(8.0).reshape(1, 2, 2, 2), 2).tolist()
    [[[[7.0]]]]
    """
    window = _window(3, kernel_size, stride, padding, dilation)
    return _max_pool(input, window, ceil_mode, return_indices)


def avg_pool1d(
    input: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Array:
    """The mean of each window.

    `input` is ([batch,] channels, length). The other arguments are as for `avg_pool2d`.

    >>> vke.nn.avg_pool1d([[1.0, 3.0, 4.0, 2.0]], 2).tolist()
    [[2.0, 3.0]]
    """
    return _avg_pool(input, _window(1, kernel_size, stride, padding), ceil_mode, count_include_pad)


def avg_pool2d(
    input: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Array:
    """The mean of each window, or its sum over `divisor_override`.

    `input` is ([batch,] channels, height, width), in float16 or float32. Each size is one integer
    or one for each spatial axis, and `stride` defaults to `kernel_size`. Padding counts as zeros if
    `count_include_pad`, and otherwise not at all. `ceil_mode` adds a last window that reaches past
    the edge.

    >>> vke.nn.avg_pool2d([[[1.0, 2.0], [4.0, 3.0]]], 2).tolist()
    [[[2.5]]]
    """
    window = _window(2, kernel_size, stride, padding)
    return _avg_pool(input, window, ceil_mode, count_include_pad, divisor_override)


def avg_pool3d(
    input: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Array:
    """The mean of each window, or its sum over `divisor_override`.

    `input` is ([batch,] channels, depth, height, width). The rest is as for `avg_pool2d`.

    >>> vke.nn.avg_pool3d(vke.arange(8.0).reshape(1, 2, 2, 2), 2).tolist()
    [[[[3.5]]]]
    """
    window = _window(3, kernel_size, stride, padding)
    return _avg_pool(input, window, ceil_mode, count_include_pad, divisor_override)


def adaptive_avg_pool1d(input: ArrayLike, output_size: OutputSize) -> Array:
    """The means of `output_size` evenly spread windows.

    `input` is ([batch,] channels, length), in float16 or float32. Windows may overlap.

    >>> vke.nn.adaptive_avg_pool1d([[1.0, 3.0, 7.0]], 2).tolist()
    [[2.0, 5.0]]
    """
    return batched(lambda x: adaptive_mean(x, output_size), input, 1, "adaptive_avg_pool")


def adaptive_avg_pool2d(input: ArrayLike, output_size: OutputSize) -> Array:
    """The means of `output_size` evenly spread windows. None keeps an axis as it is.

    `input` is ([batch,] channels, height, width), in float16 or float32.

    >>> vke.nn.adaptive_avg_pool2d([[[1.0, 2.0], [3.0, 6.0]]], (1, None)).tolist()
    [[[2.0, 4.0]]]
    """
    return batched(lambda x: adaptive_mean(x, output_size), input, 2, "adaptive_avg_pool")


def adaptive_avg_pool3d(input: ArrayLike, output_size: OutputSize) -> Array:
    """The means of `output_size` evenly spread windows. None keeps an axis as it is.

    `input` is ([batch,] channels, depth, height, width), in float16 or float32.

    >>> vke.nn.adaptive_avg_pool3d(vke.arange(8.0).reshape(1, 2, 2, 2), 1).tolist()
    [[[[3.5]]]]
    """
    return batched(lambda x: adaptive_mean(x, output_size), input, 3, "adaptive_avg_pool")


def _window(
    rank: int, kernel_size: PerAxis, stride: PerAxis | None, padding: PerAxis, dilation: PerAxis = 1
) -> Window:
    stride = kernel_size if stride is None else stride
    window = symmetric_window(rank, kernel_size, stride, padding, dilation)
    if any(2 * pad > span for pad, span in zip(window.pads_before, window.spans, strict=True)):
        raise InputError(f"padding {padding} is more than half of the window {window.spans}.")
    return window


def _max_pool(x: ArrayLike, window: Window, ceil_mode: bool, return_indices: bool) -> Any:
    array = asarray(x)

    def pooled(mode: PoolMode) -> Array:
        rank = len(window.kernel)
        return batched(
            lambda x: pool(x, Statistic(mode), window, ceil_mode), array, rank, "max_pool"
        )

    return (
        (pooled(PoolMode.MAX), pooled(PoolMode.ARGMAX)) if return_indices else pooled(PoolMode.MAX)
    )


def _avg_pool(
    x: ArrayLike, window: Window, ceil_mode: bool, count_pads: bool, divisor: int | None = None
) -> Array:
    if divisor == 0:
        raise InputError("divisor_override must not be zero.")
    statistic = Statistic(
        PoolMode.PADDED_MEAN if count_pads else PoolMode.MEAN, divisor=divisor or 0
    )
    rank = len(window.kernel)
    return batched(lambda x: pool(x, statistic, window, ceil_mode), x, rank, "avg_pool")
