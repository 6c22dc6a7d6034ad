"""Scaled dot-product attention: one fused kernel on matrix units, or else three plain ones."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from vkengine.core import dtypes
from vkengine.core.integers import ceil_div, round_up
from vkengine.core.layout import Layout
from vkengine.kernels.common.batched_matrices import FIRST_OPERAND_SLOT, frame
from vkengine.kernels.common.binding_splits import split_to_fit
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.formula import Formula, Term
from vkengine.kernels.elementwise.evaluate import evaluate
from vkengine.kernels.matmul.matrices import matmul, operand, uses_matrix_units
from vkengine.kernels.matmul.tiles import fragment_constants
from vkengine.kernels.movement.chunks import WIDEST_CHUNK
from vkengine.kernels.reduction.rows import softmax
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

_SUBGROUPS = 4
# Longer blocks leave room for fewer workgroups, and take software drivers a minute to compile.
_KEY_BLOCK, _SOFTWARE_KEY_BLOCK = 32, 16
_MASK_SLOTS = {"mask": 1, "visible": 2}
_Q_SLOT, _K_SLOT, _V_SLOT = range(FIRST_OPERAND_SLOT, FIRST_OPERAND_SLOT + 3)

_INPUT = Term("input", dtypes.FLOAT32, (0,))
_SCALED = (_INPUT, Term("scalar", dtypes.FLOAT32, (0,)), Term("multiply", dtypes.FLOAT32, (0, 1)))
_ZERO = Formula((_SCALED[1], Term("abs", dtypes.FLOAT32, (0,))), (0.0,))
_NAN_AS_ZERO = Formula(
    (*_SCALED[:2], Term("equal", dtypes.BOOL, (0, 0)), Term("where", dtypes.FLOAT32, (2, 0, 1))),
    (0.0,),
)


class Scoring(NamedTuple):
    """weights = softmax(where(visible, scale (query_scale q) kᵀ, hidden) + mask)."""

    scale: float
    when_masked: float  # the weights of a query whose scores are all minus infinity
    query_scale: float = 1.0  # comes before the product, which might overflow without it
    hidden: float = -math.inf
    zeroes_nan: bool = False  # whether weights that are NaN become 0


def attend(
    builder: KernelBuilder,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    masks: Sequence[Tensor],
    y: Tensor,
    scoring: Scoring,
    half: bool,
) -> None:
    """y = weights v, with broadcasting. The rows of `y` must be contiguous.

    `masks` holds a boolean `visible`, a floating-point `mask`, both in this order, or neither.
    """
    if k.shape[-2] == 0:
        evaluate(builder, _ZERO, [], y)
        return
    masks = [mask.broadcast((*y.shape[:-1], k.shape[-2])) for mask in masks]
    fusable = uses_matrix_units(builder, q, k, half) and uses_matrix_units(builder, k, v, half)
    if fusable and q.shape[-1] == v.shape[-1] and (sizes := _sizes(builder, q.shape[-1])):
        inputs = [
            operand(builder, t, True).broadcast((*y.shape[:-2], *t.shape[-2:])) for t in (q, k, v)
        ]
        _fused(builder, [*inputs, y, *masks], sizes, scoring)
        return
    scores = _scores(builder, q, k, masks, scoring, half)
    weights = softmax(
        builder,
        scores,
        scores.ndim - 1,
        dtypes.FLOAT16 if half else dtypes.FLOAT32,
        when_masked=scoring.when_masked,
        epilogue=_NAN_AS_ZERO if scoring.zeroes_nan else None,
        pad_to=WIDEST_CHUNK,
    )
    matmul(builder, weights, v, y, half=half)


def _scores(
    builder: KernelBuilder,
    q: Tensor,
    k: Tensor,
    masks: Sequence[Tensor],
    scoring: Scoring,
    half: bool,
) -> Tensor:
    scale = scoring.scale
    if q.dtype == k.dtype == dtypes.FLOAT16 or q.size == 0:  # No such product overflows float32.
        scale *= scoring.query_scale
    elif scoring.query_scale != 1:
        unscaled, q = q, builder.empty(q.shape, dtypes.FLOAT32, pad_to=4)
        evaluate(builder, Formula(_SCALED, (scoring.query_scale,)), [unscaled], q)
    terms, scalars = list(_SCALED), [scale]
    for number, mask in enumerate(masks, 1):
        last = len(terms) - 1
        terms.append(Term("input", mask.dtype, (number,)))
        if mask.dtype == dtypes.BOOL:
            scalars.append(scoring.hidden)
            terms.append(Term("scalar", dtypes.FLOAT32, (1,)))
            terms.append(Term("where", dtypes.FLOAT32, (last + 1, last, last + 2)))
        else:
            terms.append(Term("add", dtypes.FLOAT32, (last, last + 1)))
    scores = builder.empty((*q.shape[:-1], k.shape[-2]), dtypes.FLOAT32, pad_to=4)
    transposed = k.permute([*range(k.ndim - 2), k.ndim - 1, k.ndim - 2])
    matmul(builder, q, transposed, scores, Formula(tuple(terms), tuple(scalars)), masks, half)
    return scores


def _sizes(builder: KernelBuilder, depth: int) -> dict[str, int] | None:
    """The fused shader's constants, if it can handle this device and heads of this depth."""
    limits = builder.info.limits
    assert limits.matrix_shape is not None
    if depth % 8 or (arrangement := builder.matrix_units.arrangement) is None:
        return None
    block = _SOFTWARE_KEY_BLOCK if builder.info.kind == "software" else _KEY_BLOCK
    queries, line = _SUBGROUPS * limits.matrix_shape[0], round_up(depth, 16) // 8 + 1
    weights = 0 if arrangement.sums_lie_as_left else queries * (block // 8 + 1)
    chunks = max(2 * block * line + weights, queries * line)
    if 16 * chunks > limits.shared_bytes:
        return None
    return {
        "THREADS": _SUBGROUPS * limits.subgroup_size,
        "HEAD_DEPTH": depth,
        "BLOCK": block,
        "SHARED_CHUNKS": chunks,
        **fragment_constants(limits),
        **arrangement.constants(),
    }


def _fused(
    builder: KernelBuilder, tensors: list[Tensor], sizes: dict[str, int], scoring: Scoring
) -> None:
    params = {
        "scale": scoring.scale * scoring.query_scale,  # No product of halves overflows float32.
        "hidden": scoring.hidden,
        "when_masked": scoring.when_masked,
    }
    rows = tensors[0].ndim - 2
    cuts: list[list[int | None]] = [[axis] * len(tensors) for axis in range(rows)]
    cuts.append([rows, None, None, *[rows] * (len(tensors) - 3)])
    for q, k, v, y, *masks in split_to_fit(builder, tensors, cuts):
        layouts = {0: y.layout, _Q_SLOT: q.layout}
        for slot, tensor in ((_K_SLOT, k), (_V_SLOT, v)):
            layouts[slot] = Layout(q.shape, (*tensor.strides[:-2], 0, 1))
        bound = {"y": y, "q": q, "k": k, "v": v}
        for mask in masks:
            name = "visible" if mask.dtype == dtypes.BOOL else "mask"
            bound[name], layouts[_MASK_SLOTS[name]] = mask, mask.layout
        described = frame(layouts, shared_slots=(_K_SLOT, _V_SLOT))
        # Only the result is accessed in quads, so a mask's alignment need not select a pipeline.
        described.constants["ACCESSES"] = frame({0: y.layout}).constants["ACCESSES"]
        keys = k.shape[-2]
        builder.require_loop(keys // sizes["BLOCK"], f"attention over {keys:,} keys")
        strides = {"keys": keys, "k_stride": k.strides[-2], "v_stride": v.strides[-2]}
        builder.emit(
            Dispatch(
                "attention",
                described.batch * ceil_div(described.rows, _SUBGROUPS * sizes["FRAGMENT_ROWS"]),
                bound,
                described.constants | sizes | {"ZEROES_NAN": scoring.zeroes_nan},
                described.params | params | strides,
                4 * y.size * keys,
            )
        )
