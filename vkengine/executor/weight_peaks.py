"""Finds the largest magnitude among weights, which tells whether float16 can hold them."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkengine.compiler.ir import Node, ordered
from vkengine.compiler.passes.formulas import operation
from vkengine.compiler.primitives.movement import Concat
from vkengine.compiler.primitives.reduce import Reduce
from vkengine.compiler.primitives.sources import Literal
from vkengine.compiler.primitives.views import Broadcast, Permute, Reshape
from vkengine.core.dtypes import is_half
from vkengine.core.mapped_files import contiguous, file_behind
from vkengine.executor import eager
from vkengine.executor.folding import Constants, Folded, entry_of
from vkengine.kernels.common.half_range import fits_half
from vkengine.runtime.engine import Device

_SAMPLE, _PIECE = 1 << 13, 1 << 20  # elements
# An estimate stands if the true peak is below this, which even 8-bit codes may multiply.
_MODEST = 255.0


class WeightPeaks:
    """Estimates the peaks of host arrays from a sample, and scans them while they are uploaded.

    A peak is kept for as long as the packed weights are, so later traces look at none again.
    """

    def __init__(self, device: Device, shared: Constants) -> None:
        self._device, self._shared = device, shared
        self._entries: dict[Node, Folded] = {}
        self._estimates: dict[Folded, tuple[float, Future[float]]] = {}
        self._scanner = ThreadPoolExecutor(1, "vkengine-scan")  # Its thread ends with this object.

    def __call__(self, node: Node) -> float:
        if 0 in node.shape:
            return 0.0
        if isinstance(node.primitive, Reshape | Permute | Broadcast | Concat):
            return float(np.max([self(source) for source in node.inputs]))
        for constant in ordered([node], self._entries):
            self._entries[constant] = entry_of(constant, self._entries, self._shared)
        if (entry := self._entries[node]) in self._estimates:
            return self._estimates[entry][0]
        if entry.peak is not None:
            return entry.peak
        if not isinstance(node.primitive, Literal):
            entry.peak = self._on_device(node)
            return entry.peak
        flat = _flattened(node.primitive.array.value)
        estimate = _on_host(flat[:_SAMPLE])
        if flat.size > _SAMPLE and estimate and fits_half(estimate):
            self._estimates[entry] = estimate, self._scanner.submit(_on_host, flat)
            return estimate
        entry.peak = _on_host(flat)
        return entry.peak

    def were_right(self) -> bool:
        """Wait for the scans. If one has found far more than its estimate, ask for all again."""
        estimates, self._estimates = self._estimates, {}
        for entry, (estimate, scan) in estimates.items():
            entry.peak = estimate if scan.result() <= _MODEST else scan.result()
        return all(entry.peak == estimate for entry, (estimate, _) in estimates.items())

    def _on_device(self, node: Node) -> float:
        everywhere = tuple(range(len(node.shape)))
        peak = node.derive(Reduce("max", everywhere), operation(node, "abs", node))
        (tensor,) = eager.evaluate(self._device, [peak], {})
        return float(eager.read(self._device, tensor).item())


def _flattened(array: NDArray[Any]) -> NDArray[Any]:
    """In any order, and without a copy if it is only transposed."""
    by_stride = np.argsort(array.strides)[::-1]
    return contiguous(array.transpose(by_stride)).reshape(-1)


def _on_host(flat: NDArray[Any]) -> float:
    file, peaks = file_behind(flat), [0.0]
    buffer = np.empty(min(_PIECE, flat.size), flat.dtype)
    for start in range(0, flat.size, _PIECE):
        piece = flat[start : start + _PIECE]
        if file is not None:
            file.copy(buffer[: piece.size].view(np.uint8), piece.view(np.uint8))
            piece = buffer[: piece.size]
        if is_half(piece.dtype):  # Their bits order their magnitudes, and compare far faster.
            peaks.append((piece.view(np.uint16) & 0x7FFF).max().view(piece.dtype).item())
        else:
            peaks += piece.max(), -piece.min()
    return float(np.max(peaks))
