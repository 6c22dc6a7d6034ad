"""Rules for the dtype that an elementwise function computes in, and running one by its rule."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

from vkengine.array.array import Array, ArrayLike
from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.elementwise import Elementwise
from vkengine.core import dtypes
from vkengine.core.dtypes import BOOL, DType
from vkengine.core.errors import InputTypeError
from vkengine.core.symbolic import hint
from vkengine.ops import complex_math
from vkengine.ops.formulas import common_dtype, operands, single_step

# The dtype that a function computes in, given its operands. None if it does not take them.
_Rule: TypeAlias = Callable[[Sequence[Any]], DType | None]
# Without scalars, the dtypes alone decide what a function does.
_on_arrays: dict[Hashable, Elementwise] = {}


def numeric_dtype(values: Sequence[Any]) -> DType | None:
    dtype = common_dtype(values)
    return None if dtype == BOOL else dtype


def counting_dtype(values: Sequence[Any]) -> DType:
    dtype = common_dtype(values)
    return dtypes.INT8 if dtype == BOOL else dtype


def bitwise_dtype(values: Sequence[Any]) -> DType | None:
    dtype = common_dtype(values)
    return None if dtypes.is_float(dtype) else dtype


def shifting_dtype(values: Sequence[Any]) -> DType | None:
    return None if bitwise_dtype(values) is None else counting_dtype(values)


def floating_dtype(values: Sequence[Any]) -> DType:
    if all(isinstance(value, Array) for value in values):
        return dtypes.promote([dtypes.floating(value.dtype) for value in values])
    return dtypes.floating(common_dtype(values))


def quotient_dtype(values: Sequence[Any]) -> DType:
    dtype = common_dtype(values)
    return dtype if dtypes.is_inexact(dtype) else dtypes.FLOAT32


def compute(name: str, rule: _Rule, *objects: ArrayLike) -> Array:
    """The shader's operation of this name, on one or two operands."""
    first, last, key = objects[0], objects[-1], None
    if type(first) is Array and type(last) is Array:
        key = name, first.content.dtype, last.content.dtype, first is last
        if known := _on_arrays.get(key):
            return apply(known, first) if first is last else apply(known, first, last)
    values = operands(*objects)
    dtype = rule(values)
    if dtype is None:
        given = [x.dtype.name if isinstance(x, Array) else type(hint(x)).__name__ for x in values]
        raise InputTypeError(f"{name} does not take {' and '.join(given)}; use astype.")
    if dtype.kind == "c":
        return complex_math.evaluate(name, values, dtype)
    primitive, arrays = single_step(name, values, [dtype] * len(values), dtype)
    if key is not None:
        _on_arrays[key] = primitive
    return apply(primitive, *arrays)
