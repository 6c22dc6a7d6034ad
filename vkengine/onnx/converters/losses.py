"""Losses of classifiers, whose classes lie along axis 1."""

from typing import Literal

from vkengine.array.array import Array
from vkengine.array.conversion import asarray
from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.indexed import Gather
from vkengine.core import dtypes
from vkengine.onnx.converters.indexing import node_name
from vkengine.onnx.converters.registry import converts
from vkengine.ops import reductions
from vkengine.ops.creation import ones
from vkengine.ops.elementwise import exp, log1p, where
from vkengine.ops.indexing import arange, spread, take

_Reduction = Literal["none", "sum", "mean"]


@converts("NegativeLogLikelihoodLoss", since=12)
def _negative_log_likelihood(
    x: Array,
    target: Array,
    weight: Array | None = None,
    *,
    ignore_index: int | None = None,
    reduction: _Reduction = "mean",
) -> Array:
    counts = ones((), dtypes.BOOL) if ignore_index is None else target != ignore_index
    target = where(counts, target, 0)
    weights = reductions.at_least_float32(ones(x.shape[1], x.dtype) if weight is None else weight)
    weights = where(counts, take(weights, target), 0)
    chosen = apply(Gather(1, node_name()), x, target[:, None])[:, 0]
    loss = where(counts, -chosen * weights, 0)
    if reduction != "none":
        loss = reductions.sum(loss)
    return asarray(loss / reductions.sum(weights) if reduction == "mean" else loss, x.dtype)


@converts("SoftmaxCrossEntropyLoss", since=12)
def _(
    scores: Array,
    labels: Array,
    weight: Array | None = None,
    *,
    ignore_index: int | None = None,
    reduction: _Reduction = "mean",
) -> tuple[Array, Array]:
    shifted = reductions.at_least_float32(scores) - reductions.max(scores, 1, keepdims=True)
    # The best class adds 1 to the sum, in which the tiny loss of a sure prediction would be lost.
    best = reductions.argmax(scores, 1, keepdims=True)
    others = where(spread(arange(scores.shape[1]), 1, scores.ndim) == best, 0, exp(shifted))
    logarithms = shifted - log1p(reductions.sum(others, 1, keepdims=True))
    loss = _negative_log_likelihood(
        logarithms, labels, weight, ignore_index=ignore_index, reduction=reduction
    )
    return asarray(loss, scores.dtype), asarray(logarithms, scores.dtype)
