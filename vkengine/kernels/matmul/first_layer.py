"""Prepares images with few channels for the product kernels, which read channels in chunks."""

from vkengine.core.integers import ceil_div, round_up
from vkengine.core.layout import Layout
from vkengine.core.symbolic import apply
from vkengine.kernels.common.batched_matrices import frame
from vkengine.kernels.common.binding_splits import axis_splits, fits, split_to_fit
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.movement.chunks import WIDEST_CHUNK, chunked
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

_THREADS = 256


def join_taps(
    builder: KernelBuilder, x: Tensor, y: Tensor, stride: int, dilation: int, padding: int
) -> None:
    """See the shader. Both have their channels last, padded in `y` to `WIDEST_CHUNK`."""
    if not fits(builder, x):
        x = chunked(builder, x, 1)
    axis, span = x.ndim - 2, (y.shape[-1] // x.shape[-1] - 1) * dilation + 1
    padded = y.slice(axis + 1, 0, round_up(y.shape[-1], WIDEST_CHUNK))
    sampled = x.slice(axis, 0, y.shape[axis], stride)
    for start, count in min(axis_splits(builder, tensor, axis) for tensor in (sampled, padded)):
        left = start * stride - padding
        first = min(max(left, 0), x.shape[axis] - 1)
        end = apply(min, max(left + (count - 1) * stride + span, first + 1), x.shape[axis])
        line = [x.slice(axis, first, end - first), padded.slice(axis, start, count)]
        for source, target in split_to_fit(builder, line, [[a, a] for a in range(axis)]):
            steps = {"stride": stride, "dilation": dilation, "padding": first - left}
            _emit(builder, source, target, y.shape[-1], steps)


def _emit(
    builder: KernelBuilder, x: Tensor, y: Tensor, columns: int, steps: dict[str, int]
) -> None:
    *outer, width, channels = x.shape
    lines = [Layout((*outer, columns), (*t.strides[:-2], t.strides[-1])) for t in (y, x)]
    described = frame(dict(enumerate(lines)), shared_slots=[0])
    quads_each = ceil_div(columns, 4)
    quads = described.batch * y.shape[-2] * quads_each
    constants = {
        "BATCH_RANK": described.constants["BATCH_RANK"],
        "CHANNELS": channels,
        "QUADS_EACH": quads_each,
    }
    params = described.params | steps
    params |= {"quads": quads, "pixels": y.shape[-2], "width": width, "pixel_stride": x.strides[-2]}
    builder.emit(
        Dispatch("join_taps", ceil_div(quads, _THREADS), {"y": y, "x": x}, constants, params)
    )
