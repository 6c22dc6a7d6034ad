"""Distances, and classifiers that decide between each pair of classes.

Pairs come in the order of `numpy.triu_indices(classes, 1)`.
"""

import numpy as np

from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.pairs import Couple, SquaredDistances
from vkengine.ops import Array, asarray, clip, reductions, take, where

_LEAST_PROBABILITY = 1e-7


def squared_distances(a: Array, b: Array) -> Array:
    """From each row of `a` to each row of `b`. Both are float32, and equally wide."""
    return apply(SquaredDistances(), a, b)


def _against(of_first: Array, of_second: Array, classes: int) -> Array:
    """From a value for each side of each pair, (rows, class, rival) with zeros on the diagonal."""
    first, second = np.triu_indices(classes, 1)
    pair = np.zeros((classes, classes), np.int32)
    pair[first, second] = pair[second, first] = range(len(first))
    above, below = (take(x, asarray(pair), axis=1) for x in (of_first, of_second))
    is_below = np.tri(classes, k=-1, dtype=bool)
    return where(asarray(is_below), below, where(asarray(is_below.T), above, 0))


def most_voted(decisions: Array, classes: int) -> Array:
    """The class that wins most pairs. A positive decision is for the first of its pair."""
    wins = where(decisions > 0, 1.0, 0.0)
    return reductions.argmax(reductions.sum(_against(wins, 1 - wins, classes), 2), 1)


def coupled(of_first: Array, classes: int) -> Array:
    """Each class's probability, from that of the first class within each pair."""
    of_first = clip(of_first, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    wins = _against(of_first, 1 - of_first, classes)
    losses = reductions.sum(wins * wins, 1, keepdims=True)
    return apply(Couple(), where(asarray(np.eye(classes, dtype=bool)), losses, -wins * wins.mT))
