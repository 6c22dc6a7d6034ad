"""The tree ensembles of `ai.onnx.ml`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from vkengine.array.tracing import full_precision
from vkengine.core import dtypes
from vkengine.core.errors import ModelError
from vkengine.onnx.converters.features import DOMAIN, as_rows
from vkengine.onnx.converters.registry import Floats, Ints, converts
from vkengine.onnx.converters.scores import (
    Transform,
    class_labels,
    for_both_classes,
    labelled,
    transformed,
)
from vkengine.onnx.tracing.values import HostTensor
from vkengine.ops import Array, asarray, reductions, where
from vkengine.ops.estimators.forests import Aggregate, Forest, Outcome, Votes

# Whether each `Outcome` takes the true branch. TreeEnsemble numbers the modes in this order.
_BRANCHES = {
    "BRANCH_LEQ": (1, 1, 0, 0, 0),
    "BRANCH_LT": (1, 0, 0, 0, 0),
    "BRANCH_GTE": (0, 1, 1, 0, 0),
    "BRANCH_GT": (0, 0, 1, 0, 0),
    "BRANCH_EQ": (0, 1, 0, 0, 0),
    "BRANCH_NEQ": (1, 0, 1, 1, 0),
    "BRANCH_MEMBER": (0, 0, 0, 0, 1),
}


@contextmanager
def _reading_trees() -> Iterator[None]:
    try:
        yield
    except (LookupError, ValueError, OverflowError) as error:
        raise ModelError(f"its trees are inconsistent: {error!r:.200}") from None


def _either(values: Floats, tensor: HostTensor | None) -> NDArray[Any]:
    """An attribute, which is a tensor if it needs float64."""
    return np.array(values, np.float32) if tensor is None else tensor.data


def _indices(numbers: Sequence[int], count: int) -> NDArray[np.int32]:
    indices = np.array(numbers, np.int32)
    if ((indices < 0) | (indices >= count)).any():
        raise IndexError(f"an index is not below {count}")
    return indices


def _following(
    modes: Sequence[str], children: Sequence[Sequence[int]], missing_is_true: Ints
) -> NDArray[np.int32]:
    """`Forest.following`, from each node's false and true child."""
    branches = np.array([_BRANCHES[mode] for mode in modes], np.intp).reshape(-1, len(Outcome))
    if missing_is_true:
        branches[:, Outcome.NAN] |= np.array(missing_is_true, bool)
    return np.take_along_axis(np.array(children, np.int32).reshape(-1, 2), branches, 1)


def _read_by_ids(
    nodes: tuple[Ints, Ints, tuple[str, ...], Ints, Ints, Ints],
    missing_is_true: Ints,
    thresholds: NDArray[Any],
    votes: tuple[Ints, Ints, Ints, NDArray[Any]],
    targets: int,
) -> tuple[Forest, Votes]:
    """The older operators name a node by its tree and a number, and list the leaves among them."""
    (trees, ids, modes, features, *sides), (*leaves, vote_targets, weights) = nodes, votes
    with _reading_trees():
        numbers = {key: n for n, key in enumerate(zip(trees, ids, strict=True))}
        forks = [mode != "LEAF" for mode in modes]
        children = [
            [numbers[trees[n], side[n]] if is_fork else n for side in sides]
            for n, is_fork in enumerate(forks)
        ]
        tests = ["BRANCH_LEQ" if mode == "LEAF" else mode for mode in modes]
        forest = Forest(
            list(dict(zip(trees[::-1], range(len(modes))[::-1], strict=True)).values()),
            np.array(features, np.int32) * np.array(forks, bool),
            thresholds.reshape(len(modes)),
            _following(tests, children, missing_is_true),
            {},
        )
        voters = np.array([numbers[key] for key in zip(*leaves, strict=True)], np.intp)
        weights = weights.astype(np.float32).reshape(voters.shape)
        return forest, Votes(voters, _indices(vote_targets, targets).reshape(voters.shape), weights)


@converts("TreeEnsembleRegressor", domain=DOMAIN)
def _(
    x: Array,
    *,
    aggregate_function: Aggregate = "SUM",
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
    post_transform: Transform = "NONE",
    target_ids: Ints,
    target_nodeids: Ints,
    target_treeids: Ints,
    target_weights: Floats = (),
    target_weights_as_tensor: HostTensor | None = None,
) -> Array:
    sides = nodes_falsenodeids, nodes_truenodeids
    weights = _either(target_weights, target_weights_as_tensor)
    forest, votes = _read_by_ids(
        (nodes_treeids, nodes_nodeids, nodes_modes, nodes_featureids, *sides),
        nodes_missing_value_tracks_true,
        _either(nodes_values, nodes_values_as_tensor),
        (target_treeids, target_nodeids, target_ids, weights),
        n_targets,
    )
    base = _either(base_values, base_values_as_tensor).astype(np.float32)
    with full_precision():
        reached = forest.leaves(as_rows(x))
        y = votes.combined(reached, (len(nodes_modes), n_targets), aggregate_function)
        return transformed(y + asarray(base) if base.size else y, post_transform)


@converts("TreeEnsembleClassifier", domain=DOMAIN)
def _(
    x: Array,
    *,
    base_values: Floats = (),
    base_values_as_tensor: HostTensor | None = None,
    class_ids: Ints,
    class_nodeids: Ints,
    class_treeids: Ints,
    class_weights: Floats = (),
    class_weights_as_tensor: HostTensor | None = None,
    classlabels_int64s: Ints = (),
    classlabels_strings: tuple[str, ...] = (),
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
    post_transform: Transform = "NONE",
) -> tuple[Array, Array]:
    labels = class_labels(classlabels_int64s, classlabels_strings)
    sides = nodes_falsenodeids, nodes_truenodeids
    forest, votes = _read_by_ids(
        (nodes_treeids, nodes_nodeids, nodes_modes, nodes_featureids, *sides),
        nodes_missing_value_tracks_true,
        _either(nodes_values, nodes_values_as_tensor),
        (class_treeids, class_nodeids, class_ids, _either(class_weights, class_weights_as_tensor)),
        len(labels),
    )
    base = _either(base_values, base_values_as_tensor).astype(np.float32).reshape(-1)
    if base.size > len(labels):
        raise ModelError(f"it has {base.size} base values for {len(labels)} classes.")
    shape = len(nodes_modes), len(labels)
    with full_precision():
        reached = forest.leaves(as_rows(x))
        scores = votes.combined(reached, shape, "SUM")
        scores = scores + asarray(np.pad(base, (0, len(labels) - base.size)))
        if len(labels) == 2 and len(set(class_ids)) == 1:
            # Whichever class the votes name, they are for the second.
            column, is_probability = class_ids[0], bool((votes.weights >= 0).all())
            label = labelled(scores[:, column] > (0.5 if is_probability else 0), labels)
            if column == 0 and base.size < 2:
                return label, for_both_classes(scores[:, :1], is_probability, post_transform)
        else:
            competes = votes.are_given(reached, shape) | asarray(np.arange(shape[1]) < base.size)
            label = labelled(reductions.argmax(where(competes, scores, -np.inf), 1), labels)
        return label, transformed(scores, post_transform)


@converts("TreeEnsemble", since=5, domain=DOMAIN)
def _(
    x: Array,
    *,
    aggregate_function: Literal[0, 1, 2, 3] = 1,
    leaf_targetids: Ints,
    leaf_weights: HostTensor,
    membership_values: HostTensor | None = None,
    n_targets: int,
    nodes_falseleafs: Ints,
    nodes_falsenodeids: Ints,
    nodes_featureids: Ints,
    nodes_hitrates: HostTensor | None = None,  # only a hint for speed
    nodes_missing_value_tracks_true: Ints = (),
    nodes_modes: HostTensor,
    nodes_splits: HostTensor,
    nodes_trueleafs: Ints,
    nodes_truenodeids: Ints,
    post_transform: Literal[0, 1, 2, 3, 4] = 0,
    tree_roots: Ints,
) -> Array:
    forks, leaves = nodes_modes.size, len(leaf_targetids)
    dtype = x.dtype if x.dtype == dtypes.FLOAT64 else dtypes.FLOAT32
    sides = (nodes_falsenodeids, nodes_falseleafs), (nodes_truenodeids, nodes_trueleafs)
    with _reading_trees():  # Leaves are numbered after the forks.
        names = list(_BRANCHES)
        modes = [names[number] for number in _indices(nodes_modes.numbers(), len(names))]
        places = [np.array(ids) + forks * np.array(is_leaf, bool) for ids, is_leaf in sides]
        children = _indices(np.stack(places, 1).reshape(forks, 2).tolist(), forks + leaves)
        own = np.arange(forks, forks + leaves, dtype=np.int32)
        following = _following(modes, children.tolist(), nodes_missing_value_tracks_true)
        is_set = np.array(modes) == "BRANCH_MEMBER"  # Their thresholds may be NaN.
        forest = Forest(
            _indices(tree_roots, forks).tolist(),
            np.pad(np.array(nodes_featureids, np.int32).reshape(forks), (0, leaves)),
            np.pad(
                np.where(is_set, 0, nodes_splits.data.astype(dtype).reshape(forks)), (0, leaves)
            ),
            np.concatenate([following, own[:, None].repeat(len(Outcome), 1)]),
            _sets(modes, membership_values),
        )
        weights = leaf_weights.data.astype(dtype).reshape(leaves)
        votes = Votes(own, _indices(leaf_targetids, n_targets), weights)
    with full_precision():
        reached, aggregate = forest.leaves(as_rows(x)), get_args(Aggregate)[aggregate_function]
        y = votes.combined(reached, (forks + leaves, n_targets), aggregate)
        return asarray(transformed(y, get_args(Transform)[post_transform]), x.dtype)


def _sets(modes: Sequence[str], values: HostTensor | None) -> dict[int, NDArray[Any]]:
    """A NaN ends each set."""
    nodes = [n for n, mode in enumerate(modes) if mode == "BRANCH_MEMBER"]
    data = np.empty(0) if values is None else values.data.astype(float).reshape(-1)
    parts = np.split(data, np.flatnonzero(np.isnan(data)))
    return {node: parts[number][~np.isnan(parts[number])] for number, node in enumerate(nodes)}
