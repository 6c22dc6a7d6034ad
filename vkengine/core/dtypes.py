"""The element types that arrays can hold, and how operands combine.

bfloat16 comes from `ml_dtypes`, which takes longer to import than all of vkengine. So it is in none
of the constants here, and its `kind` is not "f": ask `is_float` and the like.
"""

from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any, Literal, TypeAlias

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
ALL = (BOOL, *INTEGERS, *FLOATS)  # NumPy's own that a tensor can hold
COMPLEX = (COMPLEX64, COMPLEX128)  # An Array of these is two tensors.
RANGES = {dtype: (np.iinfo(dtype).min, np.iinfo(dtype).max) for dtype in INTEGERS}

_CODES = {dtype: ("buif".index(dtype.kind) + 1) << 4 | dtype.itemsize for dtype in ALL}
_BFLOAT16_CODE = 0x52


@cache
def bfloat16() -> DType:
    import ml_dtypes

    dtype: DType = np.dtype(ml_dtypes.bfloat16)
    return dtype


def is_bfloat16(dtype: DType) -> bool:
    return dtype.kind == "V" and dtype.type.__name__ == "bfloat16"


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or is_bfloat16(dtype)


def is_inexact(dtype: DType) -> bool:
    return dtype.kind in "fc" or is_bfloat16(dtype)


def is_half(dtype: DType) -> bool:
    """float16 or bfloat16."""
    return dtype.itemsize == 2 and is_float(dtype)


def computes_in_float32(dtype: DType) -> bool:
    """The floats that every kernel takes, and that a program may store in each other's place."""
    return dtype.itemsize in (2, 4) and is_float(dtype)


def is_storable(dtype: DType) -> bool:
    """Whether a tensor can hold it."""
    return dtype in _CODES or is_bfloat16(dtype)


def shader_code(dtype: DType) -> int:
    """Its kind in the high four bits, and its size in bytes in the low four."""
    return _BFLOAT16_CODE if is_bfloat16(dtype) else _CODES[dtype]


def float_limits(dtype: DType) -> Any:
    """Like `numpy.finfo`, but it also knows bfloat16 and the smaller floats."""
    if dtype in FLOATS or dtype in COMPLEX:
        return np.finfo(dtype)
    import ml_dtypes

    return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]


def as_dtype(requested: DTypeLike, allows_complex: bool = False) -> DType:
    """The supported dtype that `requested` names. Python's `float` and `complex` are single."""
    if isinstance(requested, np.dtype) and requested in _CODES:  # Every feed comes this way.
        return ALL[ALL.index(requested)]
    if requested is float:
        return FLOAT32
    if isinstance(requested, str) and requested == "bfloat16":
        return bfloat16()
    try:
        dtype = COMPLEX64 if requested is complex else np.dtype(requested).newbyteorder("=")
    except TypeError as error:
        raise InputTypeError(f"{requested!r} is not a dtype.") from error
    if not is_storable(dtype) and not (allows_complex and dtype in COMPLEX):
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
    if any(map(is_bfloat16, arrays)):
        # It combines as float16 does. Neither of the two holds the other.
        stand_in = FLOAT32 if FLOAT16 in arrays else FLOAT16
        wider = promote_types(tuple(stand_in if is_bfloat16(x) else x for x in arrays), scalars)
        return bfloat16() if wider == FLOAT16 else wider
    common: DType = np.result_type(*arrays, *(kind(0) for kind in scalars))
    if FLOAT64 in arrays or COMPLEX128 in arrays:
        return common
    return {FLOAT64: FLOAT32, COMPLEX128: COMPLEX64}.get(common, common)


def can_cast(source: DType, target: DType, casting: Literal["safe", "same_kind"] = "safe") -> bool:
    """NumPy's rule, in which bfloat16 holds the integers that float16 does."""
    if source != target and is_half(source) and is_half(target):
        return casting == "same_kind"
    return np.can_cast(like_numpy(source), like_numpy(target), casting)


def like_numpy(dtype: DType) -> DType:
    """One of NumPy's own dtypes with the same kind and size, to answer questions about those."""
    return FLOAT16 if is_bfloat16(dtype) else dtype


def real_part(dtype: DType) -> DType:
    return {COMPLEX64: FLOAT32, COMPLEX128: FLOAT64}.get(dtype, dtype)


def floating(dtype: DType) -> DType:
    """The dtype that a function such as `exp` returns for an operand of `dtype`."""
    return dtype if is_inexact(dtype) else promote((dtype, FLOAT16))


def array_dtype(dtype: DType) -> DType:
    """The dtype of the Array that holds values of any type, such as int4, exactly."""
    if is_storable(dtype):
        return dtype
    if "float" in dtype.name:
        return FLOAT32
    if "int" in dtype.name:
        return UINT8 if dtype.name.startswith("u") else INT8
    raise UnsupportedError(f"tensors of type {dtype} are not supported.")


def accumulator(dtype: DType) -> DType:
    """The dtype in which sums and products of `dtype` are kept."""
    if is_float(dtype):
        return FLOAT32 if is_half(dtype) else dtype
    return UINT64 if dtype.kind == "u" else INT64
