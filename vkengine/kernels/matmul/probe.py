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
from vkengine.kernels.common import fragment_layout
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.matmul.matrices import matmul
from vkengine.kernels.matmul.tiles import fragment_constants
from vkengine.runtime.engine import Device
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch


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
        builder = self._trusting_plan()
        result = builder.empty(a.shape, FLOAT32)
        matmul(builder, builder.upload(a), builder.upload(b).permute((1, 0)), result)
        correct = np.array_equal(self._run(builder, result), a.astype(FLOAT32) @ b.T)
        if not correct:
            logging.getLogger("vkengine").warning(
                "The matrix units of %s give wrong results, so they are not used.",
                builder.info.name,
            )
        return correct

    @cached_property
    def arrangement(self) -> fragment_layout.Arrangement | None:
        return fragment_layout.describe(self._places, self._device.info.limits)

    @cached_property
    def right_columns(self) -> fragment_layout.RightColumns | None:
        return fragment_layout.describe_right(self._places[2])

    @cached_property
    def _places(self) -> NDArray[Any]:
        builder = self._trusting_plan()
        limits, probed = builder.info.limits, fragment_layout.MOST_HELD + 1
        places = builder.empty((3, limits.subgroup_size, probed), FLOAT32)
        sizes = {"THREADS": limits.subgroup_size, "MOST_HELD": probed, **fragment_constants(limits)}
        builder.emit(Dispatch("locate_elements", 1, {"y": places}, sizes))
        return self._run(builder, places)

    def _trusting_plan(self) -> KernelBuilder:
        device = self._device
        trusting: Any = SimpleNamespace(trusted=True)
        return KernelBuilder(device.info, device.pool.allocate, device.transfers, trusting)

    def _run(self, builder: KernelBuilder, result: Tensor) -> NDArray[Any]:
        self._device.stream.enqueue(builder.dispatches)
        return self._device.transfers.download(result)
