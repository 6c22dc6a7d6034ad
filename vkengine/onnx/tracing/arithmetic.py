"""Elementwise arithmetic on small host tensors, which records no guards on symbolic elements."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from vkengine.core import symbolic
from vkengine.core.dtypes import DType
from vkengine.core.shapes import broadcast_shapes
from vkengine.onnx.tracing.values import HostTensor


def compute(function: Callable[..., Any], *tensors: HostTensor, dtype: DType) -> HostTensor:
    """An elementwise NumPy function of broadcast tensors, with its result cast to `dtype`."""
    shape = broadcast_shapes([x.shape for x in tensors], "elementwise")
    if not any(x.is_symbolic for x in tensors):
        return HostTensor(_quietly(function, [x.data for x in tensors], dtype))
    on_numbers = _on_numbers(function, tuple(x.dtype for x in tensors), dtype)
    elements = np.broadcast(*[x.data for x in tensors])
    return HostTensor.of([symbolic.apply(on_numbers, *items) for items in elements], dtype, shape)


@cache  # One object per calculation, so that a trace's scope can tell when it is repeated.
def _on_numbers(
    function: Callable[..., Any], types: Sequence[DType], dtype: DType
) -> Callable[..., Any]:
    def on_numbers(*numbers: Any) -> Any:
        operands = [np.array(n, kind) for n, kind in zip(numbers, types, strict=True)]
        return _quietly(function, operands, dtype).item()

    return on_numbers


def _quietly(function: Callable[..., Any], operands: Sequence[Any], dtype: DType) -> Any:
    with np.errstate(all="ignore"):
        return np.asarray(function(*operands)).astype(dtype)
