"""Matrix products and convolutions of 8-bit integers, with exact sums."""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

from vkengine.core.attributes import Window
from vkengine.core.layout import Layout
from vkengine.core.symbolic import are_multiples, decide
from vkengine.kernels.common.batched_matrices import result_frame
from vkengine.kernels.common.binding_splits import split_to_fit
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.formula import Formula
from vkengine.kernels.matmul import conv
from vkengine.kernels.matmul.matrices import B_SLOT, NOT_SPATIAL
from vkengine.kernels.matmul.tiles import CHUNK_BYTES, Problem
from vkengine.kernels.matmul.tuning import nominal
from vkengine.kernels.movement.chunks import chunked
from vkengine.kernels.quantized import integer_tiles
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

_OFFSETS = ("a_zero", "b_zero", "bias")


class _Operands(NamedTuple):
    """The two factors, and how the shader finds its way in them."""

    a: Tensor
    b: Tensor
    layouts: list[Layout]
    taps: int
    constants: dict[str, Any]
    params: dict[str, Any]


def integer_matmul(
    builder: KernelBuilder,
    a: Tensor,
    b: Tensor,
    y: Tensor,
    epilogue: Formula | None,
    others: Sequence[Tensor],
) -> None:
    """y = epilogue((a - a_zero) @ (b - b_zero) + bias, *extras). The rows of `y` are contiguous.

    `others` are a_zero, b_zero, bias and the extras. All of them broadcast to `y`.
    """
    *batch, rows, columns = y.shape
    last, depth = len(batch), a.shape[-1]
    b = b.permute([*range(b.ndim - 2), b.ndim - 1, b.ndim - 2])
    a = chunked(builder, a, CHUNK_BYTES).broadcast((*batch, rows, depth))
    b = chunked(builder, b, CHUNK_BYTES).broadcast((*batch, columns, depth))
    results = [tensor.broadcast(y.shape) for tensor in (y, *others)]
    cuts: list[list[int | None]] = [[axis] * (2 + len(results)) for axis in range(last)]
    cuts += [[last, None, *[last] * len(results)], [None, last, *[last + 1] * len(results)]]
    for left, right, *written in split_to_fit(builder, [a, b, *results], cuts):
        weights = Layout(left.shape, (*right.strides[:-2], 0, 1), right.layout.offset)
        params = {"b_column_stride": right.strides[-2], "b_tap_stride": 0, **NOT_SPATIAL}
        operands = _Operands(left, right, [left.layout, weights], 1, {}, params)
        _emit(builder, operands, epilogue, written)


def integer_convolve(
    builder: KernelBuilder,
    x: Tensor,
    weights: Tensor,
    y: Tensor,
    window: Window,
    groups: int,
    epilogue: Formula | None,
    others: Sequence[Tensor],
) -> None:
    """As `integer_matmul`, with one a_zero. Shapes are NCHW, and `y` lies channels last."""
    channels_last = (0, *range(2, x.ndim), 1)
    x = chunked(builder, conv.by_group(x.permute(channels_last), groups), CHUNK_BYTES)
    weights = conv.tap_by_tap(
        builder, chunked(builder, weights.permute(channels_last), CHUNK_BYTES)
    )
    results = [tensor.broadcast(y.shape).permute(channels_last) for tensor in (y, *others)]
    parts = conv.split(builder, x, conv.filters_by_group(weights, groups), window, results)
    for image, filters, moved, written in parts:
        flat, layouts, constants, params = conv.as_product(image, filters, moved, written)
        operands = _Operands(image, filters, layouts, prod(window.kernel), constants, params)
        _emit(builder, operands, epilogue, flat)


def _emit(
    builder: KernelBuilder, operands: _Operands, epilogue: Formula | None, results: Sequence[Tensor]
) -> None:
    y, offsets, extras = results[0], results[1 : 1 + len(_OFFSETS)], results[1 + len(_OFFSETS) :]
    layouts = [*operands.layouts, *[tensor.layout for tensor in offsets]]
    frame, tensors = result_frame(y, epilogue, extras, layouts, [B_SLOT])
    tensors |= {"a": operands.a, "b": operands.b, **dict(zip(_OFFSETS, offsets, strict=True))}
    info, channels = builder.info, operands.a.shape[-1]
    depth = operands.taps * (channels + -channels % CHUNK_BYTES)
    on_matrix_units = "coopmat_int8" in info.features and builder.matrix_units.int8_trusted
    problem = Problem(frame.batch, frame.rows, frame.columns, depth, on_matrix_units)
    tile = decide(partial(integer_tiles.choose, info), nominal(problem, builder.fixed_size))
    builder.require_loop(depth // tile.depth, f"a product's sum of {depth:,} terms")
    constants = frame.constants | operands.constants | tile.constants(info.limits)
    builder.emit(
        Dispatch(
            tile.shader,
            tile.groups(problem),
            tensors,
            constants | {"RAGGED": not are_multiples([channels], CHUNK_BYTES)},
            frame.params | operands.params | {"channels": channels},
            2 * frame.batch * frame.rows * frame.columns * operands.taps * channels,
        )
    )
