"""Scaled dot-product attention: one of three fused kernels, or else three plain ones."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from math import prod

from vkengine.core import dtypes
from vkengine.core.integers import ceil_div, next_power_of_two
from vkengine.core.layout import Shape
from vkengine.core.shapes import broadcast_shapes
from vkengine.core.symbolic import decide
from vkengine.kernels.attention import matrix_units, rows, tiled
from vkengine.kernels.attention.scoring import Scoring
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.formula import Formula, Term
from vkengine.kernels.elementwise.evaluate import evaluate
from vkengine.kernels.indexing.sequences import iota
from vkengine.kernels.matmul.matrices import matmul, uses_matrix_units
from vkengine.kernels.movement.chunks import WIDEST_CHUNK, chunked
from vkengine.kernels.reduction.rows import softmax
from vkengine.runtime.memory.tensor import Tensor

_FEW_QUERIES = 8  # for each head; more are worth a product's tiles
_QUERIES_PER_UNIT = 64
_MOST_STORED_SCORES = 2**23  # With their weights, they take 64 MiB.
_MASK_NAMES = {"i": "spans", "u": "extents", "b": "visible", "f": "mask"}  # by kind of dtype

_INPUT = Term("input", dtypes.FLOAT32, (0,))
_SCALED = (_INPUT, Term("scalar", dtypes.FLOAT32, (0,)), Term("multiply", dtypes.FLOAT32, (0, 1)))
_ZERO = Formula((_SCALED[1], Term("abs", dtypes.FLOAT32, (0,))), (0.0,))
_NAN_AS_ZERO = Formula(
    (*_SCALED[:2], Term("equal", dtypes.BOOL, (0, 0)), Term("where", dtypes.FLOAT32, (2, 0, 1))),
    (0.0,),
)
_WITHIN_SPAN = (
    *[Term("input", dtypes.INT32, (number,)) for number in range(3)],  # key, start and end
    Term("less_equal", dtypes.BOOL, (1, 0)),
    Term("less", dtypes.BOOL, (0, 2)),
    Term("bitwise_and", dtypes.BOOL, (3, 4)),
)
_ALSO_VISIBLE = (Term("input", dtypes.BOOL, (3,)), Term("bitwise_and", dtypes.BOOL, (5, 6)))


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

    `masks` holds any of these, in this order: int32 `spans` as in `scoring.glsl`, a boolean
    `visible`, a floating-point `mask`, and the uint32 `extents` of those two. With spans,
    `scoring.hidden` is minus infinity.
    """
    if k.shape[-2] == 0:
        evaluate(builder, _ZERO, [], y)
        return
    named = {_MASK_NAMES[dtypes.like_numpy(mask.dtype).kind]: mask for mask in masks}
    extents = named.pop("extents", None)

    def operands(dtype: dtypes.DType | None) -> dict[str, Tensor]:
        tensors = {"y": y}
        for name, x in {"q": q, "k": k, "v": v}.items():
            aligned = chunked(builder, x, WIDEST_CHUNK, dtype)
            tensors[name] = aligned.broadcast((*y.shape[:-2], *x.shape[-2:]))
        for name, x in named.items():
            tensors[name] = x.broadcast((*y.shape[:-1], 2 if name == "spans" else k.shape[-2]))
        return tensors

    has_spans = "spans" in named
    on_units = uses_matrix_units(builder, q, k, half) and uses_matrix_units(builder, k, v, half)
    if q.shape[-2] <= _FEW_QUERIES and rows.suits(builder, k, v):
        rows.attend(builder, operands(None), scoring)
    elif on_units and q.shape[-1] == v.shape[-1] and matrix_units.suits(builder, q.shape[-1]):
        matrix_units.attend(builder, operands(dtypes.FLOAT16), extents, scoring)
    # Where matrix units cannot fuse the work, they are still quicker in three kernels.
    elif (on_units and not has_spans) or not rows.suits(builder, k, v):
        _in_three_kernels(builder, q, k, v, named, y, scoring, half)
    elif plan := _tiled_plan(builder, k, v, y):
        tiled.attend(builder, operands(None), plan, scoring)
    elif has_spans or _parts(k, y) > 1:
        rows.attend(builder, operands(None), scoring)
    else:
        _in_three_kernels(builder, q, k, v, named, y, scoring, half)


def _tiled_plan(builder: KernelBuilder, k: Tensor, v: Tensor, y: Tensor) -> tiled.TiledPlan | None:
    """Each workgroup of that kernel reads all keys, so it takes many queries to fill a device."""
    info = builder.info
    if prod(y.shape[:-1]) < _QUERIES_PER_UNIT * info.limits.compute_units:
        return None
    plan: tiled.TiledPlan | None = decide(partial(tiled.plan, info), y.shape, *k.shape[-2:])
    return plan


def _parts(k: Tensor, y: Tensor) -> int:
    """Into how many the queries must be divided, for their scores to be stored."""
    parts: int = decide(_parts_for, y.shape[:-1], k.shape[-2])
    return parts


def _parts_for(queries: Shape, keys: int) -> int:
    needed = next_power_of_two(ceil_div(prod(queries) * keys, _MOST_STORED_SCORES))
    return max(min(needed, queries[-1] // _FEW_QUERIES), 1)


def _within(builder: KernelBuilder, spans: Tensor, keys: int, visible: Tensor | None) -> Tensor:
    """Whether each key lies in its query's span, and is `visible` too."""
    iota(builder, numbers := builder.empty((keys,), dtypes.INT32))
    inputs = [numbers, *[spans.slice(spans.ndim - 1, which, 1) for which in (0, 1)]]
    inputs += [visible] if visible else []
    result = builder.empty(broadcast_shapes([x.shape for x in inputs], "attention"), dtypes.BOOL)
    evaluate(builder, Formula(_WITHIN_SPAN + (_ALSO_VISIBLE if visible else ())), inputs, result)
    return result


def _in_three_kernels(
    builder: KernelBuilder,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    named: dict[str, Tensor],
    y: Tensor,
    scoring: Scoring,
    half: bool,
) -> None:
    *batch, queries, _ = y.shape
    keys, parts, axis = k.shape[-2], _parts(k, y), len(batch)
    visible = named.get("visible")
    if "spans" in named:
        visible = _within(builder, named["spans"], keys, visible)
    masks = [x.broadcast((*batch, queries, keys)) for x in (visible, named.get("mask")) if x]
    shape = (*batch, ceil_div(queries, parts), keys)
    dtype = dtypes.FLOAT16 if half else dtypes.FLOAT32
    all_scores = builder.empty(shape, dtypes.FLOAT32, pad_to=4)
    all_weights = builder.empty(shape, dtype, pad_to=WIDEST_CHUNK)
    for first, end in pairwise(number * queries // parts for number in range(parts + 1)):
        some, target, *shown = (x.slice(x.ndim - 2, first, end - first) for x in (q, y, *masks))
        scores, weights = (x.slice(axis, 0, end - first) for x in (all_scores, all_weights))
        _score(builder, some, k, shown, scores, scoring, half)
        softmax(
            builder,
            scores,
            axis + 1,
            dtype,
            when_masked=scoring.when_masked,
            epilogue=_NAN_AS_ZERO if scoring.zeroes_nan else None,
            result=weights,
        )
        matmul(builder, weights, v, target, half=half)


def _score(
    builder: KernelBuilder,
    q: Tensor,
    k: Tensor,
    masks: Sequence[Tensor],
    scores: Tensor,
    scoring: Scoring,
    half: bool,
) -> None:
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
    transposed = k.permute([*range(k.ndim - 2), k.ndim - 1, k.ndim - 2])
    matmul(builder, q, transposed, scores, Formula(tuple(terms), tuple(scalars)), masks, half)
