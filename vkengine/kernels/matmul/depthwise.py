"""Depthwise convolution: each channel has a kernel of its own."""

from collections.abc import Sequence
from math import prod

from vkengine.core.attributes import Window
from vkengine.core.dtypes import DType
from vkengine.core.layout import Layout, Shape
from vkengine.kernels.common.binding_splits import fits
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.formula import Formula
from vkengine.kernels.matmul import conv
from vkengine.kernels.movement.chunks import chunked, widest_chunk
from vkengine.kernels.movement.copy import reshape
from vkengine.kernels.reduction.stencil import stencil, suits_planes
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch


def depthwise(
    builder: KernelBuilder,
    x: Tensor,
    weights: Tensor,
    out: tuple[Shape, DType],
    window: Window,
    epilogue: Formula | None,
    extras: Sequence[Tensor],
) -> Tensor:
    """epilogue(x * weights, *extras). Shapes are NCHW. Planes give planes where that is quicker."""
    shape, dtype = out
    extras = [extra.broadcast(shape) for extra in extras]
    whole = [x, weights, *extras, Tensor(x.memory, dtype, Layout.dense(shape))]
    if suits_planes(x, window) and all(fits(builder, tensor) for tensor in whole):
        return _of_planes(builder, x, weights, builder.empty(*out), window, epilogue, extras)

    order = (0, *range(2, x.ndim), 1)
    # Padded channels let the next convolution read this result as it is.
    pad_to = chunk if shape[1] > (chunk := widest_chunk(dtype)) else 1
    y = builder.result(shape, dtype, order, pad_to)
    weights = chunked(builder, weights.permute(conv.weight_order(weights.shape, shape[1])), 4)
    weights = conv.filters_by_group(conv.tap_by_tap(builder, weights), 1)
    x, *results = [tensor.permute(order) for tensor in (x, y, *extras)]
    x = conv.by_group(chunked(builder, x, 4), 1)
    for image, filters, moved, written in conv.split(builder, x, weights, window, results):
        image, *written = map(_without_group_axis, (image, *written))
        taps = reshape(builder, filters, (prod(window.kernel), shape[1]))
        dispatch = stencil(
            builder, "depthwise", False, image, moved, written, epilogue, taps.layout
        )
        _emit(builder, dispatch, taps, taps.strides[0] * (taps.shape[0] > 1))
    return y


def _of_planes(
    builder: KernelBuilder,
    x: Tensor,
    weights: Tensor,
    y: Tensor,
    window: Window,
    epilogue: Formula | None,
    extras: Sequence[Tensor],
) -> Tensor:
    lines = reshape(builder, weights, (1, y.shape[1], prod(window.kernel[:-1]), window.kernel[-1]))
    taps = chunked(builder, lines, 4)
    origins = taps.layout.broadcast((y.shape[0], *taps.shape[1:]))
    dispatch = stencil(builder, "depthwise", True, x, window, [y, *extras], epilogue, origins)
    _emit(builder, dispatch, taps, taps.strides[2] * (taps.shape[2] > 1))
    return y


def _without_group_axis(tensor: Tensor) -> Tensor:
    shape, strides, offset = tensor.layout
    return tensor.view(Layout(shape[1:], strides[1:], offset))


def _emit(builder: KernelBuilder, dispatch: Dispatch, filters: Tensor, stride: int) -> None:
    dispatch.tensors["filters"] = filters
    dispatch.params["filters_stride"] = stride
    dispatch.flops *= 2
    builder.emit(dispatch)
