"""The Python side of `packed_weights.glsl`: right operands in the form that matrix units read.

Such a tensor has the layout of a matrix stored column by column, but the elements are shuffled
within each strip of columns. So it can be sliced between strips, and nowhere else.
"""

from math import prod

from vkengine.core import dtypes
from vkengine.core.dtypes import DType
from vkengine.core.integers import ceil_div, round_up
from vkengine.core.layout import Layout, Shape
from vkengine.kernels.common.batched_matrices import frame
from vkengine.kernels.common.binding_splits import fits, max_binding_bytes, split_to_fit
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.matmul.tiles import strip_constants
from vkengine.kernels.movement.chunks import WIDEST_CHUNK, chunked, is_chunked
from vkengine.kernels.movement.copy import reshape
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

_SUBGROUPS = 4
_FRAGMENTS_TOGETHER = 4


def strip_width(builder: KernelBuilder) -> int:
    """The columns in a strip, or 0 if the device has no matrix units to be trusted."""
    shape = builder.info.limits.matrix_shape
    return shape[1] if shape and builder.matrix_units.trusted else 0


def strip_dtype(builder: KernelBuilder, a: DType, b: DType, half: bool) -> DType | None:
    """The type in which matrix units would multiply such operands, or None if they may not.

    Products of halves are exact in float32, so only rounding to float16 needs `half`.
    """
    has_units = "coopmat_bf16" in builder.info.features
    if a == b and dtypes.is_bfloat16(a) and has_units and builder.matrix_units.bfloat16_trusted:
        return a
    return dtypes.FLOAT16 if half or a == b == dtypes.FLOAT16 else None


def shader_for(name: str, weights: Tensor) -> str:
    """The form of a shader of matrix units that reads these strips."""
    return f"{name}.bfloat16" if dtypes.is_bfloat16(weights.dtype) else name


def can_hold(builder: KernelBuilder, summed: Shape) -> bool:
    """Whether there are matrix units, and a binding has the room that `reaching` asks for."""
    if not strip_width(builder):
        return False
    strip_bytes = strip_width(builder) * _padded_depth(builder, summed) * dtypes.FLOAT16.itemsize
    return 2 * strip_bytes <= max_binding_bytes(builder)


def pack(
    builder: KernelBuilder, b: Tensor, column_axis: int, dtype: DType = dtypes.FLOAT16
) -> Tensor:
    """`b`, whose axes are (*batch, columns, *kernel, channels), as strips of `dtype`."""
    shape, (*kernel, channels) = b.shape, b.shape[column_axis + 1 :]
    for axis, stride in enumerate(b.strides[:column_axis]):
        if stride == 0:
            b = b.slice(axis, 0, 1)
    memory = builder.empty(_padded_shape(builder, b, column_axis), dtype)
    within = Layout.dense((*kernel, channels), pad_to=WIDEST_CHUNK).strides
    y = memory.view(Layout(b.shape, (*memory.strides[:-1], *within)))

    x = reshape(builder, b, (*b.shape[: column_axis + 1], prod(kernel), channels))
    columns_last = x.permute([*range(column_axis), column_axis + 1, column_axis + 2, column_axis])
    transposed = x.dtype == dtype and is_chunked(columns_last, WIDEST_CHUNK) and fits(builder, x)
    if not transposed:
        x = chunked(builder, x, WIDEST_CHUNK, dtype)
    target = reaching(builder, memory.slice(column_axis, 0, shape[column_axis]))
    cuts = [[axis, axis] for axis in range(column_axis + 1)]
    for source, piece in split_to_fit(builder, [x, target], cuts):
        padded = piece.layout._replace(shape=_padded_shape(builder, source, column_axis))
        _emit(builder, source, piece.view(padded), transposed)
    return y.broadcast(shape)


def reaching(builder: KernelBuilder, strips: Tensor) -> Tensor:
    """For `split_to_fit`: strips (*batch, columns, depth), each column as long as a strip."""
    *leading, depth = strips.shape
    length = strip_width(builder) * _padded_depth(builder, (depth,))
    return strips.view(strips.layout._replace(shape=(*leading, length)))


def whole(builder: KernelBuilder, strips: Tensor, column_axis: int) -> Tensor:
    """What to bind for a tensor from `pack`: all of each strip, with its padding."""
    shape = _padded_shape(builder, strips, column_axis)
    strides = (*strips.strides[:column_axis], shape[-1], 1)
    return strips.view(Layout(shape, strides, strips.layout.offset))


def _padded_shape(builder: KernelBuilder, b: Tensor, column_axis: int) -> Shape:
    columns = round_up(b.shape[column_axis], strip_width(builder))
    return (*b.shape[:column_axis], columns, _padded_depth(builder, b.shape[column_axis + 1 :]))


def _fragment_depth(builder: KernelBuilder) -> int:
    assert builder.info.limits.matrix_shape is not None
    return builder.info.limits.matrix_shape[2]


def _padded_depth(builder: KernelBuilder, summed: Shape) -> int:
    """The length of a column whose summed axes are (*kernel, channels)."""
    terms = prod(summed[:-1]) * round_up(summed[-1], WIDEST_CHUNK)
    return round_up(terms, _FRAGMENTS_TOGETHER * _fragment_depth(builder))


def _emit(builder: KernelBuilder, x: Tensor, y: Tensor, transposed: bool) -> None:
    *_, columns, taps, channels = x.shape
    layouts = [Layout(x.shape[:-2], tensor.strides[: x.ndim - 2]) for tensor in (y, x)]
    described = frame(dict(enumerate(layouts)), shared_slots=[0], always=False)
    strips, fragments = (
        ceil_div(columns, strip_width(builder)),
        y.shape[-1] // _fragment_depth(builder),
    )
    along, across = (strips, fragments) if transposed else (fragments, strips)
    constants = {
        "BATCH_RANK": described.constants["BATCH_RANK"],
        "THREADS": _SUBGROUPS * builder.info.limits.subgroup_size,
        "TRANSPOSED": transposed,
        **strip_constants(builder.info.limits),
    }
    params = described.params | {
        "fragments": fragments,
        "taps": taps,
        "channels": channels,
        "tap_stride": x.strides[-2],
        "channel_stride": x.strides[-1],
    }
    groups = described.batch * across * ceil_div(along, _SUBGROUPS)
    builder.emit(
        Dispatch(shader_for("pack_strips", y), groups, {"y": y, "x": x}, constants, params)
    )
