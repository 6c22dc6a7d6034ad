"""PyTorch's tensors and dtypes as NumPy's, and back, without copies."""

from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from vkengine.core import dtypes
from vkengine.core.dtypes import DType

_NAMES = [*(dtype.name for dtype in (*dtypes.ALL, *dtypes.COMPLEX)), "bfloat16"]
SUPPORTED_DTYPES = {getattr(torch, name): name for name in _NAMES}
_UNKNOWN_SIZE = 64  # stands for a size that depends on data


@cache
def our_dtype(dtype: torch.dtype) -> DType:
    return dtypes.as_dtype(SUPPORTED_DTYPES[dtype], allows_complex=True)


def as_tensor(array: NDArray[Any]) -> torch.Tensor:
    if dtypes.is_bfloat16(array.dtype):
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def fixed_axes(example: torch.Tensor) -> list[set[int]]:
    """The axes whose size is not a symbol, for each real array that the tensor is passed as."""
    axes = {axis for axis, size in enumerate(example.shape) if isinstance(size, int)}
    return [axes] * (2 if example.is_complex() else 1)


def memory_order(example: torch.Tensor) -> list[int]:
    """The axes from the longest stride to the shortest. Those whose stride is moot stay put."""
    sizes, strides = [list(map(example_value, x)) for x in (example.shape, example.stride())]
    placed = [axis for axis in range(example.ndim) if sizes[axis] != 1 and strides[axis] != 0]
    ordered = iter(sorted(placed, key=lambda axis: -strides[axis]))
    return [next(ordered) if axis in placed else axis for axis in range(example.ndim)]


def is_dense(example: torch.Tensor) -> bool:
    """Whether the elements fill a stretch of memory, each in a place of its own."""
    step = 1
    for axis in reversed(memory_order(example)):
        size = example_value(example.shape[axis])
        if size > 1 and example_value(example.stride(axis)) != step:
            return False
        step *= size
    return True


def example_value(size: Any) -> int:
    """A size as PyTorch traced it. Unlike `int`, this does not tie the graph to that value."""
    if isinstance(size, int):
        return size
    if size.node.hint is not None:
        return int(size.node.hint)
    formula = size.node.expr
    return int(formula.xreplace(dict.fromkeys(formula.free_symbols, _UNKNOWN_SIZE)))
