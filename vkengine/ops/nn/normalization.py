"""Normalisation layers. The public ones have PyTorch's names and arguments."""

import math
from collections.abc import Collection, Sequence
from typing import TypeVar

from vkengine.array.array import Array, ArrayLike
from vkengine.array.conversion import as_arrays, asarray
from vkengine.array.dispatch import apply
from vkengine.array.tracing import full_precision
from vkengine.compiler.primitives.rows import Normalize
from vkengine.core.attributes import PoolMode, Statistic, Window
from vkengine.core.dtypes import DType
from vkengine.core.errors import InputError
from vkengine.core.shapes import as_shape
from vkengine.kernels.common.formula import Formula, Term
from vkengine.ops import reductions
from vkengine.ops.elementwise import add, divide, maximum, multiply, sqrt, subtract, where
from vkengine.ops.manipulation import broadcast_to, reshape
from vkengine.ops.nn.layers import channel_column, per_channel
from vkengine.ops.nn.sliding import (
    PerAxis,
    check_float,
    common_floats,
)
from vkengine.ops.nn.window_statistics import pool
from vkengine.ops.reductions import at_least_float32

__all__ = ["batch_norm", "group_norm", "layer_norm", "normalize", "rms_norm"]

_Values = TypeVar("_Values")


def layer_norm(
    input: ArrayLike,
    normalized_shape: PerAxis,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-5,
) -> Array:
    """Zero mean and unit variance over the last axes, which have `normalized_shape`.

    `weight` and `bias` have that shape too, and then scale and shift the result. `eps` is added to
    the variance. Inputs are float16 or float32, and statistics are float32.

    >>> vke.nn.layer_norm([[1.0, 3.0]], 2).numpy().round(3)
    array([[-1.,  1.]], dtype=float32)
    """
    return _over_last_axes(input, normalized_shape, weight, bias, centred=True, epsilon=eps)


def rms_norm(
    input: ArrayLike,
    normalized_shape: PerAxis,
    weight: ArrayLike | None = None,
    eps: float | None = None,
) -> Array:
    """Unit mean square over the last axes. `eps` defaults to the precision of float32.

    Those axes have `normalized_shape`, as does `weight`, which then scales the result. Inputs are
    float16 or float32, and statistics are float32.

    >>> vke.nn.rms_norm([[1.0, 7.0]], 2).numpy().round(3)
    array([[0.2, 1.4]], dtype=float32)
    """
    epsilon = 2.0**-23 if eps is None else eps
    return _over_last_axes(input, normalized_shape, weight, None, centred=False, epsilon=epsilon)


def group_norm(
    input: ArrayLike,
    num_groups: int,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-5,
) -> Array:
    """Zero mean and unit variance over each group of channels, with all their pixels.

    `input` is (batch, channels, ...), in float16 or float32. `weight` and `bias` have a value for
    each channel. `eps` is added to the variance.

    >>> vke.nn.group_norm([[1.0, 3.0, 30.0, 10.0]], num_groups=2).numpy().round(3)
    array([[-1.,  1.,  1., -1.]], dtype=float32)
    """
    x = asarray(input)
    check_float(x, "group_norm")
    if x.ndim < 2 or num_groups < 1 or x.shape[1] % num_groups != 0:
        raise InputError(f"group_norm: the channels of {x.shape} do not form {num_groups} groups.")
    if x.ndim == 2:
        groups = reshape(x, (x.shape[0], num_groups, x.shape[1] // num_groups))
        return per_channel(reshape(apply(Normalize(2, True, eps), groups), x.shape), weight, bias)
    columns = [channel_column(values, x) for values in (weight, bias)]
    if any(column is not None and column.dtype != x.dtype for column in columns):
        return per_channel(apply(Normalize(1, True, eps, None, num_groups), x), weight, bias)
    steps = _affine_steps(*columns)
    primitive = Normalize(1, True, eps, _epilogue(steps, x.dtype), num_groups)
    return apply(primitive, x, *steps.values())


def batch_norm(
    input: ArrayLike,
    running_mean: ArrayLike,
    running_var: ArrayLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    *,
    eps: float = 1e-5,
) -> Array:
    """Batch normalisation with stored statistics, as at inference.

    This is `(input - running_mean) / sqrt(running_var + eps) * weight + bias`, where all four have
    a value for each channel, which is axis 1. There is no training mode.

    >>> vke.nn.batch_norm([[3.0, 3.0]], [1.0, 2.0], [4.0, 4.0]).numpy().round(3)
    array([[1. , 0.5]], dtype=float32)
    """
    x, mean, variance = as_arrays(input, running_mean, running_var)
    scale = divide(1 if weight is None else weight, sqrt(add(variance, eps)))
    shift = subtract(0 if bias is None else bias, multiply(mean, scale))
    return per_channel(x, scale, shift)


def normalize(
    input: ArrayLike, p: float = 2.0, dim: int | Sequence[int] = 1, eps: float = 1e-12
) -> Array:
    """`input` over its `p`-norm along `dim`, or over `eps` if that is larger.

    >>> vke.nn.normalize([[0.0, -4.0], [0.0, 0.0]]).tolist()
    [[0.0, -1.0], [0.0, 0.0]]
    """
    x = reductions.as_floats(input)
    with full_precision():
        length = reductions.norm(at_least_float32(x), p, dim)
        return asarray(x / maximum(length, eps), x.dtype)


def moments(x: Array, axes: Sequence[int]) -> tuple[Array, Array]:
    """The mean and the variance, in float32 at least, with the axes kept."""
    with full_precision():
        mean = reductions.mean(at_least_float32(x), axes, keepdims=True)
        return mean, reductions.mean((x - mean) ** 2, axes, keepdims=True)


def standardize(x: Array, axes: Sequence[int], epsilon: float) -> Array:
    """Zero mean and unit variance over any axes. `epsilon` is added to the standard deviation."""
    mean, variance = moments(x, axes)
    with full_precision():
        return asarray((x - mean) / (sqrt(variance) + epsilon), x.dtype)


def unit_norm(x: Array, axis: int, p: int) -> Array:
    """`x` over its 1-norm or 2-norm along an axis. Zeros stay zeros."""
    with full_precision():
        total = reductions.sum(abs(at_least_float32(x)) ** p, axis, keepdims=True)
        return asarray(where(total == 0, 0, x / (total if p == 1 else sqrt(total))), x.dtype)


def local_response_norm(x: Array, size: int, alpha: float, beta: float, bias: float) -> Array:
    """`x / (bias + alpha * mean) ** beta`, with the mean square of `size` nearby channels."""
    window = Window((size, 1), (1, 1), (1, 1), ((size - 1) // 2, 0), (size // 2, 0))
    with full_precision():
        planes = at_least_float32(x).reshape(x.shape[0], 1, x.shape[1], math.prod(x.shape[2:]))
        means = pool(planes**2, Statistic(PoolMode.PADDED_MEAN), window)
        return asarray(x / (bias + alpha * means.reshape(x.shape)) ** beta, x.dtype)


def _over_last_axes(
    input: ArrayLike,
    normalized_shape: PerAxis,
    weight: ArrayLike | None,
    bias: ArrayLike | None,
    centred: bool,
    epsilon: float,
) -> Array:
    """The weight and the bias go in as an epilogue, so that even an eager call is one kernel."""
    steps = _affine_steps(weight, bias)
    x, *extras = common_floats("norm", *as_arrays(input, *steps.values()))
    sizes = as_shape(normalized_shape)
    outer = x.ndim - len(sizes)
    if outer < 0 or x.shape[outer:] != sizes:
        raise InputError(f"norm: shape {x.shape} does not end in normalized_shape {sizes}.")
    primitive = Normalize(outer, centred, epsilon, _epilogue(steps, x.dtype))
    operands = [x, *[e if e.shape == sizes else broadcast_to(e, x.shape) for e in extras]]
    if len(sizes) == 1:
        return apply(primitive, *operands)
    rows = [reshape(a, (*a.shape[: a.ndim - len(sizes)], math.prod(sizes))) for a in operands]
    return reshape(apply(primitive, *rows), x.shape)


def _affine_steps(weight: _Values | None, bias: _Values | None) -> dict[str, _Values]:
    return {op: x for op, x in (("multiply", weight), ("add", bias)) if x is not None}


def _epilogue(operations: Collection[str], dtype: DType) -> Formula | None:
    """Applies each operation in turn, to the result so far and one more input."""
    terms = [Term("input", dtype, (0,))]
    for number, op in enumerate(operations, 1):
        terms += [Term("input", dtype, (number,)), Term(op, dtype, (len(terms) - 1, len(terms)))]
    return Formula(tuple(terms)) if operations else None
