"""Finds the largest magnitude among weights, which tells whether float16 can hold them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkengine.compiler.ir import Node, ordered
from vkengine.compiler.passes.formulas import operation
from vkengine.compiler.primitives.movement import Concat
from vkengine.compiler.primitives.reduce import Reduce
from vkengine.compiler.primitives.sources import Literal
from vkengine.compiler.primitives.views import Broadcast, Permute, Reshape
from vkengine.core.mapped_files import file_behind
from vkengine.executor import eager
from vkengine.executor.folding import Constants, Folded, entry_of
from vkengine.runtime.engine import Device

_PIECE = 1 << 16  # elements, few enough to stay in the processor's cache


class WeightPeaks:
    """A peak is kept for as long as the packed weights are, so later traces look at none again."""

    def __init__(self, device: Device, shared: Constants) -> None:
        self._device, self._shared = device, shared
        self._entries: dict[Node, Folded] = {}

    def __call__(self, constant: Node) -> float:
        for node in ordered([constant], self._entries):
            self._entries[node] = entry_of(node, self._entries, self._shared)
        if (entry := self._entries[constant]).peak is None:
            entry.peak = self._measure(constant)
        return entry.peak

    def _measure(self, node: Node) -> float:
        if 0 in node.shape:
            return 0.0
        if isinstance(node.primitive, Reshape | Permute | Broadcast | Concat):
            return float(np.max([self(source) for source in node.inputs]))
        if isinstance(node.primitive, Literal):  # Reading them here saves a second upload.
            return _on_host(node.primitive.array.value)
        everywhere = tuple(range(len(node.shape)))
        peak = node.derive(Reduce("max", everywhere), operation(node, "abs", node))
        (tensor,) = eager.evaluate(self._device, [peak], {})
        return float(eager.read(self._device, tensor).item())


def _on_host(array: NDArray[Any]) -> float:
    if (file := file_behind(array)) is not None:
        file.check()
    flat = array.ravel("K")
    file, buffer, peaks = file_behind(flat), np.empty(_PIECE, flat.dtype), [0.0]
    for start in range(0, flat.size, _PIECE):
        piece = flat[start : start + _PIECE]
        if file is not None:
            file.copy(buffer[: piece.size].view(np.uint8), piece.view(np.uint8))
            piece = buffer[: piece.size]
        peaks += piece.max(), -piece.min()
    return float(np.max(peaks))
