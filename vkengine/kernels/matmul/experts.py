"""Products in which each row chooses one of several matrices, as in a mixture of experts."""

from collections.abc import Iterator
from typing import Any

from vkengine.core.dtypes import FLOAT16
from vkengine.core.integers import ceil_div, next_power_of_two
from vkengine.kernels.common.binding_splits import max_binding_bytes
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.matmul.tiles import fragment_constants
from vkengine.kernels.matmul.weights import Blocks
from vkengine.kernels.movement.chunks import WIDEST_CHUNK, chunked
from vkengine.kernels.movement.copy import contiguous, dense_copy
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

DEPTH_MULTIPLE = 16
_THREADS = 128
_TILE_ROWS = 32
_FEWEST_LANES, _MOST_LANES = 4, 32  # Four store a team's columns at once.
_LOAD_BYTES = 16
_FLOAT_SPAN = 8
_TURNS_PER_WEIGHT = 16  # of an invocation of the tiled shader, if a driver unrolls nothing
_ROUTING = ("choices", "order", "starts")


def expert_matmul(
    builder: KernelBuilder,
    x: Tensor,
    y: Tensor,
    named: dict[str, Tensor],
    blocks: Blocks | None,
    half: bool,
) -> None:
    """Fill the dense `y`. The other tensors go by their names in `experts.glsl` and its shaders.

    With `choices`, each row reads its expert. With `order` and `starts`, tiles of rows do, and
    `half` lets them use matrix units.
    """
    (rows, columns), depth = y.shape, x.shape[1]
    on_units = half and "order" in named and _suits_matrix_units(builder)
    x = chunked(builder, x, WIDEST_CHUNK, FLOAT16 if on_units else None)
    routing = {name: contiguous(builder, t) for name, t in named.items() if name in _ROUTING}
    weights = {name: _aligned(builder, t) for name, t in named.items() if name not in _ROUTING}
    total = weights["b"].shape[0]
    constants: dict[str, Any] = {"BITS": blocks.bits, "BLOCK": blocks.size} if blocks else {}
    constants["SPAN"] = span = _span(blocks)
    if "choices" in routing:
        lanes = min(max(next_power_of_two(depth // span), _FEWEST_LANES), _MOST_LANES)
        shader, tiles, width = "experts_vectors", rows, _THREADS // lanes * 4
        constants["LANES"] = lanes
        turns = 2 * depth // lanes
    else:
        shader, tiles, width = "experts_tiled", rows // _TILE_ROWS + total, _THREADS
        turns = depth * (1 if "narrow" in builder.info.features else _TURNS_PER_WEIGHT)
    if on_units:
        shader, constants = "experts_coopmat", constants | fragment_constants(builder.info.limits)
    builder.require_loop(turns, f"an expert's sum of {depth} terms")

    for (first, experts), part in _pieces(builder, weights["b"]):
        tensors = {name: t.slice(0, first, experts).slice(1, *part) for name, t in weights.items()}
        tensors |= {"x": x, "y": y.slice(1, *part), **routing}
        if "starts" in routing:
            tensors["starts"] = routing["starts"].slice(0, first, experts + 1)
        params = {
            "depth": depth,
            "columns": part[1],
            "expert_columns": columns,
            "first_expert": first,
            "experts": experts,
            "repeats": rows // x.shape[0],
            "x_stride": x.strides[0],
        }
        groups, flops = tiles * ceil_div(part[1], width), 2 * rows * part[1] * depth
        builder.emit(Dispatch(shader, groups, tensors, constants, params, flops))


def _suits_matrix_units(builder: KernelBuilder) -> bool:
    """A subgroup takes a column for each of its invocations, which must make whole fragments."""
    limits = builder.info.limits
    if not limits.matrix_shape or not builder.matrix_units.trusted:
        return False
    return limits.subgroup_size % limits.matrix_shape[1] == 0


def _span(blocks: Blocks | None) -> int:
    """The weights that one load brings. They share a scale."""
    if blocks is None:
        return _FLOAT_SPAN
    longer = 2 * DEPTH_MULTIPLE
    fits_load = longer * blocks.bits <= 8 * _LOAD_BYTES
    return longer if fits_load and blocks.size % longer == 0 else DEPTH_MULTIPLE


def _aligned(builder: KernelBuilder, tensor: Tensor) -> Tensor:
    if tensor.layout.offset * tensor.dtype.itemsize % _LOAD_BYTES:
        return dense_copy(builder, tensor)
    return contiguous(builder, tensor)


def _pieces(
    builder: KernelBuilder, weights: Tensor
) -> Iterator[tuple[tuple[int, int], tuple[int, int]]]:
    """Ranges (start, count) of experts and of their columns, whose weights fit one binding."""
    experts, columns, length = weights.shape
    room = max(max_binding_bytes(builder) // (length * weights.dtype.itemsize), 1)
    most_experts, most_columns = max(room // columns, 1), min(room, columns)
    for first in range(0, experts, most_experts):
        for start in range(0, columns, most_columns):
            yield (
                (first, min(most_experts, experts - first)),
                (start, min(most_columns, columns - start)),
            )
