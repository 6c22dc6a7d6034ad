"""Changes of element type."""

import numpy as np

from vkengine import ops
from vkengine.array.array import Array
from vkengine.core import dtypes
from vkengine.core.dtypes import DType
from vkengine.core.errors import UnsupportedError
from vkengine.onnx.converters.registry import converts, evaluates
from vkengine.onnx.tracing.arithmetic import compute
from vkengine.onnx.tracing.values import (
    HostTensor,
    OnnxTensor,
    declared_dtype,
    is_small,
    standing_for,
    to_array,
)
from vkengine.onnx.types import ElementType, SmallElementType, dtype_of
from vkengine.ops.bits import reinterpret
from vkengine.ops.quantized.small_types import RoundMode, round_to


def cast(
    x: OnnxTensor, dtype: DType, saturate: bool = True, round_mode: RoundMode = "up"
) -> OnnxTensor:
    if declared_dtype(x) == dtype:
        return x
    if not dtypes.is_storable(dtype):
        return standing_for(dtype, round_to(to_array(x), dtype, saturate, round_mode))
    if isinstance(x, HostTensor) and is_small(x):
        return compute(np.asarray, x, dtype=dtype)
    return ops.astype(to_array(x), dtype, copy=False)


@converts("Cast", since=6)
@evaluates("Cast", since=6)
def _(
    x: OnnxTensor,
    *,
    to: ElementType | SmallElementType,
    saturate: bool = True,
    round_mode: RoundMode = "up",
) -> OnnxTensor:
    return cast(x, dtype_of(to), saturate, round_mode)


@converts("CastLike", since=15)
@evaluates("CastLike", since=15)
def _(
    x: OnnxTensor, like: OnnxTensor, *, saturate: bool = True, round_mode: RoundMode = "up"
) -> OnnxTensor:
    return cast(x, declared_dtype(like), saturate, round_mode)


@converts("BitCast", since=26)
def _(x: OnnxTensor, *, to: ElementType) -> Array:
    if not dtypes.is_storable(source := declared_dtype(x)):
        raise UnsupportedError(f"reading the bits of {source} is not supported.")
    return reinterpret(to_array(x), dtype_of(to))
