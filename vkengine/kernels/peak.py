"""A kernel that does nothing but arithmetic, to measure how much of it a device can do."""

from vkengine.core.dtypes import FLOAT32
from vkengine.core.layout import Layout
from vkengine.runtime.engine import Device
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

_THREADS, _OPERATIONS_PER_TURN, _GROUPS_PER_UNIT = 256, 512, 32
_TURNS, _TURNS_IN_SOFTWARE = 256, 4


def multiply_adds(device: Device) -> Dispatch:
    """Its `flops` are exact."""
    groups = _GROUPS_PER_UNIT * device.info.limits.compute_units
    turns = _TURNS_IN_SOFTWARE if device.info.kind == "software" else _TURNS
    count = groups * _THREADS
    y = Tensor(device.pool.allocate(count * FLOAT32.itemsize), FLOAT32, Layout.dense((count,)))
    params = {"turns": turns, "factor": 0.75, "term": 0.3}
    flops = count * turns * _OPERATIONS_PER_TURN
    return Dispatch("multiply_adds", groups, {"y": y}, {}, params, flops)
