"""What the models of `ai.onnx.ml` make of their scores: probabilities and labels."""

import math
from typing import Literal, TypeAlias

from vkengine.core import dtypes
from vkengine.core.errors import ModelError
from vkengine.onnx.converters.registry import Ints
from vkengine.ops import Array, asarray, concat, log, nn, sign, sqrt, take, where

Transform: TypeAlias = Literal["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]

_NEARLY_ZERO = 1e-7
_WINITZKI = 0.147  # His approximation of the inverse error function is the one that ONNX uses.


def transformed(scores: Array, transform: Transform) -> Array:
    """Of (rows, targets). As in onnxruntime, only PROBIT changes the score of a lone target."""
    if transform == "PROBIT":
        centred = 2 * scores - 1
        logarithm = log((1 - centred) * (1 + centred))
        middle = 2 / (math.pi * _WINITZKI) + logarithm / 2
        return sign(centred) * sqrt(2 * (sqrt(middle * middle - logarithm / _WINITZKI) - middle))
    if transform == "NONE" or scores.shape[1] == 1:
        return scores
    if transform == "LOGISTIC":
        return nn.sigmoid(scores)
    if transform == "SOFTMAX_ZERO":
        scores = where(abs(scores) <= _NEARLY_ZERO, -math.inf, scores)
    return nn.softmax(scores)


def for_both_classes(score: Array, is_probability: bool, transform: Transform) -> Array:
    """Two columns, from the score of the second class alone. As in onnxruntime, no softmax."""
    is_probability &= transform != "LOGISTIC"
    both = concat([1 - score if is_probability else -score, score], 1)
    return both if transform.startswith("SOFTMAX") else transformed(both, transform)


def class_labels(numbers: Ints, strings: tuple[str, ...]) -> Ints:
    """A string's label is its position, for which `onnx/labels.py` puts the string in the end."""
    if not numbers and not strings:
        raise ModelError("it has no class labels.")
    return tuple(range(len(strings))) if strings else numbers


def labelled(classes: Array, labels: Ints) -> Array:
    """The labels of a vector of indices, or of booleans for two classes."""
    return take(asarray(labels, dtypes.INT64), asarray(classes, dtypes.INT32))
