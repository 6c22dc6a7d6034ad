"""Checks the arguments that layers with a sliding window have in common."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from vkengine.array.array import Array, ArrayLike
from vkengine.array.conversion import asarray
from vkengine.core import dtypes
from vkengine.core.attributes import Window
from vkengine.core.errors import InputError, InputTypeError, UnsupportedError
from vkengine.core.layout import Shape
from vkengine.core.shapes import as_shape
from vkengine.kernels.reduction.sliding import MAX_SPATIAL_AXES
from vkengine.ops.manipulation import expand_dims, squeeze

PerAxis: TypeAlias = int | Sequence[int]


def per_axis(sizes: PerAxis, rank: int, name: str) -> Shape:
    """One size for each of `rank` axes, from one for all or one for each."""
    result = as_shape(sizes)
    if len(result) not in (1, rank):
        raise InputError(f"{name} must be one integer or {rank}, not {sizes}.")
    return result * (rank // len(result))


def symmetric_window(
    rank: int, kernel_size: PerAxis, stride: PerAxis, padding: PerAxis, dilation: PerAxis
) -> Window:
    pads = per_axis(padding, rank, "padding")
    if any(pad < 0 for pad in pads):
        raise InputError(f"padding must not be negative, but is {padding}.")
    kernel, strides = per_axis(kernel_size, rank, "kernel_size"), per_axis(stride, rank, "stride")
    return Window(kernel, strides, per_axis(dilation, rank, "dilation"), pads, pads)


def check_window(window: Window, x: Array, operation: str) -> None:
    if any(len(sizes) != x.ndim - 2 for sizes in window):
        raise InputError(f"{operation}: {window} does not match an input of shape {x.shape}.")
    if not 1 <= x.ndim - 2 <= MAX_SPATIAL_AXES:
        raise UnsupportedError(f"{operation} takes one to three spatial axes, not {x.ndim - 2}.")
    if any(size < 1 for size in (*window.kernel, *window.strides, *window.dilations)):
        raise InputError(f"{operation}: kernel, strides and dilations must be positive: {window}.")
    if any(size == 0 for size in x.shape[2:]):
        raise InputError(f"{operation}: the input, of shape {x.shape}, has an empty spatial axis.")


def check_float(x: Array, operation: str) -> None:
    if x.dtype == dtypes.FLOAT64:
        raise UnsupportedError(f"{operation} does not compute in float64; convert to float32.")
    if not dtypes.is_float(x.dtype):
        raise InputTypeError(f"{operation} takes float16 or float32, not {x.dtype}.")


def batched(function: Callable[[Array], Array], x: ArrayLike, rank: int, operation: str) -> Array:
    """`function` of a batch, for an input with `rank` spatial axes that may lack the batch axis."""
    x = asarray(x)
    if x.ndim == rank + 1:
        return squeeze(function(expand_dims(x, 0)), 0)
    if x.ndim != rank + 2:
        raise InputError(
            f"{operation}{rank}d takes an array with {rank + 1} or {rank + 2} axes, "
            f"not one of shape {x.shape}."
        )
    return function(x)


def common_floats(operation: str, *arrays: Array) -> list[Array]:
    for x in arrays:
        check_float(x, operation)
    return [asarray(x, dtypes.promote([x.dtype for x in arrays])) for x in arrays]
