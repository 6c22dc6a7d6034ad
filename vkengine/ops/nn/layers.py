"""Layers with weights, with PyTorch's names and arguments."""

from typing import Any

from vkengine.array.array import Array, ArrayLike
from vkengine.array.conversion import as_arrays
from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.matmul import Conv
from vkengine.core.attributes import Window
from vkengine.core.errors import InputError
from vkengine.ops.creation import zeros
from vkengine.ops.elementwise import add, multiply
from vkengine.ops.indexing import take
from vkengine.ops.linalg import matmul
from vkengine.ops.manipulation import concat, matrix_transpose, narrow, reshape
from vkengine.ops.nn.sliding import (
    Sizes,
    batched,
    check_window,
    common_floats,
    symmetric_window,
)

__all__ = ["conv1d", "conv2d", "conv3d", "embedding", "linear"]


def linear(input: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None) -> Array:
    """`input @ weight.T + bias`."""
    x, weights = as_arrays(input, weight)
    return _affine(matmul(x, matrix_transpose(weights)), None, bias)


def embedding(input: ArrayLike, weight: ArrayLike) -> Array:
    """The rows of `weight` at the indices in `input`."""
    indices, table = as_arrays(input, weight)
    return take(table, indices, axis=0)


def convolve(x: Array, weight: Array, bias: Array | None, window: Window, groups: int) -> Array:
    """Convolution of a batch, with any padding at either end."""
    x, weight = common_floats("conv", x, weight)
    check_window(window, x, "conv")
    if groups < 1:
        raise InputError(f"conv: groups must be positive, not {groups}.")
    return per_channel(apply(Conv(window, groups), x, weight), None, bias)


def convolve_causally(
    x: Array, weight: Array, bias: Array | None, past: Array | None, dilation: int
) -> tuple[Array, Array]:
    """A depthwise convolution in time that continues from `past`, and the `past` for the next."""
    window = symmetric_window(1, weight.shape[2:], 1, 0, dilation)
    batch, channels, length = x.shape
    remembered = window.spans[0] - 1
    if past is None:
        past = zeros((batch, channels, remembered), x.dtype, device=x.device)
    history = concat([past, x], 2)
    y = x if length == 0 else convolve(history, weight, bias, window, channels)
    return y, narrow(history, 2, length, remembered)


def _convolution(rank: int) -> Any:
    def conv(
        input: ArrayLike,
        weight: ArrayLike,
        bias: ArrayLike | None = None,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
    ) -> Array:
        """Cross-correlation with weights (out, in / groups, *kernel). Padding may be "same"."""
        x, weights, *biases = as_arrays(input, weight, *[b for b in [bias] if b is not None])
        if weights.ndim != rank + 2:
            raise InputError(f"conv{rank}d: weights of shape {weights.shape} need {rank + 2} axes.")
        pads = 0 if isinstance(padding, str) else padding
        kernel, strides, dilations, before, after = symmetric_window(
            rank, weights.shape[2:], stride, pads, dilation
        )
        if padding == "same" and set(strides) == {1}:
            totals = [(taps - 1) * step for taps, step in zip(kernel, dilations, strict=True)]
            before, after = tuple(n // 2 for n in totals), tuple(n - n // 2 for n in totals)
        elif isinstance(padding, str) and padding != "valid":
            raise InputError(
                f"conv{rank}d: padding must be sizes, 'valid', or 'same' at stride 1; "
                f"it is {padding!r} at stride {stride}."
            )
        window, shift = Window(kernel, strides, dilations, before, after), next(iter(biases), None)
        return batched(
            lambda batch: convolve(batch, weights, shift, window, groups), x, rank, "conv"
        )

    conv.__name__ = conv.__qualname__ = f"conv{rank}d"
    return conv


conv1d, conv2d, conv3d = _convolution(1), _convolution(2), _convolution(3)


def _affine(x: Array, scale: ArrayLike | None, shift: ArrayLike | None) -> Array:
    scaled = x if scale is None else multiply(x, scale)
    return scaled if shift is None else add(scaled, shift)


def per_channel(x: Array, scale: ArrayLike | None, shift: ArrayLike | None) -> Array:
    """`x * scale + shift`, where each is a vector along axis 1 or absent."""

    def column(values: ArrayLike | None) -> Array | None:
        if values is None:
            return None
        vector = as_arrays(values, x)[0]
        if x.ndim < 2 or vector.shape != x.shape[1:2]:
            raise InputError(f"{vector.shape} is not one value for each channel of {x.shape}.")
        return reshape(vector, (*vector.shape, *[1] * (x.ndim - 2)))

    return _affine(x, column(scale), column(shift))
