"""Attention in one kernel without matrix units, for many queries."""

from math import prod
from typing import NamedTuple

from vkengine.core.integers import ceil_div, next_power_of_two
from vkengine.core.layout import Shape
from vkengine.kernels.attention.scoring import Scoring, framed
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.matmul.tiles import CHUNK_BYTES
from vkengine.runtime.device import quirks
from vkengine.runtime.device.info import DeviceInfo
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch


class _Share(NamedTuple):
    """What an invocation holds. In a larger share, each key that it reads serves more products."""

    rows: int
    quads: int  # of each query, and of each result
    registers: int  # that all this takes
    looks_ahead: bool = False  # with eight keys at a time, and the next block on its way


# Looking ahead hides latency where other workgroups do not, but leaves room for fewer of them.
_LATENCY_BOUND = _Share(rows=4, quads=4, registers=255, looks_ahead=True)
_LARGEST = _Share(rows=4, quads=4, registers=168)
_SMALLER = (
    _Share(rows=2, quads=4, registers=144),
    _Share(rows=1, quads=2, registers=64),
    _Share(rows=1, quads=4, registers=96),
)
_THREADS = 128
_BLOCK_ELEMENTS = 1024  # A block passes through registers, so deep heads have short ones.
_LONGEST_BLOCK = 16
_FEW_QUERIES = 64  # for each head; they would leave half a workgroup of the largest share idle
_SATURATING_ELEMENTS = 2**14  # of the result, for each compute unit: two such workgroups


class TiledPlan(NamedTuple):
    """The constants of `attention_tiled.comp`."""

    threads: int
    rows: int
    lanes: int
    block: int
    turn_quads: int
    prefetches: bool


def plan(info: DeviceInfo, result: Shape, keys: int, key_depth: int) -> TiledPlan | None:
    """None if a subgroup cannot hold a head."""
    if "subgroups" not in info.features or keys > quirks.most_loop_turns(info):
        return None
    depth, shares = max(key_depth, result[-1]), [*_SMALLER]
    if info.kind != "software" and result[-2] > _FEW_QUERIES:
        saturated = prod(result) > _SATURATING_ELEMENTS * info.limits.compute_units
        shares[:0] = [_LARGEST] if saturated else [_LATENCY_BOUND, _LARGEST]
    for share in shares:
        lanes = max(next_power_of_two(ceil_div(depth, 4 * share.quads)), share.rows)
        line, turn_quads = lanes * ceil_div(depth, 4 * lanes), 1 + share.looks_ahead
        block = min(_BLOCK_ELEMENTS // next_power_of_two(4 * line), _LONGEST_BLOCK)
        block = max(block, 4 * turn_quads)
        if (
            share.registers <= info.limits.registers
            and lanes <= info.limits.subgroup_size
            and 2 * block * line * CHUNK_BYTES <= info.limits.shared_bytes
        ):
            return TiledPlan(_THREADS, share.rows, lanes, block, turn_quads, share.looks_ahead)
    return None


def attend(
    builder: KernelBuilder, tensors: dict[str, Tensor], plan: TiledPlan, scoring: Scoring
) -> None:
    """q, k and v lie in aligned chunks."""
    keys = tensors["k"].shape[-2]
    sizes = {name.upper(): size for name, size in plan._asdict().items()}
    sizes |= {"HEAD_DEPTH": int(tensors["k"].shape[-1]), "VALUE_DEPTH": int(tensors["v"].shape[-1])}
    for frame, bound in framed(builder, tensors, scoring):
        groups = frame.batch * ceil_div(frame.rows, plan.threads // plan.lanes * plan.rows)
        constants, flops = frame.constants | sizes, 4 * bound["y"].size * keys
        builder.emit(Dispatch("attention_tiled", groups, bound, constants, frame.params, flops))
