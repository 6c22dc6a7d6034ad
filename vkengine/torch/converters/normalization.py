"""Normalisation layers. The statistics that they also return are computed only if used."""

from collections.abc import Sequence
from math import prod
from typing import Any

import torch
from torch.fx import Graph

from vkengine import ops
from vkengine.array.array import Array
from vkengine.array.tracing import full_precision
from vkengine.core import dtypes
from vkengine.ops import nn
from vkengine.ops.nn.layers import per_channel
from vkengine.ops.nn.normalization import moments
from vkengine.ops.reductions import at_least_float32
from vkengine.torch.converters.products import convolution
from vkengine.torch.converters.registry import Ints, converts


def _statistics(x: Array, axes: Ints, eps: float) -> tuple[Array, Array]:
    mean, variance = moments(x, axes)
    return mean, 1 / ops.sqrt(variance + eps)


@converts("layer_norm")
def _(x: Array, shape: Ints, weight: Array | None, bias: Array | None, eps: float, _: bool) -> Any:
    return nn.layer_norm(x, shape, weight, bias, eps)


@converts("native_layer_norm")
def _(x: Array, shape: Ints, weight: Array | None, bias: Array | None, eps: float) -> Any:
    axes = range(x.ndim - len(shape), x.ndim)
    return nn.layer_norm(x, shape, weight, bias, eps), *_statistics(x, axes, eps)


@converts("rms_norm")
def _(x: Array, shape: Ints, weight: Array | None, eps: float | None) -> Array:
    return nn.rms_norm(x, shape, weight, eps)


@converts("native_group_norm")
def _(
    x: Array,
    weight: Array | None,
    bias: Array | None,
    batch: int,
    channels: int,
    pixels: int,
    groups: int,
    eps: float,
) -> Any:
    statistics = _statistics(x.reshape(batch, groups, channels // groups * pixels), [2], eps)
    return nn.group_norm(x, groups, weight, bias, eps), *[part[..., 0] for part in statistics]


@converts("_native_batch_norm_legit_no_training")
def _(x: Array, weight: Any, bias: Any, mean: Array, variance: Array, _: float, eps: float) -> Any:
    nothing = ops.zeros(0, dtypes.FLOAT32)
    mean, variance = at_least_float32(mean), at_least_float32(variance)
    return nn.batch_norm(x, mean, variance, weight, bias, eps=eps), nothing, nothing


def fold_batch_norms(graph: Graph) -> None:
    """Move each batch norm into the weights of the convolution that only it reads.

    That leaves the kernel's epilogue free for a residual. 16-bit weights would be rounded twice.
    """
    aten = torch.ops.aten
    for norm in graph.find_nodes(
        op="call_function", target=aten._native_batch_norm_legit_no_training.default
    ):
        source = norm.args[0]
        if source.target is aten.convolution.default and len(source.users) == 1:
            is_transposed = source.args[6]
            if not is_transposed and source.meta["val"].dtype == torch.float32:
                with graph.inserting_before(norm):
                    both = graph.call_function(_normed_convolution, (source.args, *norm.args[1:]))
                both.meta, both.name = norm.meta, source.name
                norm.replace_all_uses_with(both)


def _normed_convolution(
    arguments: Sequence[Any],
    gain: Any,
    shift: Any,
    mean: Array,
    variance: Array,
    _: float,
    eps: float,
) -> tuple[Array, ...]:
    x, weight, bias, *window = arguments
    with full_precision():
        scale = (1 if gain is None else gain) / ops.sqrt(variance + eps)
        offset = ((0 if bias is None else bias) - mean) * scale + (0 if shift is None else shift)
        weight = weight * scale.reshape(-1, *[1] * (weight.ndim - 1))
    nothing = ops.zeros(0, dtypes.FLOAT32)
    return convolution(x, weight, offset, *window), nothing, nothing


converts(_normed_convolution)(_normed_convolution)


@converts("_native_batch_norm_legit.no_stats")
def _(x: Array, weight: Any, bias: Any, _training: bool, _momentum: float, eps: float) -> Any:
    """With the batch's own statistics, which is how instance norm arrives."""
    rows = ops.moveaxis(x, 1, 0)
    rows = rows.reshape(x.shape[1], prod(rows.shape[1:]))
    normalised = nn.layer_norm(rows, rows.shape[1:], eps=eps)
    y = ops.moveaxis(normalised.reshape(x.shape[1], x.shape[0], *x.shape[2:]), 0, 1)
    return per_channel(y, weight, bias), *[part[:, 0] for part in _statistics(rows, [1], eps)]
