"""The operators of `ai.onnx.ml` that prepare rows of features, and its linear regression."""

from math import isnan as is_nan
from typing import Literal

import numpy as np

from vkengine.array.tracing import current_label, full_precision
from vkengine.core import dtypes
from vkengine.core.errors import ModelError
from vkengine.onnx.converters.registry import Floats, Ints, converts
from vkengine.ops import Array, asarray, concat, gathers, indexing, isnan, pad, reductions, where
from vkengine.ops.nn.normalization import unit_norm

DOMAIN = "ai.onnx.ml"


def as_rows(x: Array) -> Array:
    """A matrix with a row for each sample. A vector is one sample."""
    if x.ndim not in (1, 2):
        raise ModelError(f"it takes a vector or a matrix of features, not the shape {x.shape}.")
    return x[None] if x.ndim == 1 else x


def _floats(values: Array | Floats) -> Array:
    return asarray(values, dtypes.FLOAT32)


@converts("Scaler", domain=DOMAIN)
def _(x: Array, *, offset: Floats, scale: Floats) -> Array:
    with full_precision():
        rows = as_rows(x) if x.dtype == dtypes.FLOAT64 else _floats(as_rows(x))
        return _floats((rows - _floats(offset)) * _floats(scale)).reshape(x.shape)


@converts("Normalizer", domain=DOMAIN)
def _(x: Array, *, norm: Literal["MAX", "L1", "L2"] = "MAX") -> Array:
    with full_precision():
        rows = _floats(as_rows(x))
        if norm != "MAX":
            return unit_norm(rows, 1, 1 if norm == "L1" else 2).reshape(x.shape)
        largest = reductions.max(rows, 1, keepdims=True)
        return where(largest == 0, rows, rows / largest).reshape(x.shape)


@converts("Binarizer", domain=DOMAIN)
def _(x: Array, *, threshold: float = 0.0) -> Array:
    with full_precision():
        return asarray(x > threshold, x.dtype)


@converts("Imputer", domain=DOMAIN)
def _(
    x: Array,
    *,
    imputed_value_floats: Floats = (),
    imputed_value_int64s: Ints = (),
    replaced_value_float: float = 0.0,
    replaced_value_int64: int = 0,
) -> Array:
    is_float = dtypes.is_float(x.dtype)
    if not (values := imputed_value_floats if is_float else imputed_value_int64s):
        raise ModelError(f"it has no values to impute for {x.dtype}.")
    rows, marker = as_rows(x), replaced_value_float if is_float else replaced_value_int64
    with full_precision():
        is_missing = isnan(rows) if is_nan(marker) else rows == marker
        return where(is_missing, asarray(values, x.dtype), rows).reshape(x.shape)


@converts("ArrayFeatureExtractor", domain=DOMAIN)
def _(x: Array, columns: Array) -> Array:
    rows = x[None] if x.ndim == 1 else x
    places = gathers.as_integers(columns.reshape(-1))
    return indexing.gather_slices(rows, places, rows.ndim - 1, current_label())


@converts("FeatureVectorizer", domain=DOMAIN)
def _(*parts: Array, inputdimensions: Ints) -> Array:
    if len(parts) != len(inputdimensions):
        raise ModelError(f"it has {len(parts)} inputs, but {len(inputdimensions)} dimensions.")
    columns = []
    for part, width in zip(parts, inputdimensions, strict=True):
        kept = _floats(as_rows(part))[:, :width]
        columns.append(pad(kept, ((0, 0), (0, width - kept.shape[1]))))
    return concat(columns, 1)


@converts("LinearRegressor", domain=DOMAIN)
def _(
    x: Array,
    *,
    coefficients: Floats,
    intercepts: Floats = (),
    post_transform: Literal["NONE"] = "NONE",
    targets: int = 1,
) -> Array:
    if targets < 1 or len(coefficients) % targets:
        raise ModelError(f"{len(coefficients)} coefficients do not make {targets} targets.")
    with full_precision():
        y = _floats(as_rows(x)) @ asarray(np.array(coefficients, np.float32).reshape(targets, -1).T)
        return y + _floats(intercepts) if intercepts else y
