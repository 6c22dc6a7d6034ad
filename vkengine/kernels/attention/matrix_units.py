"""Attention in one kernel on matrix units, for many queries."""

from vkengine.core.integers import ceil_div, round_up
from vkengine.kernels.attention.scoring import Scoring, framed
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.matmul.tiles import CHUNK_BYTES, fragment_constants
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

_SUBGROUPS = 4
# Longer blocks leave room for fewer workgroups, and take software drivers a minute to compile.
_KEY_BLOCK, _SOFTWARE_KEY_BLOCK = 32, 16


def constants(builder: KernelBuilder, depth: int) -> dict[str, int] | None:
    """The shader's constants, if it can handle this device and heads of this depth."""
    limits = builder.info.limits
    assert limits.matrix_shape is not None
    if depth % 8 or (arrangement := builder.matrix_units.arrangement) is None:
        return None
    block = _SOFTWARE_KEY_BLOCK if builder.info.kind == "software" else _KEY_BLOCK
    queries, line = _SUBGROUPS * limits.matrix_shape[0], round_up(depth, 16) // 8 + 1
    weights = 0 if arrangement.sums_lie_as_left else queries * (block // 8 + 1)
    chunks = max(2 * block * line + weights, queries * line)
    if CHUNK_BYTES * chunks > limits.shared_bytes:
        return None
    return {
        "THREADS": _SUBGROUPS * limits.subgroup_size,
        "HEAD_DEPTH": depth,
        "BLOCK": block,
        "SHARED_CHUNKS": chunks,
        **fragment_constants(limits),
        **arrangement.constants(),
    }


def attend(
    builder: KernelBuilder, tensors: dict[str, Tensor], sizes: dict[str, int], scoring: Scoring
) -> None:
    """`sizes` come from `constants`. q, k and v are float16, in aligned chunks."""
    # No product of halves overflows float32, so both factors can come after it.
    scoring = scoring._replace(scale=scoring.scale * scoring.query_scale, query_scale=1.0)
    keys = tensors["k"].shape[-2]
    builder.require_loop(keys // sizes["BLOCK"], f"attention over {keys:,} keys")
    for frame, bound in framed(builder, tensors, scoring):
        groups = frame.batch * ceil_div(frame.rows, _SUBGROUPS * sizes["FRAGMENT_ROWS"])
        flops = 4 * bound["y"].size * keys
        builder.emit(
            Dispatch("attention", groups, bound, frame.constants | sizes, frame.params, flops)
        )
