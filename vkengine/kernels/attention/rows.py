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
_GROUPS_PER_UNIT = 2
_TURNS_WITHOUT_SPLITS = 4  # Merging takes a barrier, which costs as much as a few turns.


class Plan(NamedTuple):
    threads: int
    rows: int
    key_quads: int
    most_splits: int


def suits(builder: KernelBuilder, k: Tensor, v: Tensor) -> bool:
    """Whether a team can hold a head, and one head's keys are within reach of one invocation."""
    heads = [x.view(x.layout._replace(shape=x.shape[-2:], strides=x.strides[-2:])) for x in (k, v)]
    return (
        0 < k.shape[-1] <= _DEEPEST
        and v.shape[-1] <= _DEEPEST
        and k.shape[-2] // 4 < quirks.most_loop_turns(builder.info)
        and all(fits(builder, head) for head in heads)
    )


def attend(builder: KernelBuilder, tensors: dict[str, Tensor], scoring: Scoring) -> None:
    """q, k and v lie in aligned chunks."""
    depths = {"HEAD_DEPTH": int(tensors["k"].shape[-1]), "VALUE_DEPTH": int(tensors["v"].shape[-1])}
    lanes = next_power_of_two(ceil_div(max(depths.values()), WIDEST_CHUNK))
    keys, quads = tensors["k"].shape[-2], ceil_div(depths["VALUE_DEPTH"], 4)
    for frame, bound in framed(builder, tensors, scoring):
        plan = _plan(builder, frame, keys, lanes)
        sizes = {"THREADS": plan.threads, "ROWS": plan.rows, "KEY_QUADS": plan.key_quads}
        constants, params = frame.constants | depths | sizes | {"LANES": lanes}, frame.params
        groups, flops = frame.batch * ceil_div(frame.rows, plan.rows), 4 * bound["y"].size * keys
        if plan.most_splits == 1:
            builder.emit(Dispatch("attention_rows", groups, bound, constants, params, flops))
            continue
        turns = ceil_div(keys, plan.threads // lanes * 4 * plan.key_quads)
        params["splits"] = splits = symbolic.apply(min, turns, plan.most_splits)
        queries, y = frame.batch * frame.rows, bound.pop("y")
        partials = builder.empty((queries * plan.most_splits, 4 * (quads + 1)), dtypes.FLOAT32)
        bound["partials"] = partials
        builder.emit(Dispatch("attention_rows", groups * splits, bound, constants, params, flops))
        constants = frame.constants | {"VALUE_DEPTH": depths["VALUE_DEPTH"]}
        groups = queries * ceil_div(quads, _MERGED_QUADS)
        operands = {"y": y, "partials": partials}
        builder.emit(Dispatch("attention_merge", groups, operands, constants, params))


def _plan(builder: KernelBuilder, frame: Frame, keys: int, lanes: int) -> Plan:
    info = builder.info
    rows = 1 if frame.rows == 1 else 2 if frame.rows == 2 else 4
    # Without subgroups, each invocation's sums take a place in shared memory.
    roomy = info.kind != "software" and "subgroups" in info.features
    threads = 256 if roomy else max(lanes, 32, info.limits.subgroup_size)
    tiles, wanted = (
        frame.batch * ceil_div(frame.rows, rows),
        _GROUPS_PER_UNIT * info.limits.compute_units,
    )
    if keys <= _TURNS_WITHOUT_SPLITS * threads // lanes * 4 or 2 * tiles > wanted:
        return Plan(threads, rows, 1, 1)
    return Plan(threads, rows, 1, symbolic.decide(_splits, wanted, tiles))


def _splits(wanted: int, tiles: int) -> int:
    """A power of two, so that few sizes of batch differ in it."""
    return min(1 << (wanted // tiles).bit_length() - 1, _MOST_SPLITS)
