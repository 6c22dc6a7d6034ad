"""Layers with weights, with PyTorch's names and arguments."""

import math
from typing import Any

from vkengine.array.array import Array, ArrayLike
from vkengine.array.conversion import as_arrays, asarray
from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.matmul import Conv
from vkengine.compiler.primitives.rows import Normalize
from vkengine.core.attributes import Window
from vkengine.core.errors import InputError
from vkengine.core.shapes import as_shape
from vkengine.kernels.common.formula import Formula, Term
from vkengine.ops.elementwise import add, divide, multiply, sqrt, subtract
from vkengine.ops.indexing import take
from vkengine.ops.linalg import matmul
from vkengine.ops.manipulation import broadcast_to, matrix_transpose, reshape
from vkengine.ops.nn.sliding import (
    Sizes,
    batched,
    check_float,
    check_window,
    common_floats,
    symmetric_window,
)

__all__ = [
    "batch_norm", "conv1d", "conv2d", "conv3d", "embedding", "group_norm", "layer_norm", "linear",
    "rms_norm",
]  # fmt: skip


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
    return _per_channel(apply(Conv(window, groups), x, weight), None, bias)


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


def layer_norm(
    input: ArrayLike,
    normalized_shape: Sizes,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-5,
) -> Array:
    """Zero mean and unit variance over the last axes, which have `normalized_shape`."""
    return _over_last_axes(input, normalized_shape, weight, bias, centred=True, epsilon=eps)


def rms_norm(
    input: ArrayLike,
    normalized_shape: Sizes,
    weight: ArrayLike | None = None,
    eps: float | None = None,
) -> Array:
    """Unit mean square over the last axes. `eps` defaults to the precision of float32."""
    epsilon = 2.0**-23 if eps is None else eps
    return _over_last_axes(input, normalized_shape, weight, None, centred=False, epsilon=epsilon)


def group_norm(
    input: ArrayLike,
    num_groups: int,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-5,
) -> Array:
    """Zero mean and unit variance over each group of channels, with all their pixels."""
    x = asarray(input)
    check_float(x, "group_norm")
    if x.ndim < 2 or num_groups < 1 or x.shape[1] % num_groups != 0:
        raise InputError(f"group_norm: the channels of {x.shape} do not form {num_groups} groups.")
    groups = reshape(x, (x.shape[0], num_groups, math.prod(x.shape[1:]) // num_groups))
    return _per_channel(reshape(apply(Normalize(2, True, eps), groups), x.shape), weight, bias)


def batch_norm(
    input: ArrayLike,
    running_mean: ArrayLike,
    running_var: ArrayLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    *,
    eps: float = 1e-5,
) -> Array:
    """Batch normalisation with stored statistics, as at inference."""
    x, mean, variance = as_arrays(input, running_mean, running_var)
    scale = divide(1 if weight is None else weight, sqrt(add(variance, eps)))
    shift = subtract(0 if bias is None else bias, multiply(mean, scale))
    return _per_channel(x, scale, shift)


def _over_last_axes(
    input: ArrayLike,
    normalized_shape: Sizes,
    weight: ArrayLike | None,
    bias: ArrayLike | None,
    centred: bool,
    epsilon: float,
) -> Array:
    """The weight and the bias go in as an epilogue, so that even an eager call is one kernel."""
    steps = {
        op: values for op, values in (("multiply", weight), ("add", bias)) if values is not None
    }
    x, *extras = common_floats("norm", *as_arrays(input, *steps.values()))
    sizes = as_shape(normalized_shape)
    outer = x.ndim - len(sizes)
    if outer < 0 or x.shape[outer:] != sizes:
        raise InputError(f"norm: shape {x.shape} does not end in normalized_shape {sizes}.")
    terms = [Term("input", x.dtype, (0,))]
    for number, op in enumerate(steps, 1):
        terms += [
            Term("input", x.dtype, (number,)),
            Term(op, x.dtype, (len(terms) - 1, len(terms))),
        ]
    primitive = Normalize(outer, centred, epsilon, Formula(tuple(terms)) if steps else None)
    operands = [x, *[e if e.shape == sizes else broadcast_to(e, x.shape) for e in extras]]
    if len(sizes) == 1:
        return apply(primitive, *operands)
    rows = [reshape(a, (*a.shape[: a.ndim - len(sizes)], math.prod(sizes))) for a in operands]
    return reshape(apply(primitive, *rows), x.shape)


def _affine(x: Array, scale: ArrayLike | None, shift: ArrayLike | None) -> Array:
    scaled = x if scale is None else multiply(x, scale)
    return scaled if shift is None else add(scaled, shift)


def _per_channel(x: Array, scale: ArrayLike | None, shift: ArrayLike | None) -> Array:
    def column(values: ArrayLike | None) -> Array | None:
        if values is None:
            return None
        vector = as_arrays(values, x)[0]
        if x.ndim < 2 or vector.shape != x.shape[1:2]:
            raise InputError(f"{vector.shape} is not one value for each channel of {x.shape}.")
        return reshape(vector, (*vector.shape, *[1] * (x.ndim - 2)))

    return _affine(x, column(scale), column(shift))
