"""Moves data between NumPy arrays and device memory.

It goes through mapped staging buffers, unless the host can reach an integrated GPU's memory itself.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkengine.core.dtypes import DType
from vkengine.core.layout import Layout, Shape
from vkengine.core.mapped_files import contiguous, file_behind
from vkengine.runtime.commands.stream import HostRead, Stream
from vkengine.runtime.device.context import Context
from vkengine.runtime.memory.heaps import Purpose
from vkengine.runtime.memory.pool import Buffer, Pool
from vkengine.runtime.memory.tables import LARGEST_TABLE_BYTES, TablePool
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.parallel import call_each
from vkengine.runtime.pipelines.work import Copy

# Large transfers go in pieces, and loading a model waits now and then, to bound staging memory.
_PIECE_BYTES = 16 << 20
_STAGED_BYTES = 64 << 20
# One core cannot fill the bus, but a share smaller than this is done before a thread has woken.
_SHARE_BYTES = 3 << 20
_COPYING_THREADS = min(6, os.cpu_count() or 1)
# Copying a large result out of staging costs more than fetching it did, so it stays there, unless
# the caller already keeps this much of such locked memory.
_SMALLEST_LENT_BYTES = 256 << 10
_MOST_LENT_BYTES = 256 << 20


class _Lent:
    """Keeps a mapped buffer out of its pool for as long as NumPy arrays look at it."""

    def __init__(self, buffer: Buffer) -> None:
        self._buffer = buffer
        self.__array_interface__ = buffer.mapped.__array_interface__


class Transfers:
    def __init__(self, context: Context, stream: Stream, pool: Pool) -> None:
        self._stream = stream
        self._pool = pool
        self._tables = TablePool(context, stream)
        self._copiers = ThreadPoolExecutor(_COPYING_THREADS, "vkengine-copy")
        self.uploads = Pool(context, Purpose.UPLOAD, stream)
        self.downloads = Pool(context, Purpose.DOWNLOAD, stream)
        self.download_count = 0

    def stage(self, array: NDArray[Any], copy: Callable[..., None] = np.copyto) -> Buffer:
        """A copy of the array's elements in C order, ready to be the source of a `Copy`."""
        staging = self.uploads.allocate(array.nbytes)
        self._fill(staging, array, copy)
        return staging

    def unstage(self, staging: Buffer, shape: Shape, dtype: DType) -> NDArray[Any]:
        """The array that a finished `Copy` left in a download buffer, which it may go on using."""
        large = staging.nbytes >= _SMALLEST_LENT_BYTES and staging.block.is_like_host_memory
        lent = large and self.downloads.bytes_in_use <= _MOST_LENT_BYTES
        data = np.asarray(_Lent(staging)) if lent else staging.mapped.copy()
        return data.view(dtype).reshape(shape)

    def upload(self, array: NDArray[Any]) -> Tensor:
        """A new tensor with the array's contents as they are now."""
        return self._upload(array, self._pool)

    def upload_table(self, array: NDArray[Any]) -> Tensor:
        """Like `upload`, for contents that are never written. If small, they outlive the tensor."""
        is_small = array.nbytes <= LARGEST_TABLE_BYTES
        return self._upload(array, self._tables if is_small else self._pool)

    def download(self, tensor: Tensor) -> NDArray[Any]:
        """The contents of a contiguous tensor. Waits for all earlier work."""
        self.download_count += 1
        array = np.empty(tensor.shape, tensor.dtype)
        data = array.reshape(-1).view(np.uint8)
        first = tensor.layout.offset * tensor.dtype.itemsize
        if (block := tensor.memory.block).is_mapped and block.is_like_host_memory:
            self._stream.wait(self._stream.enqueue([HostRead()], submit=True))
            data[:] = block.mapped[tensor.memory.offset + first :][: array.nbytes]
            return array
        for start in range(0, array.nbytes, _STAGED_BYTES):
            staging = self.downloads.allocate(min(_STAGED_BYTES, array.nbytes - start))
            copy = Copy(tensor.memory, staging, staging.nbytes, first + start)
            self._stream.wait(self._stream.enqueue([copy], submit=True))
            data[start : start + staging.nbytes] = staging.mapped
        return array

    def _upload(self, array: NDArray[Any], pool: Pool) -> Tensor:
        buffer = pool.allocate(array.nbytes)
        data = contiguous(array).reshape(-1).view(np.uint8)
        copy = np.copyto if (file := file_behind(data)) is None else file.copy
        tensor = Tensor(buffer, array.dtype, Layout.dense(array.shape))
        if buffer.block.is_mapped and array.nbytes >= _PIECE_BYTES:
            self._stream.synchronize()
        # Queued work may still use what lay in this range before.
        if buffer.block.is_mapped and self._stream.is_idle():
            self._fill(buffer, data, copy)
            return tensor
        for start in range(0, array.nbytes, _PIECE_BYTES):
            if self.uploads.bytes_in_use >= _STAGED_BYTES:
                self._stream.synchronize()
            staging = self.stage(data[start : start + _PIECE_BYTES], copy)
            self._stream.enqueue([Copy(staging, buffer, staging.nbytes, 0, start)])
        return tensor

    def _fill(self, buffer: Buffer, array: NDArray[Any], copy: Callable[..., None]) -> None:
        if array.nbytes >= 2 * _SHARE_BYTES and _COPYING_THREADS > 1 and array.flags.c_contiguous:
            shares = min(array.nbytes // _SHARE_BYTES, _COPYING_THREADS)
            # After a Ctrl-C the threads go on copying, so their shares must keep the buffer.
            target = np.asarray(_Lent(buffer)).view(array.dtype)
            parts = np.array_split(target, shares), np.array_split(array.reshape(-1), shares)
            call_each(self._copiers, copy, *parts)
        else:
            copy(buffer.mapped.view(array.dtype).reshape(array.shape), array)
