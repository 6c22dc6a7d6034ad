"""The linear models and support vector machines of `ai.onnx.ml`."""

from typing import Literal, TypeAlias

import numpy as np

from vkengine.array.tracing import full_precision
from vkengine.core import dtypes
from vkengine.core.errors import InputError, ModelError
from vkengine.onnx.converters.features import DOMAIN, as_rows
from vkengine.onnx.converters.registry import Floats, Ints, converts
from vkengine.onnx.converters.scores import (
    Transform,
    class_labels,
    for_both_classes,
    labelled,
    transformed,
)
from vkengine.ops import Array, asarray, exp, nn, reductions, tanh, where
from vkengine.ops.estimators.pairs import coupled, most_voted, squared_distances

_Kernel: TypeAlias = Literal["LINEAR", "POLY", "RBF", "SIGMOID"]


def _floats(values: Floats) -> Array:
    return asarray(np.array(values, np.float32))


def _similarities(
    x: Array, vectors: Floats, count: int, kernel: _Kernel = "LINEAR", parameters: Floats = ()
) -> Array:
    """The kernel function of each row of `x` and each of `count` vectors."""
    if count < 1 or len(vectors) % count:
        raise ModelError(f"{len(vectors)} numbers do not make {count} vectors.")
    rows, columns = (
        asarray(as_rows(x), dtypes.FLOAT32),
        np.array(vectors, np.float32).reshape(count, -1).T,
    )
    if rows.shape[1] != len(columns):
        raise InputError(f"it takes {len(columns)} features, not {rows.shape[1]}.")
    gamma, offset, degree = parameters or (0, 0, 0)
    matrix = asarray(np.ascontiguousarray(columns))
    if kernel == "RBF":
        return exp(-gamma * squared_distances(rows, matrix.T))
    if kernel == "LINEAR":
        return rows @ matrix
    shifted = gamma * (rows @ matrix) + offset
    return tanh(shifted) if kernel == "SIGMOID" else shifted**degree


@converts("LinearRegressor", domain=DOMAIN)
def _(
    x: Array,
    *,
    coefficients: Floats,
    intercepts: Floats = (),
    post_transform: Transform = "NONE",
    targets: int = 1,
) -> Array:
    with full_precision():
        y = _similarities(x, coefficients, targets)
        return transformed(y + _floats(intercepts) if intercepts else y, post_transform)


@converts("LinearClassifier", domain=DOMAIN)
def _(
    x: Array,
    *,
    classlabels_ints: Ints = (),
    classlabels_strings: tuple[str, ...] = (),
    coefficients: Floats,
    intercepts: Floats = (),
    multi_class: int = 0,  # says only how it was trained
    post_transform: Transform = "NONE",
) -> tuple[Array, Array]:
    labels = class_labels(classlabels_ints, classlabels_strings)
    count = len(intercepts) or len(labels)
    if count != len(labels) and (count, len(labels)) != (1, 2):
        raise ModelError(f"it has {count} intercepts for {len(labels)} classes.")
    with full_precision():
        scores = _similarities(x, coefficients, count) + _floats(intercepts or (0,))
        if count < len(labels):
            both = for_both_classes(scores, True, post_transform)
            return labelled(scores[:, 0] > 0, labels), both
        return labelled(reductions.argmax(scores, 1), labels), transformed(scores, post_transform)


@converts("SVMRegressor", domain=DOMAIN)
def _(
    x: Array,
    *,
    coefficients: Floats,
    kernel_params: Floats = (),
    kernel_type: _Kernel = "LINEAR",
    n_supports: int = 0,
    one_class: bool = False,
    post_transform: Literal["NONE"] = "NONE",
    rho: Floats,
    support_vectors: Floats = (),
) -> Array:
    with full_precision():
        if n_supports:
            x = _similarities(x, support_vectors, n_supports, kernel_type, kernel_params)
        y = _similarities(x, coefficients, 1) + rho[0]
        return where(y > 0, 1.0, -1.0) if one_class else y


@converts("SVMClassifier", domain=DOMAIN)
def _(
    x: Array,
    *,
    classlabels_ints: Ints = (),
    classlabels_strings: tuple[str, ...] = (),
    coefficients: Floats,
    kernel_params: Floats = (),
    kernel_type: _Kernel = "LINEAR",
    post_transform: Transform = "NONE",
    prob_a: Floats = (),
    prob_b: Floats = (),
    rho: Floats,
    support_vectors: Floats = (),
    vectors_per_class: Ints = (),
) -> tuple[Array, Array]:
    labels = class_labels(classlabels_ints, classlabels_strings)
    classes, count = len(labels), sum(vectors_per_class)
    with full_precision():
        if not count:  # Each class has a row of coefficients.
            scores = _similarities(x, coefficients, classes) + rho[0]
            label = labelled(reductions.argmax(scores, 1), labels)
            return label, transformed(scores, post_transform)
        similarities = _similarities(x, support_vectors, count, kernel_type, kernel_params)
        scores = similarities @ _by_pair(coefficients, vectors_per_class, classes) + _floats(rho)
        label = labelled(most_voted(scores, classes), labels)
        if prob_a:
            scores = coupled(nn.sigmoid(-(scores * _floats(prob_a) + _floats(prob_b))), classes)
        elif classes == 2:
            return label, for_both_classes(scores, post_transform != "NONE", post_transform)
        return label, transformed(scores, post_transform)


def _by_pair(coefficients: Floats, vectors_per_class: Ints, classes: int) -> Array:
    """The weight of each support vector in each pair's decision.

    The file has a coefficient for each vector and each class other than the vector's own.
    """
    count, others = sum(vectors_per_class), classes - 1
    if others < 1 or len(vectors_per_class) != classes or len(coefficients) != others * count:
        raise ModelError(f"its coefficients are not those of {count} vectors in {classes} classes.")
    given = np.array(coefficients, np.float32).reshape(others, count)
    first, second = np.triu_indices(classes, 1)
    owner = np.repeat(range(classes), vectors_per_class)[:, None]
    return asarray(given[second - 1].T * (owner == first) + given[first].T * (owner == second))
