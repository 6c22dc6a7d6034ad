"""Attention in float32 registers, which reads a cache of either float type where it lies."""

from typing import NamedTuple

from vkengine.core import dtypes, symbolic
from vkengine.core.integers import ceil_div, next_power_of_two
from vkengine.kernels.attention.scoring import Scoring, framed
from vkengine.kernels.common.batched_matrices import Frame
from vkengine.kernels.common.binding_splits import fits
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.movement.chunks import WIDEST_CHUNK
from vkengine.runtime.device import quirks
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

_DEEPEST = 512
_MOST_SPLITS, _MERGED_QUADS = 64, 8  # of one workgroup of `attention_merge.comp`
_KEYS_PER_TURN = 4  # of a team
_FEW_ROWS = 8
_GROUPS_PER_UNIT = 2
_TURNS_WITHOUT_SPLITS = 4  # Merging takes a barrier, which costs as much as a few turns.


class RowsPlan(NamedTuple):
    threads: int
    rows: int
    most_splits: int


def suits(builder: KernelBuilder, k: Tensor, v: Tensor) -> bool:
    """Whether a team can hold a head, and one head's keys are within reach of one invocation."""
    heads = [x.view(x.layout._replace(shape=x.shape[-2:], strides=x.strides[-2:])) for x in (k, v)]
    return (
        0 < k.shape[-1] <= _DEEPEST
        and v.shape[-1] <= _DEEPEST
        and k.shape[-2] // _KEYS_PER_TURN < quirks.most_loop_turns(builder.info)
        and all(fits(builder, head) for head in heads)
    )


def attend(builder: KernelBuilder, tensors: dict[str, Tensor], scoring: Scoring) -> None:
    """q, k and v lie in aligned chunks."""
    depths = {"HEAD_DEPTH": int(tensors["k"].shape[-1]), "VALUE_DEPTH": int(tensors["v"].shape[-1])}
    lanes = next_power_of_two(ceil_div(max(depths.values()), WIDEST_CHUNK))
    keys, quads = tensors["k"].shape[-2], ceil_div(depths["VALUE_DEPTH"], 4)
    for frame, bound in framed(builder, tensors, scoring):
        plan = _plan(builder, frame, keys, lanes, bound["k"].dtype.itemsize)
        sizes = {"THREADS": plan.threads, "ROWS": plan.rows}
        constants, params = frame.constants | depths | sizes | {"LANES": lanes}, frame.params
        groups, flops = frame.batch * ceil_div(frame.rows, plan.rows), 4 * bound["y"].size * keys
        if plan.most_splits == 1:
            builder.emit(Dispatch("attention_rows", groups, bound, constants, params, flops))
            continue
        turns = ceil_div(keys, plan.threads // lanes * _KEYS_PER_TURN)
        params["splits"] = splits = symbolic.apply(min, turns, plan.most_splits)
        queries, y = frame.batch * frame.rows, bound.pop("y")
        partials = builder.empty((queries * plan.most_splits, 4 * (quads + 1)), dtypes.FLOAT32)
        bound["partials"] = partials
        builder.emit(Dispatch("attention_rows", groups * splits, bound, constants, params, flops))
        constants = frame.constants | {"VALUE_DEPTH": depths["VALUE_DEPTH"]}
        groups = queries * ceil_div(quads, _MERGED_QUADS)
        operands = {"y": y, "partials": partials}
        builder.emit(Dispatch("attention_merge", groups, operands, constants, params))


def _plan(builder: KernelBuilder, frame: Frame, keys: int, lanes: int, itemsize: int) -> RowsPlan:
    info, units = builder.info, builder.info.limits.compute_units
    many = frame.rows > _FEW_ROWS
    if info.kind != "software" and "subgroups" in info.features:
        threads = 128 if many else 256
    else:  # Without subgroups, each invocation's sums take a place in shared memory.
        threads = max(lanes, 32, info.limits.subgroup_size)
    long = keys > _TURNS_WITHOUT_SPLITS * threads // lanes * _KEYS_PER_TURN
    # Rows of one workgroup share their loads, but a short step only waits for its slowest one.
    paired = not many and frame.rows % 2 == 0 and (long or frame.batch * frame.rows > units)
    rows = 4 if many else 2 if paired else 1
    if info.limits.registers <= 128:  # A turn's keys and values take half of them, or a quarter.
        rows = min(rows, 4 // itemsize)
    tiles, wanted = frame.batch * ceil_div(frame.rows, rows), _GROUPS_PER_UNIT * units
    if not long or 2 * tiles > wanted:
        return RowsPlan(threads, rows, 1)
    return RowsPlan(threads, rows, symbolic.decide(_splits, wanted, tiles))


def _splits(wanted: int, tiles: int) -> int:
    """A power of two, so that few sizes of batch differ in it."""
    return min(1 << (wanted // tiles).bit_length() - 1, _MOST_SPLITS)
