"""Ensembles of decision trees. All samples descend all trees together, a level at a time."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vkengine.core import dtypes
from vkengine.core.errors import InputError, ModelError
from vkengine.ops import (
    Array,
    asarray,
    broadcast_to,
    minimum,
    reductions,
    searchsorted,
    take,
    take_along_axis,
    where,
)

Aggregate: TypeAlias = Literal["AVERAGE", "SUM", "MIN", "MAX"]


class Outcome(IntEnum):
    """How a feature compares with a node's threshold, unless it is in the node's set."""

    BELOW = 0
    AT = 1
    ABOVE = 2
    NAN = 3
    MEMBER = 4


class Forest(NamedTuple):
    """Tables on the host, with a row for each node. A leaf is followed by itself."""

    roots: Sequence[int]
    features: NDArray[np.int32]
    thresholds: NDArray[Any]
    following: NDArray[np.int32]  # for each `Outcome`
    sets: dict[int, NDArray[Any]]  # of the nodes that have one

    def leaves(self, rows: Array) -> Array:
        """The leaf that each row reaches in each tree."""
        if self.features.min(initial=0) < 0 or self.features.max(initial=0) >= rows.shape[1]:
            raise InputError(f"its trees need more features than the {rows.shape[1]} given.")
        rows = rows if rows.dtype == dtypes.FLOAT64 else asarray(rows, dtypes.FLOAT32)
        feature_of, threshold_of = asarray(self.features), asarray(self.thresholds)
        next_of = asarray(self.following.reshape(-1))
        membership = _Membership(self, rows) if self.sets else None
        nodes = broadcast_to(asarray(self.roots, dtypes.INT32), (rows.shape[0], len(self.roots)))
        for _ in range(self._depth()):
            feature, threshold = take(feature_of, nodes), take(threshold_of, nodes)
            value, first = take_along_axis(rows, feature, axis=1), len(Outcome) * nodes
            place = where(value > threshold, first + Outcome.ABOVE.value, first + Outcome.NAN.value)
            place = where(value == threshold, first + Outcome.AT.value, place)
            place = where(value < threshold, first + Outcome.BELOW.value, place)
            if membership:
                place = where(membership(nodes, feature), first + Outcome.MEMBER.value, place)
            nodes = take(next_of, place)
        return nodes

    def _depth(self) -> int:
        """The most branches on any path."""
        nodes = np.array(self.roots, np.intp)
        for depth in range(len(self.following) + 1):
            nodes = nodes[(self.following[nodes] != nodes[:, None]).any(axis=1)]
            if not nodes.size:
                return depth
            nodes = np.unique(self.following[nodes])
        raise ModelError("its trees have a cycle.")


class _Membership:
    """One table for all sets, with a column for each value that occurs in any of them."""

    def __init__(self, forest: Forest, rows: Array) -> None:
        values = np.unique(np.concatenate([[np.inf], *forest.sets.values()]).astype(rows.dtype))
        table = np.zeros((1 + len(forest.sets), 1 + len(values)), bool)
        starts = np.zeros(len(forest.features), np.int32)
        for row, (node, members) in enumerate(forest.sets.items(), 1):
            table[row, np.searchsorted(values, members.astype(rows.dtype))] = True
            starts[node] = row * table.shape[1]
        self._table, self._starts = asarray(table.reshape(-1)), asarray(starts)
        known = asarray(values)
        nearest = minimum(asarray(searchsorted(known, rows), dtypes.INT32), len(values) - 1)
        self._columns = where(take(known, nearest) == rows, nearest, len(values))

    def __call__(self, nodes: Array, features: Array) -> Array:
        columns = take_along_axis(self._columns, features, axis=1)
        return take(self._table, take(self._starts, nodes) + columns)


class Votes(NamedTuple):
    """What leaves give to targets, as three lists of one length."""

    leaves: NDArray[Any]
    targets: NDArray[Any]
    weights: NDArray[Any]

    def combined(self, reached: Array, shape: tuple[int, int], aggregate: Aggregate) -> Array:
        """Each row's scores, from the leaves it has reached. `shape` counts nodes and targets."""
        if aggregate in ("MIN", "MAX"):
            sign = 1 if aggregate == "MAX" else -1
            table = np.full(shape, -np.inf, self.weights.dtype)
            np.maximum.at(table, self[:2], sign * self.weights)
            best = sign * reductions.max(take(asarray(table), reached, axis=0), 1)
            return where(self.are_given(reached, shape), best, 0)
        table = np.zeros(shape, self.weights.dtype)
        np.add.at(table, self[:2], self.weights)
        total = reductions.sum(take(asarray(table), reached, axis=0), 1)
        return total / reached.shape[1] if aggregate == "AVERAGE" else total

    def are_given(self, reached: Array, shape: tuple[int, int]) -> Array:
        """For each row and target, whether any of its leaves has a vote."""
        table = np.zeros(shape, bool)
        table[self[:2]] = True
        return reductions.any(take(asarray(table), reached, axis=0), 1)
