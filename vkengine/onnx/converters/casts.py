"""Changes of element type."""

from typing import Literal

import numpy as np

from vkengine import frontend
from vkengine.core import dtypes
from vkengine.core.dtypes import DType
from vkengine.core.errors import InputTypeError, UnsupportedError
from vkengine.frontend import dispatch
from vkengine.frontend.array import Array
from vkengine.graph.primitives.bits import Reinterpret
from vkengine.onnx.arithmetic import compute
from vkengine.onnx.registry import converts, evaluates
from vkengine.onnx.types import ElementType, dtype_of
from vkengine.onnx.values import HostTensor, Tensor, is_small, to_array

# This and `saturate` concern only the 8-bit floats, which nothing is cast to.
_RoundMode = Literal["up", "down", "nearest"]


def cast(x: Tensor, dtype: DType) -> Tensor:
    if dtype not in dtypes.CODES:
        raise UnsupportedError(f"casting to {dtype} is not supported.")
    if x.dtype == dtype:
        return x
    if isinstance(x, HostTensor) and is_small(x):
        return compute(np.asarray, x, dtype=dtype)
    return frontend.astype(to_array(x), dtype, copy=False)


@converts("Cast", since=6)
@evaluates("Cast", since=6)
def _(
    x: Tensor, *, to: ElementType, saturate: bool = True, round_mode: _RoundMode = "up"
) -> Tensor:
    return cast(x, dtype_of(to))


@converts("CastLike", since=15)
@evaluates("CastLike", since=15)
def _(x: Tensor, like: Tensor, *, saturate: bool = True, round_mode: _RoundMode = "up") -> Tensor:
    return cast(x, like.dtype)


@converts("BitCast", since=26)
def _(x: Array, *, to: ElementType) -> Array:
    dtype = dtype_of(to)
    if dtype.itemsize != x.dtype.itemsize:
        raise InputTypeError(f"{x.dtype} and {dtype} differ in width.")
    return dispatch.apply(Reinterpret(x.dtype, dtype), x)
