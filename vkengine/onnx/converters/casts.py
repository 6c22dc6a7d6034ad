"""Changes of element type."""

from typing import Literal

import numpy as np

from vkengine import ops
from vkengine.array.array import Array
from vkengine.core import dtypes
from vkengine.core.dtypes import DType
from vkengine.core.errors import UnsupportedError
from vkengine.onnx.converters.registry import converts, evaluates
from vkengine.onnx.tracing.arithmetic import compute
from vkengine.onnx.tracing.values import HostTensor, OnnxTensor, is_small, to_array
from vkengine.onnx.types import ElementType, dtype_of
from vkengine.ops.bits import reinterpret

# This and `saturate` concern only the 8-bit floats, which nothing is cast to.
_RoundMode = Literal["up", "down", "nearest"]


def cast(x: OnnxTensor, dtype: DType) -> OnnxTensor:
    if not dtypes.is_storable(dtype):
        raise UnsupportedError(f"casting to {dtype} is not supported.")
    if x.dtype == dtype:
        return x
    if isinstance(x, HostTensor) and is_small(x):
        return compute(np.asarray, x, dtype=dtype)
    return ops.astype(to_array(x), dtype, copy=False)


@converts("Cast", since=6)
@evaluates("Cast", since=6)
def _(
    x: OnnxTensor, *, to: ElementType, saturate: bool = True, round_mode: _RoundMode = "up"
) -> OnnxTensor:
    return cast(x, dtype_of(to))


@converts("CastLike", since=15)
@evaluates("CastLike", since=15)
def _(
    x: OnnxTensor, like: OnnxTensor, *, saturate: bool = True, round_mode: _RoundMode = "up"
) -> OnnxTensor:
    return cast(x, like.dtype)


@converts("BitCast", since=26)
def _(x: Array, *, to: ElementType) -> Array:
    return reinterpret(x, dtype_of(to))
