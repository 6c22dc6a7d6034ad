"""Moves data between NumPy arrays and device memory, through mapped staging buffers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkengine.core.dtypes import DType
from vkengine.core.layout import Layout, Shape
from vkengine.runtime.blocks import Purpose
from vkengine.runtime.context import Context
from vkengine.runtime.pool import Buffer, Pool
from vkengine.runtime.stream import Stream
from vkengine.runtime.tensor import Tensor
from vkengine.runtime.work import Copy

# Large transfers go in pieces, and loading a model waits now and then, to bound staging memory.
_PIECE_BYTES = 16 << 20
_STAGED_BYTES = 64 << 20


class Transfers:
    def __init__(self, context: Context, stream: Stream, pool: Pool) -> None:
        self._stream = stream
        self._pool = pool
        self.uploads = Pool(context, Purpose.UPLOAD, stream)
        self.downloads = Pool(context, Purpose.DOWNLOAD, stream)

    def stage(self, array: NDArray[Any]) -> Buffer:
        """A copy of the array's elements in C order, ready to be the source of a `Copy`."""
        staging = self.uploads.allocate(array.nbytes)
        staging.mapped.view(array.dtype).reshape(array.shape)[...] = array
        return staging

    def upload(self, array: NDArray[Any]) -> Tensor:
        """A new tensor with the array's contents as they are now."""
        buffer = self._pool.allocate(array.nbytes)
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        for start in range(0, array.nbytes, _PIECE_BYTES):
            if self.uploads.bytes_in_use >= _STAGED_BYTES:
                self._stream.synchronize()
            staging = self.stage(data[start : start + _PIECE_BYTES])
            self._stream.enqueue([Copy(staging, buffer, staging.nbytes, 0, start)])
        return Tensor(buffer, array.dtype, Layout.dense(array.shape))

    def download(self, tensor: Tensor) -> NDArray[Any]:
        """The contents of a contiguous tensor. Waits for all earlier work."""
        array = np.empty(tensor.shape, tensor.dtype)
        data = array.reshape(-1).view(np.uint8)
        first = tensor.layout.offset * tensor.dtype.itemsize
        for start in range(0, array.nbytes, _STAGED_BYTES):
            staging = self.downloads.allocate(min(_STAGED_BYTES, array.nbytes - start))
            copy = Copy(tensor.memory, staging, staging.nbytes, first + start)
            self._stream.wait(self._stream.enqueue([copy], submit=True))
            data[start : start + staging.nbytes] = staging.mapped
        return array


def unstage(staging: Buffer, shape: Shape, dtype: DType) -> NDArray[Any]:
    """The array that a finished `Copy` left in a download buffer."""
    return staging.mapped.view(dtype).reshape(shape).copy()
