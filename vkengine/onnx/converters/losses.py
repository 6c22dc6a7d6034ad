"""Losses of classifiers, whose classes lie along axis 1."""

from vkengine.onnx.converters.registry import converts
from vkengine.ops import Array, asarray
from vkengine.ops.nn.activations import composed_log_softmax
from vkengine.ops.nn.losses import LossReduction, negative_log_likelihood


@converts("NegativeLogLikelihoodLoss", since=12)
def _(
    x: Array,
    target: Array,
    weight: Array | None = None,
    *,
    ignore_index: int | None = None,
    reduction: LossReduction = "mean",
) -> Array:
    return negative_log_likelihood(x, target, weight, ignore_index, reduction)


@converts("SoftmaxCrossEntropyLoss", since=12)
def _(
    scores: Array,
    labels: Array,
    weight: Array | None = None,
    *,
    ignore_index: int | None = None,
    reduction: LossReduction = "mean",
) -> tuple[Array, Array]:
    logarithms = composed_log_softmax(scores, 1)
    loss = negative_log_likelihood(logarithms, labels, weight, ignore_index, reduction)
    return asarray(loss, scores.dtype), asarray(logarithms, scores.dtype)
