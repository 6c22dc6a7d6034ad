"""Reads an array without waiting for the work that is queued after it."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from vkengine.array import dispatch
from vkengine.array.array import Array
from vkengine.executor import eager
from vkengine.runtime.commands import faults
from vkengine.runtime.pipelines.work import Copy


def read_later(x: Array) -> Callable[[], NDArray[Any]]:
    """Queue a copy of a small array to the host. The result waits for that copy and returns it."""
    device = x.device
    tensor = eager.in_c_order(device, dispatch.tensor_of(x, device))
    staging = device.transfers.downloads.allocate(tensor.nbytes)
    copy = Copy(tensor.memory, staging, tensor.nbytes, tensor.layout.offset * x.dtype.itemsize)
    submission = device.stream.enqueue([copy], submit=True)

    def result() -> NDArray[Any]:
        device.stream.wait(submission)
        faults.raise_failure(tensor.reports)
        return device.transfers.unstage(staging, tensor.shape, tensor.dtype)

    return result


def raise_only_if_read(x: Array) -> None:
    """For work that may be dropped: `Device.synchronize` will not raise the errors behind `x`."""
    for report in dispatch.tensor_of(x, x.device).reports:
        report.is_heard = True
