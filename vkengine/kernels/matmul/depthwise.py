"""Depthwise convolution: each channel has a kernel of its own."""

from collections.abc import Sequence
from math import prod

from vkengine.core.attributes import Window
from vkengine.core.dtypes import DType
from vkengine.core.integers import ceil_div
from vkengine.core.layout import Shape
from vkengine.kernels.common.batched_matrices import result_frame
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.formula import Formula
from vkengine.kernels.matmul import conv
from vkengine.kernels.matmul.matrices import B_SLOT, operand
from vkengine.kernels.matmul.tuning import bucket
from vkengine.kernels.movement.chunks import widest_chunk
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

_THREADS = 128
_LONGEST_RUN = 4
_RESULTS_PER_UNIT = 5000  # With fewer, more and shorter invocations beat those that share pixels.
_LONGEST_UNROLLED_WINDOW = 9  # Beyond this, a window's pixels no longer fit in registers.
_MOST_UNROLLED_TAPS = 9


def depthwise(
    builder: KernelBuilder,
    x: Tensor,
    weights: Tensor,
    out: tuple[Shape, DType],
    window: Window,
    epilogue: Formula | None,
    extras: Sequence[Tensor],
) -> Tensor:
    """epilogue(x * weights, *extras). Shapes are NCHW, and the result is channels-last."""
    shape, dtype = out
    order = (0, *range(2, x.ndim), 1)
    # Padded channels let the next convolution read this result as it is.
    pad_to = chunk if shape[1] > (chunk := widest_chunk(dtype)) else 1
    y = builder.empty(shape, dtype, order, pad_to)
    weights = operand(builder, weights.permute(conv.weight_order(weights.shape, shape[1])), False)
    weights = conv.filters_by_group(conv.tap_by_tap(builder, weights), 1)
    x, *results = [t.permute(order) for t in (x, y, *[e.broadcast(shape) for e in extras])]
    x = operand(builder, conv.by_group(x, 1), False)
    for image, filters, moved, written in conv.split(builder, x, weights, window, results):
        _emit(builder, image, filters, moved, written, epilogue)
    return y


def _emit(
    builder: KernelBuilder,
    x: Tensor,
    weights: Tensor,
    window: Window,
    results: Sequence[Tensor],
    epilogue: Formula | None,
) -> None:
    kernel, y = window.kernel, results[0]
    flat, operands, constants, params = conv.as_product(x, weights, window, results)
    frame, tensors = result_frame(flat[0], epilogue, flat[1:], operands, [B_SLOT])
    stride, dilation, width = window.strides[-1], window.dilations[-1], y.shape[-2]
    builder.require_loop(2 * prod(kernel), f"a convolution kernel of shape {kernel}")
    short = window.spans[-1] <= _LONGEST_UNROLLED_WINDOW
    busy = (
        bucket(y.size, builder.fixed_size) >= _RESULTS_PER_UNIT * builder.info.limits.compute_units
    )
    run = _LONGEST_RUN if stride <= 2 and busy else 1
    constants |= {
        "RUN": run,
        "STRIDE": stride,
        "DILATION": dilation,
        "UNROLLED_TAPS": kernel[-1] if short else 1,
        "UNROLLED_LINES": prod(kernel[:-1]) if prod(kernel) <= _MOST_UNROLLED_TAPS else 1,
    }
    threads = frame.rows // width * ceil_div(width, run) * ceil_div(frame.columns, 4)
    builder.emit(
        Dispatch(
            "depthwise",
            ceil_div(threads, _THREADS),
            tensors | {"a": x, "b": weights},
            frame.constants | constants,
            frame.params | params | {"channels": 1},
            2 * y.size * prod(kernel),
        )
    )
