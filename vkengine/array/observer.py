"""Records what a user's function does besides computing, while it is traced."""

import gc
import weakref
from typing import Any

from numpy.typing import NDArray

from vkengine.array.array import Array
from vkengine.array.captures.snapshots import Snapshot, Snapshots, is_sealed


class Observer:
    def __init__(self, snapshots: Snapshots) -> None:
        self._snapshots = snapshots
        self._arrays: list[weakref.ref[Array]] = []
        self.used: list[Snapshot] = []  # the NumPy arrays that became constants

    def note(self, array: Array) -> Array:
        """Follow a new traced array."""
        self._arrays.append(weakref.ref(array))
        return array

    def frozen(self, array: NDArray[Any]) -> NDArray[Any]:
        """A copy that never changes."""
        if is_sealed(array):
            return array.copy()
        self.used.append(snapshot := self._snapshots.of(array))
        return snapshot.array

    def escaped(self) -> list[Array]:
        """The traced arrays that are still in use once the function has returned."""
        if any(reference() is not None for reference in self._arrays):
            gc.collect()  # Most often they are only held by a cycle.
        return [array for reference in self._arrays if (array := reference()) is not None]
