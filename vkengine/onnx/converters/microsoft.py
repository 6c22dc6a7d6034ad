"""The fused layers that onnxruntime's optimisers write, taken apart. The graph passes fuse anew."""

from collections.abc import Callable
from typing import Literal

from vkengine.core import dtypes
from vkengine.core.errors import UnsupportedError
from vkengine.onnx.converters.registry import Floats, Ints, converts
from vkengine.onnx.tracing.sliding import AutoPad, conv_window
from vkengine.ops import Array, asarray, clip, moveaxis, nn, reductions, split, sqrt, zeros
from vkengine.ops.nn.activations import clipped_line, swish
from vkengine.ops.nn.layers import convolve
from vkengine.ops.nn.normalization import moments

_DOMAIN = "com.microsoft"


# Each takes the parameters of its ONNX operator, in order.
_ACTIVATIONS: dict[str, Callable[..., Array]] = {
    "": lambda x: x,
    "Relu": nn.relu,
    "Tanh": nn.tanh,
    "Sigmoid": nn.sigmoid,
    "Softplus": nn.softplus,
    "HardSwish": nn.hardswish,
    "LeakyRelu": nn.leaky_relu,
    "Elu": nn.elu,
    "Clip": clip,
    "HardSigmoid": clipped_line,
}


def _activated(x: Array, name: str, parameters: Floats) -> Array:
    if name not in _ACTIVATIONS:
        raise UnsupportedError(f"the activation {name!r} is not supported.")
    return _ACTIVATIONS[name](x, *parameters)


def _total(x: Array, *terms: Array | None) -> Array:
    for term in terms:
        x = x if term is None else x + term
    return x


@converts("Gelu", domain=_DOMAIN)
@converts("BiasGelu", domain=_DOMAIN)
def _(x: Array, bias: Array | None = None) -> Array:
    return nn.gelu(_total(x, bias))


@converts("FastGelu", domain=_DOMAIN)
def _(x: Array, bias: Array | None = None) -> Array:
    return nn.gelu(_total(x, bias), "tanh")


@converts("QuickGelu", domain=_DOMAIN)
def _(x: Array, *, alpha: float = 1.702) -> Array:
    return swish(x, alpha)


@converts("BiasSplitGelu", domain=_DOMAIN)
def _(x: Array, bias: Array) -> Array:
    values, gates = split(x + bias, 2, -1)
    return values * nn.gelu(gates)


@converts("FusedConv", domain=_DOMAIN)
def _(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    residual: Array | None = None,
    *,
    activation: str = "",
    activation_params: Floats = (),
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Array:
    window = conv_window(x.shape, weight.shape, auto_pad, kernel_shape, strides, dilations, pads)
    y = convolve(x, weight, bias, window, group)
    return _activated(_total(y, residual), activation, activation_params)


@converts("NhwcConv", domain=_DOMAIN)
def _(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Array:
    x, weight = moveaxis(x, -1, 1), moveaxis(weight, -1, 1)
    window = conv_window(x.shape, weight.shape, auto_pad, kernel_shape, strides, dilations, pads)
    y = convolve(x, weight, bias, window, group)
    return moveaxis(y, 1, -1)


@converts("BiasAdd", domain=_DOMAIN)
def _(x: Array, bias: Array, skip: Array) -> Array:
    return x + bias + skip


@converts("GatedAdd", domain=_DOMAIN)
def _(x: Array, y: Array, gate: Array) -> Array:
    return x + y * gate


@converts("GroupNorm", domain=_DOMAIN)
@converts("SkipGroupNorm", domain=_DOMAIN)
def _(
    x: Array,
    scale: Array,
    shift: Array,
    skip: Array | None = None,
    bias: Array | None = None,
    *,
    activation: Literal[0, 1],
    channels_last: bool = True,
    epsilon: float = 1e-5,
    groups: int,
) -> tuple[Array, Array]:
    channels = -1 if channels_last else 1
    if skip is not None:
        skip = skip[:, None, None] if skip.ndim == 2 else moveaxis(skip, channels, -1)
    total = moveaxis(_total(moveaxis(x, channels, -1), skip, bias), -1, 1)
    y = asarray(nn.group_norm(total, groups, scale, shift, epsilon), x.dtype)
    return moveaxis(nn.silu(y) if activation else y, 1, channels), moveaxis(total, 1, channels)


@converts("FusedMatMul", domain=_DOMAIN)
def _(
    a: Array,
    b: Array,
    *,
    alpha: float = 1.0,
    transA: bool = False,
    transB: bool = False,
    transBatchA: bool = False,
    transBatchB: bool = False,
) -> Array:
    def arranged(x: Array, rows_come_first: bool, transposed: bool) -> Array:
        x = moveaxis(x, 0, -2) if rows_come_first else x
        return x.mT if transposed and x.ndim > 1 else x

    y = arranged(a, transBatchA, transA) @ arranged(b, transBatchB, transB)
    return y if alpha == 1 else alpha * y


@converts("FusedGemm", domain=_DOMAIN)
def _(
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: bool = False,
    transB: bool = False,
) -> Array:
    y = (a.T if transA else a) @ (b.T if transB else b)
    y = _total(y if alpha == 1 else alpha * y, None if c is None else beta * c)
    parameters = tuple(x for x in (activation_alpha, activation_beta) if x is not None)
    return _activated(y, activation, parameters)


@converts("SkipLayerNormalization", domain=_DOMAIN)
def _(
    x: Array,
    skip: Array,
    scale: Array,
    shift: Array | None = None,
    bias: Array | None = None,
    *,
    epsilon: float = 1e-12,
) -> tuple[Array, ...]:
    total = _total(x, bias, skip)
    mean, variance = moments(total, (-1,))
    y = nn.layer_norm(total, total.shape[-1], scale, shift, epsilon)
    return y, mean, 1 / sqrt(variance + epsilon), total


@converts("SkipSimplifiedLayerNormalization", domain=_DOMAIN)
def _(
    x: Array, skip: Array, scale: Array, bias: Array | None = None, *, epsilon: float = 1e-12
) -> tuple[Array, ...]:
    total = _total(x, bias, skip)
    mean, variance = moments(total, (-1,))
    y = nn.rms_norm(total, total.shape[-1], scale, epsilon)
    return y, zeros(mean.shape, mean.dtype), 1 / sqrt(variance + mean**2 + epsilon), total


@converts("EmbedLayerNormalization", domain=_DOMAIN)
def _(
    word_ids: Array,
    segment_ids: Array | None,
    word_table: Array,
    position_table: Array,
    segment_table: Array | None,
    scale: Array,
    shift: Array,
    mask: Array | None = None,
    position_ids: Array | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: Literal[0, 1] = 1,  # only guides shape inference
) -> tuple[Array, ...]:
    batch, length = word_ids.shape
    total = nn.embedding(word_ids, word_table) + (
        position_table[:length]
        if position_ids is None
        else nn.embedding(position_ids, position_table)
    )
    if segment_ids is not None and segment_table is not None:
        total = total + nn.embedding(segment_ids, segment_table)
    lengths = zeros(batch) if mask is None else reductions.count_nonzero(mask, axis=1)
    y = nn.layer_norm(total, total.shape[-1], scale, shift, epsilon)
    return y, asarray(lengths, dtypes.INT32), total
