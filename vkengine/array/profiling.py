"""`profile`: how long each kernel takes on the GPU."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from vkengine.core.errors import InputError
from vkengine.runtime.commands.timestamps import Stopwatch, Timing
from vkengine.runtime.engine import Device, as_device

_ROWS_SHOWN = 20


class Profile:
    """`kernels` lists each dispatch once the `with` block has ended.

    Each has a `name`, the model's `node`, its `start` and `seconds`, its `flops` and its `bytes`.
    """

    def __init__(self) -> None:
        self.kernels: list[Timing] = []

    def __str__(self) -> str:
        """Totals by kernel, and then the slowest dispatches."""
        by_name: dict[str, list[Timing]] = {}
        for kernel in self.kernels:
            by_name.setdefault(kernel.name, []).append(kernel)
        slowest = sorted(self.kernels, key=lambda kernel: -kernel.seconds)[:_ROWS_SHOWN]
        sections = [
            sorted(by_name.items(), key=lambda item: -_seconds(item[1])),
            [("total", self.kernels)],
            [(f"{kernel.name} {kernel.node}", [kernel]) for kernel in slowest],
        ]
        width = max(len(title) for section in sections for title, _ in section) + 1
        lines = [f"{'kernel':{width}} calls         µs  share     GB/s  TFLOP/s"]
        for section in sections:
            lines += ["", *(f"{title:{width}} {self._figures(group)}" for title, group in section)]
        return "\n".join(lines)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a trace for Perfetto or `chrome://tracing`.

        >>> with vke.profile() as report:
        ...     y = vke.ones(1000)
        >>> report.save("trace.json")
        """
        events = [
            {
                "name": kernel.name,
                "ph": "X",
                "pid": 0,
                "tid": 0,
                "ts": kernel.start * 1e6,
                "dur": kernel.seconds * 1e6,
                "args": {"node": kernel.node, "flops": kernel.flops, "bytes": kernel.bytes},
            }
            for kernel in self.kernels
        ]
        Path(path).write_text(json.dumps({"traceEvents": events}), encoding="utf-8")

    def _figures(self, group: list[Timing]) -> str:
        seconds = _seconds(group)
        share = seconds / (_seconds(self.kernels) or 1)
        bandwidth = sum(kernel.bytes for kernel in group) / (seconds or 1) / 1e9
        rate = sum(kernel.flops for kernel in group) / (seconds or 1) / 1e12
        return f"{len(group):5} {seconds * 1e6:10.1f} {share:6.1%} {bandwidth:8.1f} {rate:8.2f}"


def _seconds(kernels: list[Timing]) -> float:
    return sum(kernel.seconds for kernel in kernels)


@contextmanager
def profile(device: Device | None = None) -> Iterator[Profile]:
    """Time every kernel that the block runs on a device. Kernels run one at a time meanwhile.

    The block gets a `Profile`, which is filled when the block ends: print it for a table, read its
    `kernels`, or `save` it as a trace.

    >>> x = vke.ones(1000)
    >>> with vke.profile() as report:
    ...     y = x + x
    >>> len(report.kernels)
    1
    """
    device = as_device(device)
    result, stopwatch = Profile(), Stopwatch(device.context)
    with device.context.lock:
        if device.stream.stopwatch is not None:
            raise InputError(f"{device} is already being profiled.")
        device.stream.stopwatch = stopwatch
    try:
        yield result
    finally:
        with device.context.lock:
            device.stream.stopwatch = None
        device.synchronize()
        result.kernels = stopwatch.finish()
