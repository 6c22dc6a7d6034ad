"""Layers with weights, with PyTorch's names and arguments."""

from vkengine.array.array import Array, ArrayLike
from vkengine.array.conversion import as_arrays
from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.matmul import Conv
from vkengine.core.attributes import Window
from vkengine.core.errors import InputError
from vkengine.ops.creation import zeros
from vkengine.ops.elementwise import add, multiply
from vkengine.ops.indexing import take
from vkengine.ops.manipulation import concat, matrix_transpose, narrow, reshape
from vkengine.ops.nn.sliding import (
    PerAxis,
    batched,
    check_window,
    common_floats,
    symmetric_window,
)
from vkengine.ops.products import matmul

__all__ = ["conv1d", "conv2d", "conv3d", "embedding", "linear"]


def linear(input: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None) -> Array:
    """`input @ weight.T + bias`, for input (..., in), weight (out, in) and bias (out,).

    >>> vke.nn.linear([1.0, 2.0], [[1.0, 1.0], [1.0, -1.0]], [10.0, 10.0]).tolist()
    [13.0, 9.0]
    """
    x, weights = as_arrays(input, weight)
    return _affine(matmul(x, matrix_transpose(weights)), None, bias)


def embedding(input: ArrayLike, weight: ArrayLike) -> Array:
    """The rows of `weight` at the indices in `input`.

    An index that is out of range is an `IndexError` if it is on the host; in an Array, it reads
    zeros.

    >>> vke.nn.embedding([1, 0], [[1.0, 2.0], [3.0, 4.0]]).tolist()
    [[3.0, 4.0], [1.0, 2.0]]
    """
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


def conv1d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Array:
    """Cross-correlation of ([batch,] in, length) with weights (out, in / groups, taps).

    The other arguments are as for `conv2d`.

    >>> vke.nn.conv1d([[1.0, 2.0, 4.0]], [[[-1.0, 1.0]]]).tolist()
    [[1.0, 2.0]]
    """
    return _conv(1, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Array:
    """Cross-correlation of ([batch,] in, height, width) with weights (out, in / groups, *kernel).

    `bias` is (out,). `stride`, `padding` and `dilation` are one integer or one for each spatial
    axis. `padding` adds zeros, and may also be "valid", or "same" at a stride of 1. Inputs are
    float16 or float32, and sums are float32.

    >>> vke.nn.conv2d(vke.ones((1, 2, 3)), vke.ones((1, 1, 3, 3)), padding="same").tolist()
    [[[4.0, 6.0, 4.0], [4.0, 6.0, 4.0]]]
    """
    return _conv(2, input, weight, bias, stride, padding, dilation, groups)


def conv3d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Array:
    """Cross-correlation of ([batch,] in, depth, height, width) with (out, in / groups, *kernel).

    The other arguments are as for `conv2d`.

    >>> vke.nn.conv3d(vke.ones((1, 2, 2, 3)), vke.ones((1, 1, 2, 2, 2))).tolist()
    [[[[8.0, 8.0]]]]
    """
    return _conv(3, input, weight, bias, stride, padding, dilation, groups)


def _conv(
    rank: int,
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None,
    stride: PerAxis,
    padding: PerAxis | str,
    dilation: PerAxis,
    groups: int,
) -> Array:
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
    return batched(lambda batch: convolve(batch, weights, shift, window, groups), x, rank, "conv")


def _affine(x: Array, scale: ArrayLike | None, shift: ArrayLike | None) -> Array:
    scaled = x if scale is None else multiply(x, scale)
    return scaled if shift is None else add(scaled, shift)


def per_channel(x: Array, scale: ArrayLike | None, shift: ArrayLike | None) -> Array:
    """`x * scale + shift`, where each is a vector along axis 1 or absent."""
    return _affine(x, channel_column(scale, x), channel_column(shift, x))


def channel_column(values: ArrayLike | None, x: Array) -> Array | None:
    """A value for each channel of `x`, shaped so that it broadcasts."""
    if values is None:
        return None
    vector = as_arrays(values, x)[0]
    if x.ndim < 2 or vector.shape != x.shape[1:2]:
        raise InputError(f"{vector.shape} is not one value for each channel of {x.shape}.")
    return reshape(vector, (*vector.shape, *[1] * (x.ndim - 2)))
