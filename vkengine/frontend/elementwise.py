"""Elementwise functions, with NumPy's names, broadcasting and promotion."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from vkengine.core import dtypes
from vkengine.core.dtypes import DType
from vkengine.core.symbolic import hint, is_number
from vkengine.frontend.array import Array, ArrayLike
from vkengine.frontend.creation import asarray
from vkengine.frontend.dispatch import apply
from vkengine.graph.primitives.elementwise import Elementwise
from vkengine.graph.primitives.movement import Copy
from vkengine.kernels.formula import Formula, Term


def operands(*objects: ArrayLike) -> list[Any]:
    """Numbers as Python or symbolic numbers, and all else as Arrays on one device."""
    device = next((obj.device for obj in objects if isinstance(obj, Array)), None)
    return [
        (obj.item() if isinstance(obj, np.generic) else obj)
        if isinstance(obj, Array) or is_number(obj)
        else asarray(obj, device=device)
        for obj in objects
    ]


def common_dtype(values: Sequence[Any]) -> DType:
    return dtypes.promote(
        [value.dtype for value in values if isinstance(value, Array)],
        [hint(value) for value in values if not isinstance(value, Array)],
    )


def operation(op: str, values: Sequence[Any], types: Sequence[DType], result: DType) -> Array:
    """One of the shader's operations on `operands`, each first converted to its type."""
    terms: list[Term] = []
    arrays: list[Array] = []
    scalars: list[Any] = []
    arguments = []
    for value, dtype in zip(values, types, strict=True):
        if isinstance(value, Array):
            terms.append(Term("input", value.dtype, (len(arrays),)))
            arrays.append(value)
            if value.dtype != dtype:
                terms.append(Term("cast", dtype, (len(terms) - 1,)))
        else:
            terms.append(Term("scalar", dtype, (len(scalars),)))
            scalars.append(value)
        arguments.append(len(terms) - 1)
    terms.append(Term(op, result, tuple(arguments)))
    return apply(Elementwise(Formula(tuple(terms), tuple(scalars))), *arrays)


def _closed(op: str, *objects: ArrayLike) -> Array:
    values = operands(*objects)
    dtype = common_dtype(values)
    return operation(op, values, [dtype] * len(values), dtype)


def _floating(op: str, *objects: ArrayLike) -> Array:
    values = operands(*objects)
    dtype = dtypes.floating(common_dtype(values))
    return operation(op, values, [dtype] * len(values), dtype)


def astype(x: Array, dtype: DTypeLike, /, *, copy: bool = True) -> Array:
    target = dtypes.as_dtype(dtype)
    if target == x.dtype:
        return apply(Copy(), x) if copy else x
    return operation("cast", [x], [x.dtype], target)


def where(condition: ArrayLike, x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1` where the condition holds, and `x2` elsewhere."""
    values = operands(condition, x1, x2)
    dtype = common_dtype(values[1:])
    return operation("where", values, [dtypes.BOOL, dtype, dtype], dtype)


def add(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    return _closed("add", x1, x2)


def subtract(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    return _closed("subtract", x1, x2)


def multiply(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    return _closed("multiply", x1, x2)


def divide(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    return _floating("divide", x1, x2)


def pow(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    return _floating("pow", x1, x2)


def maximum(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    return _closed("maximum", x1, x2)


def minimum(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    return _closed("minimum", x1, x2)


def negative(x: ArrayLike, /) -> Array:
    return _closed("negative", x)


def sqrt(x: ArrayLike, /) -> Array:
    return _floating("sqrt", x)


def exp(x: ArrayLike, /) -> Array:
    return _floating("exp", x)


def tanh(x: ArrayLike, /) -> Array:
    return _floating("tanh", x)


def less(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    values = operands(x1, x2)
    return operation("less", values, [common_dtype(values)] * 2, dtypes.BOOL)
