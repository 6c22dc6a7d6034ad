"""Convolution in one to three dimensions, on channels-last tensors."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import Any

from vkengine.core.attributes import Window
from vkengine.core.layout import Layout, Shape
from vkengine.kernels.common.batched_matrices import result_frame
from vkengine.kernels.common.binding_splits import axis_splits, fits, split_to_fit
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.formula import Formula
from vkengine.kernels.matmul import packed_weights, patches, winograd
from vkengine.kernels.matmul.matrices import (
    B_SLOT,
    emit_product,
    matmul,
    operand,
    unit_dtype,
)
from vkengine.kernels.movement.chunks import widest_chunk
from vkengine.kernels.movement.copy import dense_copy, within_reach
from vkengine.runtime.memory.tensor import Tensor


def is_depthwise(weight_shape: Shape, groups: int) -> bool:
    return groups > 1 and weight_shape[0] == groups and weight_shape[1] == 1


def weight_order(weight_shape: Shape, groups: int) -> Shape:
    """The memory order in which the shaders read weights, which are OIHW by their shape."""
    spatial = range(2, len(weight_shape))
    return (1, *spatial, 0) if is_depthwise(weight_shape, groups) else (0, *spatial, 1)


def convolve(
    builder: KernelBuilder,
    x: Tensor,
    weights: Tensor,
    y: Tensor,
    window: Window,
    groups: int,
    epilogue: Formula | None,
    extras: Sequence[Tensor],
    half: bool,
    packed: bool,
) -> None:
    """y = epilogue(x * weights, *extras), as in `matmul`. Shapes are NCHW; `y` is channels-last."""
    channels_last = (0, *range(2, x.ndim), 1)
    weights = weights.permute(weight_order(weights.shape, groups))
    x, *results = [
        t.permute(channels_last) for t in (x, y, *[e.broadcast(y.shape) for e in extras])
    ]
    padded = any(window.pads_before + window.pads_after)
    if max(groups, *window.kernel, *window.strides) == 1 and not padded:
        matrix = Layout(
            (weights.shape[-1], weights.shape[0]),
            (weights.strides[-1], weights.strides[0]),
            weights.layout.offset,
        )
        matmul(builder, x, weights.view(matrix), results[0], epilogue, results[1:], half, packed)
        return

    units = unit_dtype(builder, x, weights, half, packed)
    on_matrix_units = packed or (
        units is not None and packed_weights.can_hold(builder, weights.shape[1:])
    )
    x = operand(builder, by_group(x, groups), on_matrix_units, units)
    if not on_matrix_units:
        weights = filters_by_group(tap_by_tap(builder, operand(builder, weights, False)), groups)
    else:
        weights = filters_by_group(weights, groups)
        weights = packed_weights.whole(
            builder, weights if packed else packed_weights.pack(builder, weights, 1, x.dtype), 1
        )
    for image, filters, moved, written in split(builder, x, weights, window, results):
        _emit(builder, image, filters, moved, written, epilogue, on_matrix_units, half)


def split(
    builder: KernelBuilder, x: Tensor, weights: Tensor, window: Window, results: list[Tensor]
) -> Iterator[tuple[Tensor, Tensor, Window, list[Tensor]]]:
    """The arguments in pieces that fit their bindings. `x` and `weights` are already by group."""
    results = [by_group(_with_flat_pixels(builder, result), x.shape[0]) for result in results]
    for filters, channels, *written in _by_filters(builder, weights, x, results):
        for image, moved, pieces in _pieces(builder, channels, window, written):
            yield image, filters, moved, pieces


def by_group(tensor: Tensor, groups: int) -> Tensor:
    """(batch, *spatial, channels) as (group, batch, *spatial, channels of the group)."""
    (*outer, channels), strides, offset = tensor.layout
    each = channels // groups
    return tensor.view(Layout((groups, *outer, each), (each * strides[-1], *strides), offset))


def filters_by_group(weights: Tensor, groups: int) -> Tensor:
    (filters, *inner), strides, offset = weights.layout
    each = filters // groups
    return weights.view(Layout((groups, each, *inner), (each * strides[0], *strides), offset))


def _merges(tensor: Tensor, first: int, last: int) -> Layout | None:
    """The layout with axes `first` to `last` as one, if they step evenly."""
    shape = tensor.shape
    return tensor.layout.reshape(
        (*shape[:first], prod(shape[first : last + 1]), *shape[last + 1 :])
    )


def _repacked(builder: KernelBuilder, tensor: Tensor) -> Tensor:
    return dense_copy(builder, tensor, pad_to=widest_chunk(tensor.dtype))


def tap_by_tap(builder: KernelBuilder, weights: Tensor) -> Tensor:
    return weights if _merges(weights, 1, weights.ndim - 2) else _repacked(builder, weights)


def _with_flat_pixels(builder: KernelBuilder, tensor: Tensor) -> Tensor:
    return tensor if _merges(tensor, 0, tensor.ndim - 2) else _repacked(builder, tensor)


def _by_filters(
    builder: KernelBuilder, weights: Tensor, x: Tensor, results: list[Tensor]
) -> Iterator[Sequence[Tensor]]:
    """The work cut into groups while any tensor is too large, and then while the weights are."""
    tensors = [weights, x, *results]
    for filters, image, *written in split_to_fit(builder, tensors, [[0] * len(tensors)]):
        ranges = axis_splits(builder, filters, 1)
        if len(ranges) == 1:
            yield filters, image, *written
            continue
        for start, count in ranges:
            real = min(count, written[0].shape[-1] - start)  # Strips are padded.
            columns = [result.slice(result.ndim - 1, start, real) for result in written]
            yield filters.slice(1, start, count), image, *columns


def _pieces(
    builder: KernelBuilder, x: Tensor, window: Window, results: list[Tensor]
) -> Iterator[tuple[Tensor, Window, list[Tensor]]]:
    """The work cut into images, and then into bands, until each tensor fits one binding."""
    x = within_reach(builder, x, widest_chunk(x.dtype))
    axis = next((a for a in range(1, x.ndim - 1) if results[0].shape[a] > 1), None)
    if axis is None or all(fits(builder, tensor) for tensor in (x, *results)):
        yield x, window, results
        return
    size = results[0].shape[axis]
    for start, count in ((0, size // 2), (size // 2, size - size // 2)):
        first, end, pads = start, start + count, list(window.pads_before)
        if (spatial := axis - 2) >= 0:
            top = start * window.strides[spatial] - pads[spatial]
            reach = (count - 1) * window.strides[spatial] + window.spans[spatial]
            first = min(max(top, 0), x.shape[axis] - 1)
            end = min(max(top + reach, first + 1), x.shape[axis])
            pads[spatial] = first - top
        halves = [result.slice(axis, start, count) for result in results]
        moved = window._replace(pads_before=tuple(pads))
        yield from _pieces(builder, x.slice(axis, first, end - first), moved, halves)


def as_product(
    x: Tensor, weights: Tensor, window: Window, results: Sequence[Tensor]
) -> tuple[list[Tensor], list[Layout], dict[str, Any], dict[str, Any]]:
    """For `matmul.glsl`: a piece's flat results, the operands' layouts, constants and params."""
    flat = [t.view(_merges(t, 1, t.ndim - 2) or t.layout) for t in results]
    images = Layout(flat[0].shape, (x.strides[0], 0, x.strides[1]))
    filters = Layout(flat[0].shape, (weights.strides[0], 0, 1))
    constants = {"SPATIAL_RANK": len(window.kernel), "KERNEL": window.kernel[::-1]}
    params: dict[str, Any] = {
        "b_column_stride": weights.strides[1],
        "b_tap_stride": (_merges(weights, 2, weights.ndim - 2) or weights.layout).strides[2],
        "in_size": x.shape[-2:1:-1],
        # An axis of size 1 has any stride, but a window's corner in the padding must be aligned.
        "in_strides": [x.strides[axis] * (x.shape[axis] > 1) for axis in range(x.ndim - 2, 1, -1)],
        "out_size": results[0].shape[-2:1:-1],
        "stride": window.strides[::-1],
        "dilation": window.dilations[::-1],
        "padding": window.pads_before[::-1],
    }
    return flat, [images, filters], constants, params


def _emit(
    builder: KernelBuilder,
    x: Tensor,
    weights: Tensor,
    window: Window,
    results: Sequence[Tensor],
    epilogue: Formula | None,
    on_matrix_units: bool,
    half: bool,
) -> None:
    flat, operands, constants, params = as_product(x, weights, window, results)
    frame, tensors = result_frame(flat[0], epilogue, flat[1:], operands, [B_SLOT])
    tensors |= {"a": x, "b": weights}
    if on_matrix_units and (patch := patches.choose(builder, x, results[0], window)):
        patches.emit(builder, patch, frame, tensors, results[0], window, constants, params)
    elif not on_matrix_units and winograd.suits(builder, x, results[0], window):
        whole = frame._replace(constants=frame.constants | constants, params=frame.params | params)
        winograd.convolve(builder, whole, tensors)
    else:
        taps = prod(window.kernel)
        emit_product(builder, frame, tensors, on_matrix_units, taps, constants, params, half)
