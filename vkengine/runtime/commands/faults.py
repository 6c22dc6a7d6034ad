"""Lets shaders report bad data, such as an index out of range, without any extra wait.

Each place that can fail has a flag of two words: whether it failed, and the offending number. The
flags are cleared before the work and copied out after it, all queued as one unit, so runs from
several threads cannot see each other's. The copy is read when the same thread next waits.
"""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from vkengine.core.errors import InputIndexError
from vkengine.runtime.commands.stream import Work
from vkengine.runtime.memory.blocks import Block
from vkengine.runtime.memory.pool import ALIGNMENT, Buffer
from vkengine.runtime.pipelines.work import Copy

if TYPE_CHECKING:
    from vkengine.runtime.engine import Device


class Check(NamedTuple):
    """A shader of a model's node looks for indices outside an axis of this length."""

    node: str
    length: int


class Flag:
    """Memory of its own, so that dispatches need no barrier just because each has a flag."""

    block: Block
    offset: int
    nbytes = ALIGNMENT
    version = 0


class Faults:
    """Some flags, with their memory."""

    def __init__(self, device: "Device", count: int) -> None:
        self.flags = [Flag() for _ in range(count)]
        if count:
            self._zeros = device.transfers.upload(np.zeros(count * ALIGNMENT, np.uint8)).memory
            self._memory = memory = device.pool.allocate(count * ALIGNMENT)
            for number, flag in enumerate(self.flags):
                flag.block, flag.offset = memory.block, memory.offset + number * ALIGNMENT

    def enqueue(
        self, device: "Device", work: Sequence[Work], checks: Sequence[Check], submit: bool = False
    ) -> int:
        """`Stream.enqueue`, for work that reports each of `checks` in its flag."""
        if not checks:
            return device.stream.enqueue(work, submit)
        report = device.transfers.downloads.allocate(self._memory.nbytes)
        clear = Copy(self._zeros, self._memory, report.nbytes)
        fetch = Copy(self._memory, report, report.nbytes)
        submission = device.stream.enqueue([clear, *work, fetch], submit=True)
        device.stream.check_after(submission, partial(_read, report, checks))
        return submission


def _read(report: Buffer, checks: Sequence[Check]) -> None:
    words = report.mapped.view(np.int32).reshape(len(checks), -1)
    for (node, length), (failed, index) in zip(checks, words[:, :2].tolist(), strict=True):
        if failed:
            which = f"index {index}" if abs(index) < 2**31 - 1 else "an index"
            problem = f"{which} is out of range for an axis of size {length}"
            raise InputIndexError(f"node {node!r:.200}: {problem}.")
