"""Parameters and buffers as constants of a program, and noticing when they change.

PyTorch counts the writes to a tensor, except those through `.data` or NumPy, and those to a tensor
that was made in inference mode. Comparing all weights at each call would take longer than the
model does, so a few stretches of each are compared as well, which catches any rewrite of a whole.
"""

import operator
from collections.abc import Hashable, Sequence
from itertools import compress
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch
from numpy.typing import NDArray

from vkengine.array.conversion import tensor_as_numpy
from vkengine.torch.tensors import memory_order

_STRETCH_BYTES = 32
_version = operator.attrgetter("_version")
# Programs share a packed weight if they name the same NumPy array. Each array keeps its tensor's
# memory alive, so no other tensor can come to have the address in its key.
_arrays = WeakValueDictionary[Hashable, NDArray[Any]]()


class Weights:
    """Some tensors as they are now. `arrays` are views of them."""

    def __init__(self, tensors: Sequence[torch.Tensor]) -> None:
        self._is_counted = [not tensor.is_inference() for tensor in tensors]
        self._stretches = [stretch for tensor in tensors for stretch in _stretches(tensor)]
        self._addresses = list(map(torch.Tensor.data_ptr, tensors))
        self._state = self._state_of(tensors)
        self.arrays = list(map(_array, tensors))

    def match(self, tensors: Sequence[torch.Tensor]) -> bool:
        # Addresses come first: if one has changed, the old memory may be gone.
        addresses = list(map(torch.Tensor.data_ptr, tensors))
        return addresses == self._addresses and self._state_of(tensors) == self._state

    def differences(self, other: "Weights") -> list[int]:
        pairs = enumerate(zip(self.arrays, other.arrays, strict=True))
        return [position for position, (mine, theirs) in pairs if mine is not theirs]

    def _state_of(self, tensors: Sequence[torch.Tensor]) -> tuple[list[int], bytes]:
        return list(map(_version, compress(tensors, self._is_counted))), b"".join(self._stretches)


def _array(tensor: torch.Tensor) -> NDArray[Any]:
    place = tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride(), tensor.is_conj()
    state = None if tensor.is_inference() else _version(tensor), b"".join(_stretches(tensor))
    return _arrays.setdefault((place, state), tensor_as_numpy(tensor))


def _stretches(tensor: torch.Tensor) -> list[memoryview]:
    """Live views of the first, the middle and the last bytes, or of all if there are few."""
    array = tensor_as_numpy(tensor).transpose(memory_order(tensor))
    while not array.flags.c_contiguous:
        array = array[0, ...]
    data = array.reshape(-1).view(np.uint8).data
    if len(data) <= 8 * _STRETCH_BYTES:
        return [data]
    starts = 0, len(data) // 2, len(data) - _STRETCH_BYTES
    return [data[start : start + _STRETCH_BYTES] for start in starts]
