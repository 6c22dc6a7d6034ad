"""A mixture of experts: each token passes through the few linear layers that a router chooses."""

import math
from typing import NamedTuple, Self

from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.experts import DEPTH_MULTIPLE, Blocks, ExpertMatMul
from vkengine.compiler.primitives.movement import InCOrder
from vkengine.core import dtypes
from vkengine.core.errors import InputError
from vkengine.ops import (
    Array,
    abs,
    arange,
    argsort,
    asarray,
    concat,
    maximum,
    minimum,
    pad,
    reductions,
    searchsorted,
    take,
    take_along_axis,
    top_k,
    where,
    zeros,
)
from vkengine.ops.nn.activations import softmax
from vkengine.ops.nn.sliding import check_float

# With more rows than this for an average expert, tiles of rows beat reading it anew for each.
# It was fitted on an H100, with 4-bit weights.
_ROWS_FOR_TILES = 6


class Experts(NamedTuple):
    """One linear layer of every expert. `weights` are (experts, outputs, inputs).

    With `bits`, they are unsigned codes packed into bytes, lowest bits first. `scales` and any
    `zeros` are then (experts, outputs, blocks), for equal blocks of the inputs.
    """

    weights: Array
    bias: Array | None = None
    bits: int = 0
    scales: Array | None = None
    zeros: Array | None = None


class Routing(NamedTuple):
    """Which experts the tokens visit, in the form that suits their number."""

    experts: int
    tokens: int
    visits: int  # of each token
    tables: dict[str, Array]

    @classmethod
    def of(cls, choices: Array, experts: int, is_sorted: bool = False) -> Self:
        """From (tokens, visits) indices, all within range."""
        (tokens, visits), flat = choices.shape, choices.reshape(-1)
        if flat.size <= _ROWS_FOR_TILES * experts:
            return cls(experts, tokens, visits, {"choices": flat})
        flat = asarray(flat, dtypes.INT32)
        order = arange(flat.size, device=flat.device) if is_sorted else argsort(flat)
        bounds = arange(experts + 1, dtype=dtypes.INT32, device=flat.device)
        starts = searchsorted(take(flat, order), bounds)
        return cls(experts, tokens, visits, {"order": order, "starts": starts})


def route(logits: Array, visits: int, normalize: bool) -> tuple[Array, Array]:
    """Each token's best experts, and their probabilities: among those chosen, if `normalize`."""
    best, choices = top_k(logits, visits)
    return choices, softmax(best) if normalize else take_along_axis(softmax(logits), choices)


def route_sparsely(logits: Array, margin: float) -> tuple[Array, Array]:
    """SparseMixer's two experts. Each has its probability among the rivals within `2 * margin`."""
    best, choices = top_k(logits, 2)
    is_first = arange(logits.shape[1], device=logits.device) == choices[:, :1]
    shares = []
    for rank, rivals in enumerate((logits, where(is_first, -math.inf, logits))):
        score = best[:, rank : rank + 1]
        is_far = score - logits > 2 * margin * maximum(abs(logits), score)
        shares.append(reductions.max(softmax(where(is_far, -math.inf, rivals)), 1, keepdims=True))
    return choices, concat(shares, 1)


def expert_linear(x: Array, layer: Experts, routing: Routing) -> Array:
    """(tokens, visits, outputs), from (tokens, 1 or visits, inputs). Reads only chosen experts."""
    weights, bias, bits, scales, zero_points = layer
    tokens, given, depth = x.shape
    _check(layer, routing.experts, x)
    shape = (routing.tokens, routing.visits, weights.shape[1])
    if tokens != routing.tokens or given not in (1, routing.visits):
        raise InputError(f"{routing.tokens} tokens were routed, but the input has {tokens}.")
    if depth == 0:
        raise InputError("experts need at least one input feature.")
    if 0 in shape:
        return zeros(shape, x.dtype, device=x.device)
    if extra := -depth % DEPTH_MULTIPLE:
        x = pad(x, ((0, 0), (0, 0), (0, extra)))
        weights = pad(weights, ((0, 0), (0, 0), (0, extra * (bits or 8) // 8)))
    blocks = None if scales is None else Blocks(bits, (depth + extra) // scales.shape[2])
    optional = {"scales": scales, "zeros": zero_points, "bias": bias}
    named = {"b": weights} | {n: a for n, a in optional.items() if a is not None} | routing.tables
    product = ExpertMatMul(tuple(named), routing.visits // given, blocks)
    return apply(product, x.reshape(tokens * given, depth + extra), *named.values()).reshape(shape)


def grouped_linear(x: Array, weights: Array, ends: Array) -> Array:
    """Rows (tokens, inputs) that are sorted by expert, each through its expert's `weights`.

    `ends` ascend, and say where each expert's rows end. Rows beyond the last give zeros.
    """
    if x.ndim != 2 or weights.ndim != 3 or ends.shape != weights.shape[:1]:
        raise InputError(
            f"rows of shape {x.shape} in groups that end at {ends.shape} places do not suit "
            f"experts of shape {weights.shape}."
        )
    (tokens, depth), (experts, outputs, _) = x.shape, weights.shape
    if experts == 0 or depth == 0:
        return zeros((tokens, outputs), x.dtype, device=x.device)
    groups = searchsorted(ends, arange(tokens, dtype=ends.dtype, device=x.device), "right")[:, None]
    routing = Routing.of(minimum(groups, experts - 1), experts, is_sorted=True)
    layer = Experts(apply(InCOrder(), weights))  # Constant ones are then rearranged only once.
    return where(groups < experts, expert_linear(x[:, None], layer, routing)[:, 0], 0)


def _check(layer: Experts, experts: int, x: Array) -> None:
    weights, bias, bits, scales, zero_points = layer
    depth = x.shape[2]
    for floats in (x, bias, scales, None if bits else weights):
        if floats is not None:
            check_float(floats, "a mixture of experts")
    per_element = 8 // bits if bits else 1
    if weights.ndim != 3 or (weights.shape[0], weights.shape[2] * per_element) != (experts, depth):
        raise InputError(
            f"weights of shape {weights.shape} are not {experts} experts of {depth} inputs."
        )
    if bias is not None and bias.shape != weights.shape[:2]:
        raise InputError(f"a bias of shape {bias.shape} does not fit weights of {weights.shape}.")
    if not bits:
        return
    if weights.dtype != dtypes.UINT8 or scales is None:
        raise InputError("quantized experts need uint8 weights, and scales.")
    blocks = scales.shape[-1]
    if (
        scales.shape[:-1] != weights.shape[:2]
        or (blocks != 1 and (blocks == 0 or depth % (blocks * DEPTH_MULTIPLE)))
        or (zero_points is not None and zero_points.shape != scales.shape)
    ):
        raise InputError(
            f"scales of shape {scales.shape}, or their zero points, do not cut weights of "
            f"{weights.shape} into blocks of a multiple of {DEPTH_MULTIPLE}."
        )
