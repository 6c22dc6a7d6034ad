"""The operators of `ai.onnx.ml` that prepare rows of features, and ZipMap."""

from math import isnan as is_nan
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from vkengine.array.tracing import current_label, full_precision
from vkengine.core import dtypes
from vkengine.core.errors import ModelError
from vkengine.onnx.converters.registry import Floats, Ints, converts
from vkengine.onnx.tracing.values import HostTensor
from vkengine.ops import (
    Array,
    arange,
    asarray,
    concat,
    gathers,
    indexing,
    isnan,
    minimum,
    pad,
    reductions,
    searchsorted,
    take,
    where,
)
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


@converts("OneHotEncoder", domain=DOMAIN)
def _(x: Array, *, cats_int64s: Ints, zeros: bool = True) -> Array:
    with full_precision():
        is_hot = asarray(x, dtypes.INT64)[..., None] == asarray(cats_int64s, dtypes.INT64)
    if zeros:
        return _floats(is_hot)
    # An unknown category is an error, so it is looked up as the one after the last.
    known = arange(len(cats_int64s))
    places = where(reductions.any(is_hot, -1), reductions.argmax(is_hot, -1), known.size)
    return _floats(indexing.gather_slices(known, places, 0, current_label())[..., None] == known)


@converts("LabelEncoder", since=2, domain=DOMAIN)
def _(
    x: Array,
    *,
    default_float: float = -0.0,
    default_int64: int = -1,
    default_string: str = "",  # concerns only values that are strings
    default_tensor: HostTensor | None = None,
    keys_floats: Floats = (),
    keys_int64s: Ints = (),
    keys_tensor: HostTensor | None = None,
    values_floats: Floats = (),
    values_int64s: Ints = (),
    values_tensor: HostTensor | None = None,
) -> Array:
    keys = _listed(keys_floats, keys_int64s, keys_tensor)
    values = _listed(values_floats, values_int64s, values_tensor)
    if keys.shape != values.shape or not keys.size:
        raise ModelError(f"it has {keys.size} keys and {values.size} values.")
    default = default_float if dtypes.is_float(values.dtype) else default_int64
    defaults = np.array([default] if default_tensor is None else default_tensor.numbers()[:1])
    keys, firsts = np.unique(keys, return_index=True)  # which puts any NaN last, as searching does
    table = asarray(np.concatenate([values[firsts], defaults.astype(values.dtype)]))
    with full_precision():
        nearest = minimum(searchsorted(known := asarray(keys), x), len(keys) - 1)
        key = take(known, nearest)
        return take(table, where((key == x) | (isnan(key) & isnan(x)), nearest, len(keys)))


def _listed(floats: Floats, integers: Ints, tensor: HostTensor | None) -> NDArray[Any]:
    if tensor is not None:
        return tensor.data.reshape(-1)
    return np.array(floats, np.float32) if floats else np.array(integers, np.int64)


@converts("ZipMap", domain=DOMAIN)
def _(
    x: Array, *, classlabels_int64s: Ints = (), classlabels_strings: tuple[str, ...] = ()
) -> Array:
    """`onnx/labels.py` makes a dict of each row."""
    rows, count = as_rows(x), len(classlabels_strings or classlabels_int64s)
    if rows.shape[1] != count:
        raise ModelError(f"it has {count} labels for {rows.shape[1]} columns.")
    return rows
