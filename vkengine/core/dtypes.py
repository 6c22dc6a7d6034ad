"""The element types that arrays can hold, and how operands combine."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from vkengine.core.errors import InputTypeError, UnsupportedError

DType: TypeAlias = np.dtype[Any]

BOOL: DType = np.dtype(np.bool_)
INT8: DType = np.dtype(np.int8)
INT16: DType = np.dtype(np.int16)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
UINT8: DType = np.dtype(np.uint8)
UINT16: DType = np.dtype(np.uint16)
UINT32: DType = np.dtype(np.uint32)
UINT64: DType = np.dtype(np.uint64)
FLOAT16: DType = np.dtype(np.float16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
COMPLEX64: DType = np.dtype(np.complex64)
COMPLEX128: DType = np.dtype(np.complex128)

INTEGERS = (INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64)
FLOATS = (FLOAT16, FLOAT32, FLOAT64)
ALL = (BOOL, *INTEGERS, *FLOATS)  # that a tensor can hold
COMPLEX = (COMPLEX64, COMPLEX128)  # An Array of these is two tensors.
RANGES = {dtype: (np.iinfo(dtype).min, np.iinfo(dtype).max) for dtype in INTEGERS}

# A type's code in shaders: its kind in the high four bits, its size in bytes in the low four.
CODES = {dtype: ("buif".index(dtype.kind) + 1) << 4 | dtype.itemsize for dtype in ALL}


def as_dtype(requested: DTypeLike, allows_complex: bool = False) -> DType:
    """The supported dtype that `requested` names. Python's `float` and `complex` are single."""
    if isinstance(requested, np.dtype) and requested in CODES:  # Every feed comes this way.
        return ALL[ALL.index(requested)]
    if requested is float:
        return FLOAT32
    try:
        dtype = COMPLEX64 if requested is complex else np.dtype(requested).newbyteorder("=")
    except TypeError as error:
        raise InputTypeError(f"{requested!r} is not a dtype.") from error
    if dtype not in CODES and not (allows_complex and dtype in COMPLEX):
        raise InputTypeError(
            f"dtype {dtype} is not supported here; use bool, an integer or a float."
        )
    return np.dtype(dtype.name)


def promote(arrays: Iterable[DType], scalars: Iterable[complex] = ()) -> DType:
    """NumPy 2's common dtype, except that only an array of double precision makes it that."""
    return promote_types(tuple(arrays), tuple(map(type, scalars)))


@lru_cache(maxsize=1024)
def promote_types(arrays: tuple[DType, ...], scalars: tuple[type, ...]) -> DType:
    """`promote`, given the types of the scalars."""
    common: DType = np.result_type(*arrays, *(kind(0) for kind in scalars))
    if FLOAT64 in arrays or COMPLEX128 in arrays:
        return common
    return {FLOAT64: FLOAT32, COMPLEX128: COMPLEX64}.get(common, common)


def real_part(dtype: DType) -> DType:
    return {COMPLEX64: FLOAT32, COMPLEX128: FLOAT64}.get(dtype, dtype)


def floating(dtype: DType) -> DType:
    """The dtype that a function such as `exp` returns for an operand of `dtype`."""
    return dtype if dtype.kind in "fc" else promote((dtype, FLOAT16))


def array_dtype(dtype: DType) -> DType:
    """The dtype of the Array that holds values of any type, such as int4, exactly."""
    if dtype in CODES:
        return dtype
    if "float" in dtype.name:
        return FLOAT32
    if "int" in dtype.name:
        return UINT8 if dtype.name.startswith("u") else INT8
    raise UnsupportedError(f"tensors of type {dtype} are not supported.")


def accumulator(dtype: DType) -> DType:
    """The dtype in which sums and products of `dtype` are kept."""
    if dtype.kind == "f":
        return FLOAT32 if dtype == FLOAT16 else dtype
    return UINT64 if dtype.kind == "u" else INT64
