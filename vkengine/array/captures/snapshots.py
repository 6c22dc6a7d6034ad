"""Copies of captured NumPy arrays. NumPy does not count writes, so only comparing finds one."""

import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Up to this size even a read-only array is compared, as that takes about a microsecond.
_ALWAYS_COMPARED_BYTES = 16 << 10


class Snapshot:
    """An array's contents at one moment, in its own memory order so that `memcmp` can compare."""

    def __init__(self, source: NDArray[Any]) -> None:
        self.source = weakref.ref(source)
        self._axes = sorted(range(source.ndim), key=lambda axis: -source.strides[axis])
        self._bytes = bytearray(self._memory(source))
        self._form = source.shape, source.dtype
        self._array: NDArray[Any] | None = None

    @property
    def nbytes(self) -> int:
        return len(self._bytes)

    @property
    def array(self) -> NDArray[Any]:
        """Always the same object, so that all traces share one copy on the device."""
        if self._array is None:
            shape, dtype = self._form
            stored = np.frombuffer(self._bytes, dtype).reshape([shape[x] for x in self._axes])
            self._array = stored.transpose(np.argsort(self._axes))
        return self._array

    def matches(self, value: Any) -> bool:
        is_alike = isinstance(value, np.ndarray) and (value.shape, value.dtype) == self._form
        return is_alike and bool(self._bytes == self._memory(value))

    def _memory(self, array: NDArray[Any]) -> Any:
        ordered = np.asarray(array).transpose(self._axes)
        if ordered.nbytes <= _ALWAYS_COMPARED_BYTES or ordered.dtype.hasobject:
            return ordered.tobytes()
        return np.ascontiguousarray(ordered).reshape(-1).view(np.uint8).data


class Snapshots:
    """One function's snapshots, each kept for as long as a watch holds it."""

    def __init__(self) -> None:
        self._by_id = weakref.WeakValueDictionary[int, Snapshot]()

    def of(self, array: NDArray[Any]) -> Snapshot:
        snapshot = self._by_id.get(id(array))
        if snapshot is None or snapshot.source() is not array or not snapshot.matches(array):
            snapshot = self._by_id[id(array)] = Snapshot(array)
        return snapshot


def smallest_cover(array: NDArray[Any]) -> NDArray[Any]:
    """The array, or if it repeats elements, as a broadcast does, the one that it is a view of."""
    owner: Any = array
    while (owner := getattr(owner, "base", None)) is not None:
        if isinstance(owner, np.ndarray) and owner.nbytes < array.nbytes:
            array = owner
    return array


def is_sealed(array: NDArray[Any]) -> bool:
    """Whether an array is large, and read-only together with any array that it is a view of."""
    owner: Any = array
    while owner is not None:
        if isinstance(owner, memoryview) and not owner.readonly:
            return False
        if isinstance(owner, np.ndarray) and owner.flags.writeable:
            return False
        owner = getattr(owner, "base", None)
    return array.nbytes > _ALWAYS_COMPARED_BYTES
