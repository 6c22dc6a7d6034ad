"""How quantized weights lie in memory: small, with several codes to a byte if they fit."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkengine.array.dispatch import apply
from vkengine.compiler.primitives.quantized import KeepSmall
from vkengine.core import dtypes
from vkengine.core.dtypes import DType
from vkengine.ops import (
    Array,
    asarray,
    expand_dims,
)
from vkengine.ops.manipulation import narrow


def code_range(dtype: DType) -> Any:
    """Like `numpy.iinfo`, but it also knows integers of 2 and 4 bits."""
    if dtype in dtypes.INTEGERS:
        return np.iinfo(dtype)
    import ml_dtypes

    return ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]


def kept_small(codes: Array) -> Array:
    """Weights that stay as they are in GPU memory, and are expanded only while they are in use."""
    return apply(KeepSmall(), codes)


def pack(data: NDArray[Any]) -> NDArray[np.uint8]:
    """Codes of 2 or 4 bits as bytes, lowest bits first, counted from the type's minimum."""
    limits = code_range(data.dtype)
    codes = (data.astype(np.int8).ravel() - int(limits.min)).astype(np.uint8)
    groups = np.pad(codes, (0, -codes.size % (8 // limits.bits))).reshape(-1, 8 // limits.bits)
    shifted = groups << np.arange(0, 8, limits.bits, dtype=np.uint8)
    return np.asarray(np.bitwise_or.reduce(shifted, axis=1))


def unpack(packed: Array, bits: int, count: int) -> Array:
    """The first `count` codes in the bytes along the last axis, lowest bits first."""
    shifts = asarray(range(0, 8, bits), dtypes.UINT8)
    codes = expand_dims(packed, -1) >> shifts & (1 << bits) - 1
    return narrow(codes.reshape(*packed.shape[:-1], packed.shape[-1] * 8 // bits), -1, 0, count)
