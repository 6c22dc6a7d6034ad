"""Losses of classifiers, whose classes lie along axis 1."""

from typing import Literal, TypeAlias

from vkengine.array.dispatch import apply
from vkengine.array.tracing import current_label
from vkengine.compiler.primitives.indexed import Gather
from vkengine.core import dtypes
from vkengine.ops import Array, asarray, ones, reductions, take, where

LossReduction: TypeAlias = Literal["none", "sum", "mean"]


def negative_log_likelihood(
    logarithms: Array,
    target: Array,
    weight: Array | None,
    ignored: int | None,
    reduction: LossReduction,
) -> Array:
    """`weight` is for each class. Samples whose target is `ignored` count for nothing."""
    dtype, device = logarithms.dtype, logarithms.device
    counts = ones((), dtypes.BOOL, device=device) if ignored is None else target != ignored
    target = where(counts, target, 0)
    if weight is None:
        weight = ones(logarithms.shape[1], dtype, device=device)
    weights = where(counts, take(reductions.at_least_float32(weight), target), 0)
    chosen = apply(Gather(1, current_label()), logarithms, target[:, None])[:, 0]
    loss = where(counts, -chosen * weights, 0)
    if reduction != "none":
        loss = reductions.sum(loss)
    return asarray(loss / reductions.sum(weights) if reduction == "mean" else loss, dtype)
