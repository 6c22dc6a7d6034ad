"""Matrix products, and what convolutions share with them."""

from collections.abc import Sequence
from math import prod
from typing import Any

from vkengine.core import dtypes
from vkengine.core.layout import Layout, Shape
from vkengine.core.symbolic import are_multiples, decide
from vkengine.kernels.common.batched_matrices import FIRST_OPERAND_SLOT, Frame, result_frame
from vkengine.kernels.common.binding_splits import max_binding_bytes, split_to_fit
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.formula import Formula, identity_formula
from vkengine.kernels.elementwise.evaluate import evaluate
from vkengine.kernels.matmul import packed_weights, tiles, tuning
from vkengine.kernels.movement.chunks import WIDEST_CHUNK, chunked, is_chunked
from vkengine.kernels.movement.copy import reshape
from vkengine.kernels.reduction.reduce import reduce
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

B_SLOT = FIRST_OPERAND_SLOT + 1
_THINNEST_PACKED = 9  # With fewer rows or columns, packing costs more than matrix units gain.
NOT_SPATIAL = dict.fromkeys(
    ("in_size", "in_strides", "out_size", "stride", "dilation", "padding"), ()
)


def uses_matrix_units(builder: KernelBuilder, a: Tensor, b: Tensor, half: bool) -> bool:
    """Whether it may use those for float16."""
    allowed = half or a.dtype == b.dtype == dtypes.FLOAT16
    return allowed and b.size > 0 and packed_weights.strip_width(builder) > 0


def unit_dtype(
    builder: KernelBuilder, a: Tensor, b: Tensor, half: bool, packed: bool
) -> dtypes.DType | None:
    """The type in which matrix units take these operands, or None if they may not."""
    if packed:
        return b.dtype
    dtype = packed_weights.strip_dtype(builder, a.dtype, b.dtype, half)
    return (
        dtype if dtype is not None and b.size > 0 and packed_weights.strip_width(builder) else None
    )


def operand(
    builder: KernelBuilder,
    tensor: Tensor,
    on_matrix_units: bool,
    dtype: dtypes.DType | None = dtypes.FLOAT16,
) -> Tensor:
    """A tensor that the product shaders can read along its last axis."""
    if on_matrix_units:
        return chunked(builder, tensor, WIDEST_CHUNK, dtype)
    return chunked(builder, tensor, 4)


def matmul(
    builder: KernelBuilder,
    a: Tensor,
    b: Tensor,
    y: Tensor,
    epilogue: Formula | None = None,
    extras: Sequence[Tensor] = (),
    half: bool = False,
    packed: bool = False,
) -> None:
    """y = epilogue(a @ b, *extras), with broadcasting. The rows of `y` must be contiguous.

    With `half`, operands and short sums may be rounded to float16. With `packed`, `b` is in strips.
    """
    if a.shape[-1] > _longest_sum(builder):
        total = _summed_in_parts(builder, a, b, y.shape, half)
        evaluate(builder, epilogue or identity_formula(total.dtype), [total, *extras], y)
        return
    units = unit_dtype(builder, a, b, half, packed)
    on_matrix_units = packed or (units is not None and _pays_to_pack(builder, b, y))
    *batch, rows, _ = y.shape
    depth = a.shape[-1]
    b = b.permute([*range(b.ndim - 2), b.ndim - 1, b.ndim - 2])
    a = operand(builder, a, on_matrix_units, units).broadcast((*batch, rows, depth))
    if not on_matrix_units:
        b = operand(builder, b, on_matrix_units)
    else:
        b = packed_weights.reaching(
            builder, b if packed else packed_weights.pack(builder, b, b.ndim - 2, a.dtype)
        )
    b = b.broadcast((*batch, *b.shape[-2:]))
    tensors = [a, b, y, *[extra.broadcast(y.shape) for extra in extras]]
    last, results = len(batch), len(tensors) - 2
    cuts: list[list[int | None]] = [[axis] * len(tensors) for axis in range(last)]
    cuts += [[last, None, *[last] * results], [None, last, *[last + 1] * results]]
    for a, b, y, *extras in split_to_fit(builder, tensors, cuts):
        if on_matrix_units:
            b = packed_weights.whole(builder, b.slice(last + 1, 0, depth), last)
        weights = Layout(a.shape, (*b.strides[:-2], 0, 1), b.layout.offset)
        frame, bound = result_frame(y, epilogue, extras, [a.layout, weights], [B_SLOT])
        params = {"b_column_stride": b.strides[-2], "b_tap_stride": 0, **NOT_SPATIAL}
        emit_product(builder, frame, bound | {"a": a, "b": b}, on_matrix_units, 1, {}, params, half)


def _longest_sum(builder: KernelBuilder) -> int:
    """Rows of this length fill half a binding. Those that are kept as strips are much shorter."""
    return max_binding_bytes(builder) // 2 // dtypes.FLOAT32.itemsize // WIDEST_CHUNK * WIDEST_CHUNK


def _summed_in_parts(
    builder: KernelBuilder, a: Tensor, b: Tensor, shape: Shape, half: bool
) -> Tensor:
    depth, most = a.shape[-1], _longest_sum(builder)
    starts = range(0, depth, most)
    parts = builder.empty((len(starts), *shape), dtypes.FLOAT32)
    for number, start in enumerate(starts):
        count = min(most, depth - start)
        left, right = a.slice(a.ndim - 1, start, count), b.slice(b.ndim - 2, start, count)
        matmul(builder, left, right, reshape(builder, parts.slice(0, number, 1), shape), half=half)
    total = builder.empty((1, *shape), dtypes.FLOAT32)
    reduce(builder, "sum", parts, [0], total)
    return reshape(builder, total, shape)


def _pays_to_pack(builder: KernelBuilder, b: Tensor, y: Tensor) -> bool:
    *batch, depth, columns = b.shape
    matrices = prod(size for size, stride in zip(batch, b.strides, strict=False) if stride)
    rows = prod(y.shape[:-1]) // max(matrices, 1)
    return min(rows, columns) >= _THINNEST_PACKED and packed_weights.can_hold(builder, (depth,))


def _arithmetic(builder: KernelBuilder, tensors: dict[str, Tensor], half: bool) -> str:
    if "a_scales" in tensors:
        return tiles.BYTES
    floats = [tensors["a"]] if "scales" in tensors else [tensors["a"], tensors["b"]]
    allowed = half and builder.info.limits.fast_half_pairs
    if allowed and all(x.dtype == dtypes.FLOAT16 and is_chunked(x, WIDEST_CHUNK) for x in floats):
        return tiles.PAIRS
    return tiles.SINGLES


def emit_product(
    builder: KernelBuilder,
    frame: Frame,
    tensors: dict[str, Tensor],
    on_matrix_units: bool,
    taps: int,
    constants: dict[str, Any],
    params: dict[str, Any],
    half: bool = False,
) -> None:
    """With `half`, a few products at a time may be summed in float16."""
    limits, channels = builder.info.limits, tensors["a"].shape[-1]
    arithmetic = tiles.SINGLES if on_matrix_units else _arithmetic(builder, tensors, half)
    chunk = 8 if on_matrix_units or arithmetic == tiles.PAIRS else 4
    padded_depth = taps * (channels + -channels % chunk)
    lengths = frame.batch, frame.rows, frame.columns, padded_depth
    problem = tiles.Problem(*lengths, on_matrix_units, arithmetic, "scales" in tensors)
    flops = 2 * frame.batch * frame.rows * frame.columns * taps * channels
    constants = frame.constants | constants | {"RAGGED": not are_multiples([channels], chunk)}
    params = frame.params | params | {"channels": channels}

    def with_tile(tile: tiles.Tile) -> Dispatch:
        sizes = tile.constants(limits)
        shader = (
            packed_weights.shader_for(tile.shader, tensors["b"]) if on_matrix_units else tile.shader
        )
        return Dispatch(shader, tile.groups(problem), tensors, constants | sizes, params, flops)

    chosen, nominal = tuning.of(builder.info), tuning.nominal(problem, builder.fixed_size)
    if chosen.seen is not None:
        chosen.seen.setdefault(nominal, with_tile)
    tile = decide(chosen.tile, tuple(nominal))
    builder.require_loop(padded_depth // tile.depth, f"a product's sum of {padded_depth:,} terms")
    builder.emit(with_tile(tile))
