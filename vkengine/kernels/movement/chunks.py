"""Rows that a shader can load several elements at a time."""

from vkengine.core.dtypes import DType
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.movement.copy import dense_copy
from vkengine.runtime.memory.tensor import Tensor

WIDEST_CHUNK = 8  # The float16 elements of one load. Rows padded to this suit every product shader.


def widest_chunk(dtype: DType) -> int:
    """`WIDEST_CHUNK`, but for bytes, of which the integer products load twice as many."""
    return 2 * WIDEST_CHUNK if dtype.itemsize == 1 else WIDEST_CHUNK


def is_chunked(tensor: Tensor, chunk: int) -> bool:
    """Whether each row along the last axis is contiguous, and starts at a multiple of `chunk`."""
    (*sizes, length), (*strides, step), offset = tensor.layout
    if (step != 1 and length > 1) or offset % chunk:
        return False
    return all(size == 1 or not stride % chunk for size, stride in zip(sizes, strides, strict=True))


def chunked(
    builder: KernelBuilder, tensor: Tensor, chunk: int, dtype: DType | None = None
) -> Tensor:
    """The tensor as `dtype` and such that `is_chunked`, copied only if it is not."""
    dtype = tensor.dtype if dtype is None else dtype
    if tensor.dtype == dtype and is_chunked(tensor, chunk):
        return tensor
    distinct = tensor
    for axis, stride in enumerate(tensor.strides[:-1]):
        if stride == 0:
            distinct = distinct.slice(axis, 0, 1)
    return dense_copy(builder, distinct, dtype, pad_to=chunk).broadcast(tensor.shape)
