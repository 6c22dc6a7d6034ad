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
from vkengine.kernels.matmul.packed_weights import shader_for
from vkengine.kernels.matmul.tiles import CHUNK_BYTES, strip_constants
from vkengine.kernels.matmul.weights import Weights
from vkengine.kernels.movement.chunks import WIDEST_CHUNK, chunked
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

MOST_ROWS = 16
MOST_NORMALISED_ROWS = 4
_LONGEST_SUM = 2**17  # well within the loops that software drivers allow
_RUN_LENGTH = 4  # fragments
# The division of work was fitted on an H100. So many keep a unit's share of the memory busy.
_THREADS_PER_UNIT, _MOST_THREADS = 1024, 512
_FEWEST_LANES = 8  # enough to store a team's results at once
_FEWEST_SLICES, _MOST_SLICES = 4, 16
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


def can_gate(builder: KernelBuilder, a: Tensor, weights: Weights, columns: int) -> bool:
    """Whether both halves of the weights fit in one binding, and their sums in registers."""
    few_sums = weights.in_strips or prod(a.shape[:-1]) <= 2
    return few_sums and 2 * columns <= weights.most_columns(builder)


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

    If `gated`, the weights have twice the columns of `y`, and `can_gate`. The product's
    halves are then the epilogue's inputs, and there are no `extras`.
    """
    halves = dtypes.FLOAT16 if weights.blocks else weights.tensors["b"].dtype
    a = chunked(builder, a, WIDEST_CHUNK, halves if weights.in_strips and norm is None else None)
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
    held_rows, held_columns = 1 if rows == 1 else 2 if rows == 2 else 4, 8 if gated else 4
    if blocks is None:
        span = CHUNK_BYTES // weights.tensors["b"].dtype.itemsize
    else:
        # Short spans keep neighbours' loads of `a` close together, which several rows need.
        span = gcd(blocks.size, 16 if blocks.bits == 8 or held_rows > 1 else 32)
    if info.kind == "software" or "subgroups" not in info.features:
        deep, lanes, threads = 1, _FEWEST_LANES, _THREADS_WITHOUT_SUBGROUPS
    else:
        # Small teams share less at the end, which matters where decoding keeps the units busy.
        fewest, most = (32, 128) if blocks else (64 if gated else 128, 256)
        teams = ceil_div(columns, 4) * (1 + gated)
        lanes = _share(_THREADS_PER_UNIT * info.limits.compute_units, teams, fewest, most)
        deep = 2 if blocks is None and held_rows > 1 and not gated else 1
        lanes = min(lanes, 64 if held_rows > 1 else most, next_power_of_two(ceil_div(depth, span)))
        lanes = max(lanes, _FEWEST_LANES)
        threads = max(lanes, 128)
    constants = {
        "THREADS": threads,
        "ROWS": held_rows,
        "LANES": lanes,
        "COLUMNS": held_columns,
        "DEEP": deep,
        "SPAN": span,
    }
    return Plan("matmul_vectors", threads // lanes * 4, constants)


def _on_matrix_units(
    builder: KernelBuilder, weights: Weights, rows: int, columns: int, depth: int, gated: bool
) -> Plan:
    limits = builder.info.limits
    assert limits.matrix_shape is not None
    fragment_rows, fragment_columns, fragment_depth = limits.matrix_shape
    held_rows = 1 if rows == 1 else 4 if rows <= 4 else fragment_rows
    strips, run_depth = ceil_div(columns, fragment_columns), _RUN_LENGTH * fragment_depth
    # Two strips halve the loads of several rows, if that leaves most units a workgroup.
    across = 2 if gated or (held_rows > 1 and 2 * strips >= 3 * limits.compute_units) else 1
    groups = strips if gated else ceil_div(strips, across)
    most = min(min(_MOST_THREADS, limits.invocations) // limits.subgroup_size, _MOST_SLICES)
    if builder.info.kind == "software":
        deep, slices = 1, _FEWEST_SLICES
    elif weights.blocks is not None and held_rows == 1:
        # A run of codes is a quarter of the bytes, so more must be in flight.
        slices = _share(32 * limits.compute_units, groups * across, _FEWEST_SLICES, most)
        deep = 4 if weights.blocks.bits == 4 and slices < 16 else 2
    else:
        slices = _share(16 * limits.compute_units, groups, _FEWEST_SLICES, most)
        deep = 2 if held_rows == 1 and slices >= 8 else 1
    runs = next_power_of_two(ceil_div(depth, run_depth))
    slices = min(slices, max(runs // deep, _FEWEST_SLICES))
    deep = min(deep, max(runs // slices, 1))
    quads = held_rows * across * fragment_columns // 4  # Each is stored by its own invocation.
    slices = max(slices, quads // limits.subgroup_size)

    chunks = deep * run_depth // WIDEST_CHUNK
    left = chunks if held_rows == 1 else fragment_rows * (chunks + 1)
    share = max(left, across * fragment_rows * fragment_columns // 4)
    while slices * (share + 1) * CHUNK_BYTES > limits.shared_bytes:
        slices //= 2
    constants = {
        "THREADS": slices * limits.subgroup_size,
        "ROWS": held_rows,
        "ACROSS": across,
        "DEEP": deep,
        "SHARED_CHUNKS": slices * share,
        **strip_constants(limits),
    }
    shader = shader_for("matmul_vector_strips", weights.tensors["b"])
    return Plan(shader, across * fragment_columns // (1 + gated), constants)


def _share(total: int, sharers: int, fewest: int, most: int) -> int:
    """The power of two that each can have, within bounds."""
    return min(max(next_power_of_two(total // sharers + 1) // 2, fewest), most)
