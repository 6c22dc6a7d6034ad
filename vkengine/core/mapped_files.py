"""Files of weights that are too large to copy, and that another program may change meanwhile.

Arrays view the file through a mapping, which costs no memory. Touching a mapping beyond the end of
a truncated file kills the process, so bulk copies use `read` calls instead, which only come up
short. Every read is followed by a check that the file is still what was opened.
"""

import mmap
import os
import weakref
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkengine.core.errors import ModelError


class _Mapping(mmap.mmap):
    """Leads from an array back to its file."""

    file: "MappedFile"


class MappedFile:
    """An open file that is not empty. It may be deleted, renamed, or replaced by a rename."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        weakref.finalize(self, os.close, self._descriptor)
        self._status = os.fstat(self._descriptor)
        self._address = 0

    def map(self) -> NDArray[np.uint8]:
        """All of the file's bytes, which keep it open. Call this once."""
        mapping = _Mapping(self._descriptor, self._status.st_size, access=mmap.ACCESS_READ)
        mapping.file = self
        content = np.frombuffer(mapping, np.uint8)
        self._address = content.ctypes.data
        return content

    def copy(self, target: NDArray[np.uint8], source: NDArray[np.uint8]) -> None:
        """`np.copyto` for a run of mapped bytes. Safe from many threads."""
        if hasattr(os, "preadv"):
            offset, done = source.ctypes.data - self._address, 0
            try:
                while count := os.preadv(self._descriptor, [target[done:].data], offset + done):
                    done += count
            except OSError as error:
                raise ModelError(f"cannot read {str(self._path)!r}: {error.strerror}.") from None
        else:  # Windows lacks the call, and lets nobody truncate a mapped file.
            np.copyto(target, source)
        self.check()

    def check(self) -> None:
        """Raises ModelError if the content may have changed since the file was opened."""
        then, now = self._status, os.fstat(self._descriptor)
        if (now.st_size, now.st_mtime_ns) == (then.st_size, then.st_mtime_ns):
            # `cp -p` sets the time of modification, but nothing can set that of the last change.
            if now.st_ctime_ns == then.st_ctime_ns:
                return
            if _metadata(now) != _metadata(then) or not self._has_its_name(now):
                self._status = now
                return
        raise ModelError(
            f"external data file {str(self._path)!r} has changed since the model was opened; open "
            "the model again. To update a file in use, write a new one and rename it over the old."
        )

    def _has_its_name(self, status: os.stat_result) -> bool:
        try:
            return os.path.samestat(status, self._path.stat())
        except OSError:
            return False


def _metadata(status: os.stat_result) -> tuple[int, ...]:
    return status.st_nlink, status.st_mode, status.st_uid, status.st_gid


def file_behind(array: NDArray[Any]) -> MappedFile | None:
    """The mapped file that an array is a view of, if any."""
    owner: Any = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.obj if isinstance(owner, memoryview) else owner.base
    return owner.file if isinstance(owner, _Mapping) else None


def contiguous(array: NDArray[Any]) -> NDArray[Any]:
    """`np.ascontiguousarray`, which refuses to gather from a file that has changed."""
    if array.flags.c_contiguous or (file := file_behind(array)) is None:
        return np.ascontiguousarray(array)
    file.check()
    gathered = np.ascontiguousarray(array)
    file.check()
    return gathered
