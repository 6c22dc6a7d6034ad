"""Attention in one kernel on matrix units, for many queries."""

from typing import NamedTuple

from vkengine.core import dtypes
from vkengine.core.integers import ceil_div, round_up
from vkengine.core.symbolic import apply
from vkengine.kernels.attention.scoring import Scoring, framed
from vkengine.kernels.common.batched_matrices import Frame
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.matmul.tiles import CHUNK_BYTES, fragment_constants
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch


class _Tile(NamedTuple):
    subgroups: int
    stacked: int
    block: int


# Small enough in registers that four workgroups share a compute unit.
_USUAL = _Tile(subgroups=4, stacked=1, block=32)
# For long sequences. With too few workgroups to hide latency, or very unequal ones, longer blocks
# are quicker. With plenty, more queries should share each block.
_LONG_BLOCKS = _Tile(subgroups=4, stacked=1, block=64)
_MANY_QUERIES = _Tile(subgroups=4, stacked=2, block=32)
_MANY_DEEP_QUERIES = _Tile(subgroups=8, stacked=1, block=64)
_FEW_GROUPS, _MANY_GROUPS = 2, 6  # for each compute unit
_SHALLOW, _DEEP = 64, 128
# With 128 registers, a longer block or a deeper head would spill.
_LEAN, _DEEPEST_LEAN = _Tile(subgroups=8, stacked=1, block=16), 32
# A longer block takes software drivers a minute to compile.
_SOFTWARE = _Tile(subgroups=4, stacked=1, block=16)
_PEAK_ROWS = 128
# With fewer keys, neither another tile nor the search for peaks pays.
_MANY_KEYS = 513


def suits(builder: KernelBuilder, depth: int) -> bool:
    """Whether the shader can handle this device and heads of this depth."""
    if depth % 8 or builder.matrix_units.arrangement is None:
        return False
    tile = _plainest(builder)
    return _fits(builder, tile, depth) and (tile is not _LEAN or depth <= _DEEPEST_LEAN)


def _plainest(builder: KernelBuilder) -> _Tile:
    if builder.info.kind == "software":
        return _SOFTWARE
    return _USUAL if builder.info.limits.registers > 128 else _LEAN


def _fits(builder: KernelBuilder, tile: _Tile, depth: int) -> bool:
    limits, sizes = builder.info.limits, _constants(builder, tile, depth)
    shared_bytes = CHUNK_BYTES * sizes["SHARED_CHUNKS"]
    return shared_bytes <= limits.shared_bytes and sizes["THREADS"] <= limits.invocations


def _constants(builder: KernelBuilder, tile: _Tile, depth: int) -> dict[str, int]:
    limits, arrangement = builder.info.limits, builder.matrix_units.arrangement
    assert arrangement is not None
    queries, line = _queries(builder, tile), round_up(depth, 16) // 8 + 1
    weights = 0 if arrangement.sums_lie_as_left else queries * (tile.block // 8 + 1)
    return {
        "THREADS": tile.subgroups * limits.subgroup_size,
        "HEAD_DEPTH": depth,
        "BLOCK": tile.block,
        "STACKED": tile.stacked,
        "SHARED_CHUNKS": max(2 * tile.block * line + weights, queries * line),
        "PEAK_ROWS": _PEAK_ROWS,
        **fragment_constants(limits),
        **arrangement.constants(),
    }


def _queries(builder: KernelBuilder, tile: _Tile) -> int:
    return tile.subgroups * tile.stacked * fragment_constants(builder.info.limits)["FRAGMENT_ROWS"]


def _tile(builder: KernelBuilder, frame: Frame, tensors: dict[str, Tensor]) -> _Tile:
    limits, arrangement = builder.info.limits, builder.matrix_units.arrangement
    *_, keys, depth = tensors["k"].shape
    plainest = _plainest(builder)
    # The other tiles fill all registers even where the weights stay in them.
    roomy = plainest is _USUAL and arrangement and arrangement.sums_lie_as_left
    if not roomy or depth > _DEEP or keys < _MANY_KEYS:
        return plainest
    groups = frame.batch * ceil_div(frame.rows, _queries(builder, _USUAL))
    is_few = groups <= _FEW_GROUPS * limits.compute_units
    if depth > _SHALLOW:
        tile = _USUAL if is_few else _MANY_DEEP_QUERIES
    elif is_few or "spans" in tensors or "peaks" in tensors:
        tile = _LONG_BLOCKS
    else:
        tile = _MANY_QUERIES if groups >= _MANY_GROUPS * limits.compute_units else _USUAL
    return tile if _fits(builder, tile, depth) else _USUAL


def attend(
    builder: KernelBuilder, tensors: dict[str, Tensor], extents: Tensor | None, scoring: Scoring
) -> None:
    """q, k and v are float16, in aligned chunks, and of a depth that `suits`."""
    # No product of halves overflows float32, so both factors can come after it.
    scoring = scoring._replace(scale=scoring.scale * scoring.query_scale, query_scale=1.0)
    *_, keys, depth = tensors["k"].shape
    if extents is not None:
        rows = tensors["y"].shape[:-1]
        tensors = tensors | {"extents": extents.broadcast((*rows, extents.shape[-1]))}
    for frame, bound in framed(builder, tensors, scoring):
        # The key that a row's extents measure from might lie outside its span.
        if extents is not None and "spans" not in bound and keys >= _MANY_KEYS:
            bound["peaks"] = _peaks(builder, frame, bound)
        tile = _tile(builder, frame, bound)
        builder.require_loop(3 * (keys // tile.block), f"attention over {keys:,} keys")
        groups = frame.batch * ceil_div(frame.rows, _queries(builder, tile))
        constants = frame.constants | _constants(builder, tile, depth)
        flops = 4 * bound["y"].size * keys
        builder.emit(Dispatch("attention", groups, bound, constants, frame.params, flops))


def _peaks(builder: KernelBuilder, frame: Frame, tensors: dict[str, Tensor]) -> Tensor:
    *_, keys, depth = tensors["k"].shape
    groups = frame.batch * ceil_div(apply(max, frame.rows, keys), _PEAK_ROWS)
    peaks = builder.empty((groups, 4), dtypes.UINT32)
    bound = {"y": peaks, **{name: tensors[name] for name in "qkv"}}
    sizes = {"BATCH_RANK": frame.constants["BATCH_RANK"], "HEAD_DEPTH": depth}
    sizes["PEAK_ROWS"] = _PEAK_ROWS
    builder.emit(Dispatch("operand_peaks", groups, bound, sizes, frame.params))
    return peaks
