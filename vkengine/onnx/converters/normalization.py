"""Norms, and softmax with its relatives."""

from collections.abc import Callable
from math import prod
from typing import Literal

from vkengine.array.tracing import full_precision
from vkengine.core import dtypes
from vkengine.core.attributes import PoolMode, Statistic
from vkengine.core.dtypes import array_dtype
from vkengine.core.shapes import as_axis
from vkengine.onnx.converters.registry import Ints, converts
from vkengine.onnx.messages import protos
from vkengine.onnx.tracing.sliding import explicit_window, padded_pool
from vkengine.onnx.types import dtype_of
from vkengine.ops import Array, arange, asarray, exp, log1p, moveaxis, nn, reductions, sqrt, where


def widened(x: Array) -> Array:
    return asarray(x, dtypes.promote([x.dtype, dtypes.FLOAT32]))


def moments(x: Array, axes: Ints) -> tuple[Array, Array]:
    """The mean and the variance, in float32 at least, with the axes kept."""
    with full_precision():
        mean = reductions.mean(widened(x), axes, keepdims=True)
        return mean, reductions.mean((x - mean) ** 2, axes, keepdims=True)


def _axes_from(axis: int, x: Array) -> Ints:
    return tuple(range(as_axis(axis, x.ndim), x.ndim))


@converts("BatchNormalization", since=6)
def _(
    x: Array,
    scale: Array,
    bias: Array,
    mean: Array,
    variance: Array,
    *,
    epsilon: float = 1e-5,
    is_test: Literal[1] = 1,
    momentum: float = 0.9,
    spatial: bool = True,
    training_mode: bool = False,
) -> tuple[Array, ...]:
    # Without `spatial`, each element of a sample has statistics of its own.
    samples = x if spatial and x.ndim > 1 else x.reshape(x.shape[0], prod(x.shape[1:]))
    used, running = [mean, variance], []
    if training_mode:
        used = [moment.ravel() for moment in moments(x, (0, *range(2, x.ndim)))]
        running = [
            asarray(old * momentum + new * (1 - momentum), old.dtype)
            for old, new in zip((mean, variance), used, strict=True)
        ]
    y = nn.batch_norm(samples, *(a.ravel() for a in (*used, scale, bias)), eps=epsilon)
    return asarray(y if samples is x else y.reshape(x.shape), x.dtype), *running


@converts("LayerNormalization")  # onnxruntime had it before the standard did.
def layer_normalization(
    x: Array,
    scale: Array,
    bias: Array | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = protos.TensorProto.FLOAT,
    outputs: int,
) -> tuple[Array, ...]:
    y = asarray(nn.layer_norm(x, x.shape[as_axis(axis, x.ndim) :], scale, bias, epsilon), x.dtype)
    if outputs == 1:
        return (y,)
    mean, variance = moments(x, _axes_from(axis, x))
    stashed = array_dtype(dtype_of(stash_type))
    return y, asarray(mean, stashed), asarray(1 / sqrt(variance + epsilon), stashed)


@converts("RMSNormalization", since=23)
@converts("SimplifiedLayerNormalization")  # onnxruntime puts this in the standard's domain.
def rms_normalization(
    x: Array,
    scale: Array,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = protos.TensorProto.FLOAT,
    outputs: int,
) -> tuple[Array, ...]:
    y = asarray(nn.rms_norm(x, x.shape[as_axis(axis, x.ndim) :], scale, epsilon), scale.dtype)
    if outputs == 1:
        return (y,)
    mean, variance = moments(x, _axes_from(axis, x))
    return y, asarray(1 / sqrt(variance + mean**2 + epsilon), array_dtype(dtype_of(stash_type)))


@converts("InstanceNormalization", since=6)
def _(x: Array, scale: Array, bias: Array, *, epsilon: float = 1e-5) -> Array:
    return nn.group_norm(x, x.shape[1], scale, bias, epsilon)


@converts("GroupNormalization", since=18)
def _(x: Array, scale: Array, bias: Array, *, epsilon: float = 1e-5, num_groups: int) -> Array:
    scale, bias = (per_group.repeat(x.shape[1] // num_groups) for per_group in (scale, bias))
    return nn.group_norm(x, num_groups, scale, bias, epsilon)


@converts("GroupNormalization", since=21)
def _(
    x: Array,
    scale: Array,
    bias: Array,
    *,
    epsilon: float = 1e-5,
    num_groups: int,
    stash_type: int = protos.TensorProto.FLOAT,  # Sums are always in float32.
) -> Array:
    return nn.group_norm(x, num_groups, scale, bias, epsilon)


@converts("MeanVarianceNormalization", since=9)
def _(x: Array, *, axes: Ints = (0, 2, 3), epsilon: float = 1e-9) -> Array:
    mean, variance = moments(x, axes)
    with full_precision():
        return asarray((x - mean) / (sqrt(variance) + epsilon), x.dtype)


@converts("LpNormalization")
def _(x: Array, *, axis: int = -1, p: Literal[1, 2] = 2) -> Array:
    with full_precision():
        total = reductions.sum(abs(widened(x)) ** p, axis, keepdims=True)
        return asarray(where(total == 0, 0, x / (total if p == 1 else sqrt(total))), x.dtype)


@converts("LRN")
def _(x: Array, *, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0, size: int) -> Array:
    window = explicit_window((size, 1), (), (), ())
    with full_precision():
        squares = widened(x).reshape(x.shape[0], 1, x.shape[1], prod(x.shape[2:])) ** 2
        means = padded_pool(squares, Statistic(PoolMode.PADDED_MEAN), window, "SAME_UPPER", False)
        return asarray(x / (bias + alpha * means.reshape(x.shape)) ** beta, x.dtype)


def _softmax(x: Array, axis: int) -> Array:
    return exp(_log_softmax(x, axis)) if x.dtype == dtypes.FLOAT64 else nn.softmax(x, axis)


def _log_softmax(x: Array, axis: int) -> Array:
    if x.dtype != dtypes.FLOAT64:  # which the fused kernel lacks
        return nn.log_softmax(x, axis)
    shifted = x - reductions.reduced("max", x, axis)
    # The maxima are counted apart, or they would swamp the small terms.
    rest = reductions.sum(where(shifted == 0, 0, exp(shifted)), axis, keepdims=True)
    return shifted - log1p(rest + (reductions.count_nonzero(shifted == 0, axis, keepdims=True) - 1))


def _hardmax(x: Array, axis: int) -> Array:
    places = arange(x.shape[axis], dtype=dtypes.INT64)
    winners = moveaxis(reductions.argmax(x, axis, keepdims=True), axis, -1)
    return moveaxis((places == winners).astype(x.dtype), -1, axis)


def _register_along_axis(name: str, function: Callable[[Array, int], Array]) -> None:
    @converts(name)
    def over_trailing_axes(x: Array, *, axis: int = 1) -> Array:
        axis = as_axis(axis, x.ndim)
        if axis == x.ndim - 1:
            return function(x, axis)
        return function(x.reshape(*x.shape[:axis], prod(x.shape[axis:])), axis).reshape(x.shape)

    @converts(name, since=13)
    def over_one_axis(x: Array, *, axis: int = -1) -> Array:
        return function(x, as_axis(axis, x.ndim))


_register_along_axis("Softmax", _softmax)
_register_along_axis("LogSoftmax", _log_softmax)
_register_along_axis("Hardmax", _hardmax)
