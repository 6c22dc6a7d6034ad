"""Ensembles of regression trees. All samples descend all trees together, a level at a time."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from vkengine.array.tracing import full_precision
from vkengine.core import dtypes
from vkengine.core.errors import InputError, ModelError
from vkengine.onnx.converters.features import DOMAIN, as_rows
from vkengine.onnx.converters.registry import Floats, Ints, converts
from vkengine.onnx.tracing.values import HostTensor
from vkengine.ops import Array, asarray, broadcast_to, reductions, take, take_along_axis, where

# Whether the true branch is taken by a feature that is below, at or above the threshold, or NaN.
_OUTCOMES = {
    "BRANCH_LEQ": (1, 1, 0, 0),
    "BRANCH_LT": (1, 0, 0, 0),
    "BRANCH_GTE": (0, 1, 1, 0),
    "BRANCH_GT": (0, 0, 1, 0),
    "BRANCH_EQ": (0, 1, 0, 0),
    "BRANCH_NEQ": (1, 0, 1, 1),
}
_BELOW, _AT, _ABOVE, _NAN = range(4)


@converts("TreeEnsembleRegressor", domain=DOMAIN)
def _(
    x: Array,
    *,
    aggregate_function: Literal["SUM", "AVERAGE"] = "SUM",
    base_values: Floats = (),
    base_values_as_tensor: HostTensor | None = None,
    n_targets: int,
    nodes_falsenodeids: Ints,
    nodes_featureids: Ints,
    nodes_hitrates: Floats = (),  # only a hint for speed
    nodes_hitrates_as_tensor: HostTensor | None = None,
    nodes_missing_value_tracks_true: Ints = (),
    nodes_modes: tuple[str, ...],
    nodes_nodeids: Ints,
    nodes_treeids: Ints,
    nodes_truenodeids: Ints,
    nodes_values: Floats = (),
    nodes_values_as_tensor: HostTensor | None = None,
    post_transform: Literal["NONE"] = "NONE",
    target_ids: Ints,
    target_nodeids: Ints,
    target_treeids: Ints,
    target_weights: Floats = (),
    target_weights_as_tensor: HostTensor | None = None,
) -> Array:
    base = _either(base_values, base_values_as_tensor).astype(np.float32)
    count = len(nodes_modes)
    features = np.zeros(count, np.int32)
    following = np.repeat(np.arange(count, dtype=np.int32), 4).reshape(count, 4)  # Leaves stay.
    weights = np.zeros((count, n_targets), np.float32)
    try:
        numbers = {key: n for n, key in enumerate(zip(nodes_treeids, nodes_nodeids, strict=True))}
        for n in (n for n, mode in enumerate(nodes_modes) if mode != "LEAF"):
            children = [
                numbers[nodes_treeids[n], x[n]] for x in (nodes_falsenodeids, nodes_truenodeids)
            ]
            following[n] = [children[outcome] for outcome in _OUTCOMES[nodes_modes[n]]]
            if nodes_missing_value_tracks_true and nodes_missing_value_tracks_true[n]:
                following[n, _NAN] = children[1]
            features[n] = nodes_featureids[n]
        leaves = [numbers[key] for key in zip(target_treeids, target_nodeids, strict=True)]
        places = np.array(leaves, np.intp), np.array(target_ids, np.intp)
        np.add.at(weights, places, _either(target_weights, target_weights_as_tensor))
        thresholds = _either(nodes_values, nodes_values_as_tensor).reshape(count)
    except (LookupError, ValueError) as error:
        raise ModelError(f"its trees are inconsistent: {error!r:.200}") from None
    roots = list(dict(zip(nodes_treeids[::-1], range(count)[::-1], strict=True)).values())
    rows = as_rows(x)
    if features.min(initial=0) < 0 or features.max(initial=0) >= rows.shape[1]:
        raise InputError(f"its trees need more features than the {rows.shape[1]} given.")
    with full_precision():
        reached = _descend(rows, roots, features, thresholds, following)
        scores = take(asarray(weights), reached.reshape(-1), axis=0)
        y = reductions.sum(scores.reshape(*reached.shape, n_targets), 1)
        y = y / len(roots) if aggregate_function == "AVERAGE" else y
        return y + asarray(base) if base.size else y


def _either(values: Floats, tensor: HostTensor | None) -> NDArray[Any]:
    """An attribute, which is a tensor if it needs float64."""
    return np.array(values, np.float32) if tensor is None else tensor.data


def _descend(
    rows: Array,
    roots: Sequence[int],
    features: NDArray[Any],
    thresholds: NDArray[Any],
    following: NDArray[Any],
) -> Array:
    """The leaf that each row reaches in each tree."""
    rows = rows if rows.dtype == dtypes.FLOAT64 else asarray(rows, dtypes.FLOAT32)
    feature_of, threshold_of, next_of = map(asarray, (features, thresholds, following.reshape(-1)))

    def looked_up(table: Array, places: Array) -> Array:
        return take(table, places.reshape(-1)).reshape(places.shape)

    nodes = broadcast_to(asarray(roots, dtypes.INT32), (rows.shape[0], len(roots)))
    for _ in range(_depth(roots, following)):
        value = take_along_axis(rows, looked_up(feature_of, nodes), axis=1)
        threshold, first = looked_up(threshold_of, nodes), 4 * nodes
        place = where(value > threshold, first + _ABOVE, first + _NAN)
        place = where(value == threshold, first + _AT, place)
        nodes = looked_up(next_of, where(value < threshold, first + _BELOW, place))
    return nodes


def _depth(
    roots: Sequence[int],
    following: NDArray[Any],
) -> int:
    """The most branches on any path."""
    nodes = np.array(roots, np.intp)
    for depth in range(len(following) + 1):
        nodes = nodes[(following[nodes] != nodes[:, None]).any(axis=1)]
        if not nodes.size:
            return depth
        nodes = np.unique(following[nodes])
    raise ModelError("its trees have a cycle.")
