"""Lets shaders report bad data, such as an index out of range, without any extra wait.

Each place that can fail has a flag of two words: whether it failed, and the offending number. The
flags are cleared before the work and copied out after it, all queued as one unit, so runs from
several threads cannot see each other's. The copy is read when the same thread next waits.
"""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from vkengine.core import dtypes
from vkengine.core.errors import InputIndexError
from vkengine.core.layout import Layout
from vkengine.runtime.blocks import Block
from vkengine.runtime.pool import ALIGNMENT, Buffer
from vkengine.runtime.stream import Work
from vkengine.runtime.tensor import Tensor
from vkengine.runtime.work import Copy

if TYPE_CHECKING:
    from vkengine.runtime.device import Device


class Flag:
    """Memory of its own, so that dispatches need no barrier just because each has a flag."""

    block: Block
    offset: int

    def __init__(self, node: str, length: int) -> None:
        self.node, self.length = node, length
        self.nbytes, self.version = ALIGNMENT, 0


class Faults:
    """The flags of one plan."""

    def __init__(self) -> None:
        self._flags: list[Flag] = []

    def index_flag(self, node: str, length: int) -> Tensor:
        """Where a shader of a model's node reports an index outside an axis of this length."""
        self._flags.append(Flag(node, length))
        return Tensor(self._flags[-1], dtypes.INT32, Layout.dense((2,)))

    def place(self, device: "Device") -> None:
        """Give the flags their memory, once planning is over."""
        if not self._flags:
            return
        nbytes = len(self._flags) * ALIGNMENT
        self._zeros = device.transfers.upload(np.zeros(nbytes, np.uint8)).memory
        self._memory = memory = device.pool.allocate(nbytes)
        for number, flag in enumerate(self._flags):
            flag.block, flag.offset = memory.block, memory.offset + number * ALIGNMENT

    def enqueue(self, device: "Device", work: Sequence[Work], submit: bool = False) -> int:
        """`Stream.enqueue`, for the plan's work."""
        if not self._flags:
            return device.stream.enqueue(work, submit)
        report = device.transfers.downloads.allocate(self._memory.nbytes)
        clear = Copy(self._zeros, self._memory, report.nbytes)
        fetch = Copy(self._memory, report, report.nbytes)
        submission = device.stream.enqueue([clear, *work, fetch], submit=True)
        device.stream.check_after(submission, partial(self._check, report))
        return submission

    def _check(self, report: Buffer) -> None:
        words = report.mapped.view(np.int32).reshape(len(self._flags), -1)
        for flag, (failed, index) in zip(self._flags, words[:, :2].tolist(), strict=True):
            if failed:
                which = f"index {index}" if abs(index) < 2**31 - 1 else "an index"
                problem = f"{which} is out of range for an axis of size {flag.length}"
                raise InputIndexError(f"node {flag.node!r:.200}: {problem}.")
