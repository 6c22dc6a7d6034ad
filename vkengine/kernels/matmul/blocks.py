"""Products with weights that are quantized in blocks, which stay packed at any number of rows."""

from collections.abc import Sequence

from vkengine.core import dtypes
from vkengine.core.integers import ceil_div, round_up
from vkengine.core.layout import Layout, Shape
from vkengine.kernels.common.batched_matrices import result_frame
from vkengine.kernels.common.binding_splits import fits_densely, max_binding_bytes, split_to_fit
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.formula import Formula, Term
from vkengine.kernels.elementwise.evaluate import evaluate
from vkengine.kernels.matmul import packed_weights, vectors
from vkengine.kernels.matmul.matrices import B_SLOT, NOT_SPATIAL, emit_product, matmul, operand
from vkengine.kernels.matmul.tiles import strip_constants
from vkengine.kernels.matmul.weights import WIDEST_STRIP, Blocks, Weights
from vkengine.kernels.movement.copy import contiguous, reshape
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

_LONGEST_RUN = 64  # the codes of four fragments
_THREADS = 256
_ROUNDED_RUN, _ROUNDING_THREADS = 32, 64  # as in `round_rows.comp`


def block_matmul(
    builder: KernelBuilder,
    a: Tensor,
    weights: Weights,
    y: Tensor,
    epilogue: Formula | None,
    extras: Sequence[Tensor],
    half: bool,
) -> None:
    """y = epilogue(a @ weights, *extras). `half` is as in `matmul`."""
    if vectors.suits(builder, a, y.shape[-1]):
        vectors.matvec(builder, a, weights, y, epilogue, extras)
        return
    results = [y, *[extra.broadcast(y.shape) for extra in extras]]
    in_halves = half or a.dtype == weights.tensors["scales"].dtype == dtypes.FLOAT16
    if not weights.in_strips and in_halves and packed_weights.strip_width(builder):
        # Matrix units gain more than expanding costs, where they cannot read the codes themselves.
        for piece, (target, *more) in weights.pieces(builder, results):
            expanded = _unpacked(builder, piece, a.shape[-1]).permute((1, 0))
            matmul(builder, a, expanded, target, epilogue, more, in_halves)
        return
    a = operand(builder, a, weights.in_strips)
    in_bytes = half and not weights.in_strips and _suits_bytes(builder, a, weights)
    cuts = [[axis] * (1 + len(results)) for axis in range(y.ndim - 1)]
    for piece, parts in weights.pieces(builder, results):
        params = {
            "b_column_stride": piece.tensors["b"].strides[0],
            "b_tap_stride": 0,
            **NOT_SPATIAL,
        }
        for rows, target, *more in split_to_fit(builder, [a, *parts], cuts):
            constants = piece.constants(builder)
            left = _as_bytes(builder, rows, constants["BITS"]) if in_bytes else {"a": rows}
            layouts = [left["a"].layout, Layout(rows.shape, (*[0] * (rows.ndim - 1), 1))]
            frame, bound = result_frame(target, epilogue, more, layouts, [B_SLOT])
            tensors = bound | left | piece.tensors
            emit_product(builder, frame, tensors, piece.in_strips, 1, constants, params, half)


def _suits_bytes(builder: KernelBuilder, a: Tensor, weights: Weights) -> bool:
    """Whether `block_dots.comp` may multiply these."""
    blocks, zeros = weights.blocks, weights.tensors.get("zeros")
    assert blocks is not None
    if not (blocks.rounds_input and builder.info.limits.fast_int8_dot):
        return False
    centred_fit = zeros is None or (zeros.dtype == dtypes.UINT8 and blocks.bits == 4)
    whole_runs = blocks.size % _ROUNDED_RUN == 0
    return blocks.bits in (4, 8) and centred_fit and whole_runs and fits_densely(builder, a)


def _as_bytes(builder: KernelBuilder, a: Tensor, bits: int) -> dict[str, Tensor]:
    runs, codes = a.size // _ROUNDED_RUN, builder.empty(a.shape, dtypes.INT8)
    scales = builder.empty((runs,), dtypes.FLOAT32)
    tensors = {"y": codes, "x": contiguous(builder, a), "scales": scales}
    groups, constants = ceil_div(runs, _ROUNDING_THREADS), {"INTERLEAVED": bits == 4}
    builder.emit(Dispatch("round_rows", groups, tensors, constants, {"runs": runs}))
    return {"a": codes, "a_scales": scales}


def can_be_strips(builder: KernelBuilder, blocks: Blocks, depth: int) -> bool:
    """Whether this device's matrix units can read such weights, as `block_strips.glsl` has them."""
    return (
        blocks.bits in (4, 8)
        and blocks.size.bit_count() == 1
        and packed_weights.can_hold(builder, (depth,))
        and strip_constants(builder.info.limits)["CHUNK_FOR_EACH"] > 0
        and builder.matrix_units.right_columns is not None
    )


def strips_shape(codes: Shape, bits: int) -> Shape:
    return round_up(codes[0], WIDEST_STRIP), round_up(codes[1], _LONGEST_RUN * bits // 8)


def pack_codes(builder: KernelBuilder, codes: Tensor, bits: int, y: Tensor) -> None:
    """Dense `codes` as the strips `y`, whose shape is `strips_shape`."""
    constants = {"THREADS": builder.info.limits.subgroup_size, "BITS": bits}
    constants |= strip_constants(builder.info.limits)
    groups = y.shape[1] * 8 // bits // (4 * constants["FRAGMENT_DEPTH"])
    most = Weights({"b": y}, True).most_columns(builder)
    for start in range(0, y.shape[0], most):
        target = y.slice(0, start, min(most, y.shape[0] - start))
        source = codes.slice(0, start, min(most, codes.shape[0] - start))
        params = {"columns": source.shape[0], "column_bytes": source.shape[1], "groups": groups}
        strips = target.shape[0] // constants["FRAGMENT_COLUMNS"]
        tensors = {"y": target, "b": source}
        builder.emit(Dispatch("pack_block_strips", strips * groups, tensors, constants, params))


def pack_table(builder: KernelBuilder, table: Tensor, y: Tensor) -> None:
    """Scales or zeros (columns, blocks) for strips. `y` has room for whole strips."""
    columns, blocks = table.shape
    strips = reshape(builder, y, (y.shape[0] // WIDEST_STRIP, blocks, WIDEST_STRIP))
    cast = Formula((Term("input", table.dtype, (0,)), Term("cast", y.dtype, (0,))))
    whole, rest = divmod(columns, WIDEST_STRIP)
    for first, count, width in ((0, whole, WIDEST_STRIP), (whole, 1, rest)):
        if count * width:
            source = table.slice(0, first * WIDEST_STRIP, count * width)
            target = strips.slice(0, first, count).slice(2, 0, width).permute((0, 2, 1))
            evaluate(builder, cast, [reshape(builder, source, target.shape)], target)


def _unpacked(builder: KernelBuilder, weights: Weights, depth: int) -> Tensor:
    """As float16 (columns, depth)."""
    y = builder.empty((weights.tensors["b"].shape[0], depth), dtypes.FLOAT16)
    most = max(max_binding_bytes(builder) // (depth * y.dtype.itemsize), 1)
    for start in range(0, y.shape[0], most):
        target = y.slice(0, start, min(most, y.shape[0] - start))
        piece, quads = weights.columns(start, target.shape[0]), target.size // 4
        tensors, constants = {"y": target, **piece.tensors}, piece.constants(builder)
        groups = ceil_div(quads, _THREADS)
        builder.emit(Dispatch("unpack_blocks", groups, tensors, constants, {"quads": quads}))
    return y
