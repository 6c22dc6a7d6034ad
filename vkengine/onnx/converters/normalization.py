"""Norms, and softmax with its relatives."""

from collections.abc import Callable
from math import prod
from typing import Literal

from vkengine.core.dtypes import array_dtype
from vkengine.core.shapes import as_axis
from vkengine.onnx.converters.registry import Ints, converts
from vkengine.onnx.messages import protos
from vkengine.onnx.types import dtype_of
from vkengine.ops import Array, asarray, nn, sqrt
from vkengine.ops.nn.activations import hardmax
from vkengine.ops.nn.normalization import local_response_norm, moments, standardize, unit_norm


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
    return standardize(x, axes, epsilon)


@converts("LpNormalization")
def _(x: Array, *, axis: int = -1, p: Literal[1, 2] = 2) -> Array:
    return unit_norm(x, axis, p)


@converts("LRN")
def _(x: Array, *, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0, size: int) -> Array:
    return local_response_norm(x, size, alpha, beta, bias)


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


_register_along_axis("Softmax", nn.softmax)
_register_along_axis("LogSoftmax", nn.log_softmax)
_register_along_axis("Hardmax", hardmax)
