"""Products of a few rows with a matrix of weights, whose speed is that of reading the weights."""

from collections.abc import Sequence
from math import gcd, prod
from typing import Any, NamedTuple

from vkengine.core import dtypes
from vkengine.core.integers import ceil_div, next_power_of_two
from vkengine.kernels.common.batched_matrices import result_frame
from vkengine.kernels.common.binding_splits import fits, fits_densely, max_binding_bytes
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.formula import Formula
from vkengine.kernels.matmul.tiles import CHUNK_BYTES, strip_constants
from vkengine.kernels.matmul.weights import Weights
from vkengine.kernels.movement.chunks import WIDEST_CHUNK, chunked
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

MOST_ROWS = 16
MOST_NORMALISED_ROWS = 4
_LONGEST_SUM = 2**17  # well within the loops that software drivers allow
_RUN_LENGTH = 4  # fragments
_THREADS_WITHOUT_SUBGROUPS = 64  # Each then passes its sums through shared memory.


class Norm(NamedTuple):
    """Of each row, before the product. `gain` and `shift` are vectors."""

    centred: bool
    epsilon: float
    gain: Tensor | None = None
    shift: Tensor | None = None


class Plan(NamedTuple):
    shader: str
    width: int  # the columns of the result that one workgroup makes
    constants: dict[str, Any]


def suits(builder: KernelBuilder, a: Tensor, columns: int, most_rows: int = MOST_ROWS) -> bool:
    """Whether `matvec` is the kernel for this input, and a result of so many columns."""
    depth = a.shape[-1]
    return (
        prod(a.shape[:-1]) <= most_rows
        and 0 < depth <= _LONGEST_SUM
        and depth % WIDEST_CHUNK == 0
        and most_rows * columns * dtypes.FLOAT32.itemsize <= max_binding_bytes(builder)
        and fits(builder, a)
        and fits_densely(builder, a)
    )


def matvec(
    builder: KernelBuilder,
    a: Tensor,
    weights: Weights,
    y: Tensor,
    epilogue: Formula | None = None,
    extras: Sequence[Tensor] = (),
    norm: Norm | None = None,
    gated: bool = False,
) -> None:
    """y = epilogue(norm(a) @ weights, *extras), where `suits` says so.

    If `gated`, the weights have twice the columns of `y` and fit in one binding. The product's
    halves are then the epilogue's inputs, and there are no `extras`.
    """
    as_halves = weights.in_strips and norm is None
    a = chunked(builder, a, WIDEST_CHUNK, dtypes.FLOAT16 if as_halves else None)
    depth, operands = a.shape[-1], {"a": a}
    if norm is not None:
        vectors = {"gain": norm.gain, "shift": norm.shift}
        operands |= {n: chunked(builder, x, WIDEST_CHUNK) for n, x in vectors.items() if x}
    constants = {"NORM": 0 if norm is None else 1 + norm.centred, "GATED": gated}
    results = [y, *[extra.broadcast(y.shape) for extra in extras]]
    for piece, (target, *more) in weights.pieces(builder, results):
        frame, bound = result_frame(target, epilogue, more, [a.layout])
        planner = _on_matrix_units if weights.in_strips else _in_registers
        plan = planner(builder, piece, frame.rows, frame.columns, depth, gated)
        tiles = ceil_div(frame.rows, plan.constants["ROWS"]) * ceil_div(frame.columns, plan.width)
        params = {
            "channels": depth,
            "b_column_stride": piece.tensors["b"].strides[0],
            "epsilon": 0.0 if norm is None else norm.epsilon,
        }
        builder.emit(
            Dispatch(
                plan.shader,
                frame.batch * tiles,
                bound | operands | piece.tensors,
                frame.constants | constants | piece.constants(builder) | plan.constants,
                frame.params | params,
                2 * target.size * depth * (1 + gated),
            )
        )


def _in_registers(
    builder: KernelBuilder, weights: Weights, rows: int, columns: int, depth: int, gated: bool
) -> Plan:
    info, blocks = builder.info, weights.blocks
    held_rows = 1 if rows == 1 else 2 if rows == 2 else 4
    if blocks is None:
        span = CHUNK_BYTES // weights.tensors["b"].dtype.itemsize
    else:
        span = gcd(blocks.size, 16 if blocks.bits == 8 else 32)
    held_columns, deep, most_lanes = 8 if gated else 4, 1, 8
    if info.kind != "software":
        deep = 2 if blocks is None and not gated else 1
        most_lanes = 128 if "subgroups" in info.features else _THREADS_WITHOUT_SUBGROUPS
    lanes = max(min(next_power_of_two(ceil_div(depth, span * deep)), most_lanes), 8)
    threads = max(lanes, _THREADS_WITHOUT_SUBGROUPS, info.limits.subgroup_size)
    constants = {
        "THREADS": threads,
        "ROWS": held_rows,
        "LANES": lanes,
        "COLUMNS": held_columns,
        "DEEP": deep,
        "SPAN": span,
    }
    return Plan("matmul_vectors", threads // lanes * held_columns // (1 + gated), constants)


def _on_matrix_units(
    builder: KernelBuilder, weights: Weights, rows: int, columns: int, depth: int, gated: bool
) -> Plan:
    across = 2 if gated else 1
    if builder.info.kind == "software":
        return strips_plan(builder, rows, gated, across, 1, 4)
    deep = 1 if rows > 1 or gated else 2
    return strips_plan(builder, rows, gated, across, deep, 8)


def strips_plan(
    builder: KernelBuilder, rows: int, gated: bool, across: int, deep: int, slices: int
) -> Plan:
    limits = builder.info.limits
    assert limits.matrix_shape is not None
    fragment_rows, fragment_columns, fragment_depth = limits.matrix_shape
    held_rows = 1 if rows == 1 else 4 if rows <= 4 else fragment_rows
    chunks = deep * _RUN_LENGTH * fragment_depth // WIDEST_CHUNK
    left = chunks if held_rows == 1 else fragment_rows * (chunks + 1)
    share = max(left, across * fragment_rows * fragment_columns // 4)
    constants = {
        "THREADS": slices * limits.subgroup_size,
        "ROWS": held_rows,
        "ACROSS": across,
        "DEEP": deep,
        "SHARED_CHUNKS": slices * share,
        **strip_constants(limits),
    }
    return Plan("matmul_vector_strips", across * fragment_columns // (1 + gated), constants)
