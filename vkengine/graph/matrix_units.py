"""What only running a shader can tell about a device's cooperative matrices."""

import logging
import random
import weakref
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkengine.core.dtypes import FLOAT16, FLOAT32
from vkengine.kernels import elements
from vkengine.kernels.matmul import matmul
from vkengine.kernels.plan import Plan
from vkengine.kernels.tiles import fragment_constants
from vkengine.runtime.device import Device
from vkengine.runtime.tensor import Tensor
from vkengine.runtime.work import Dispatch


class MatrixUnits:
    """Each question is put to the device when a kernel first asks it."""

    def __init__(self, device: Device) -> None:
        self._device: Device = weakref.proxy(device)

    @cached_property
    def trusted(self) -> bool:
        """Some drivers advertise cooperative matrices, and then get them wrong."""
        # Importing `numpy.random` would take longer than this whole check.
        noise = np.frombuffer(random.Random(0).randbytes(2 * 64 * 64), np.int8)
        a, b = (noise // 16).reshape(2, 64, 64).astype(FLOAT16)  # Sums are exact.
        plan = self._trusting_plan()
        result = plan.empty(a.shape, FLOAT32)
        matmul(plan, plan.upload(a), plan.upload(b).permute((1, 0)), result)
        correct = np.array_equal(self._run(plan, result), a.astype(FLOAT32) @ b.T)
        if not correct:
            logging.getLogger("vkengine").warning(
                "The matrix units of %s give wrong results, so they are not used.", plan.info.name
            )
        return correct

    @cached_property
    def arrangement(self) -> elements.Arrangement | None:
        plan = self._trusting_plan()
        limits, probed = plan.info.limits, elements.MOST_HELD + 1
        places = plan.empty((2, limits.subgroup_size, probed), FLOAT32)
        sizes = {"THREADS": limits.subgroup_size, "MOST_HELD": probed, **fragment_constants(limits)}
        plan.emit(Dispatch("locate_elements", 1, {"y": places}, sizes))
        return elements.describe(self._run(plan, places), limits)

    def _trusting_plan(self) -> Plan:
        device = self._device
        trusting: Any = SimpleNamespace(trusted=True)
        return Plan(device.info, device.pool.allocate, device.transfers, trusting)

    def _run(self, plan: Plan, result: Tensor) -> NDArray[Any]:
        self._device.stream.enqueue(plan.dispatches)
        return self._device.transfers.download(result)
