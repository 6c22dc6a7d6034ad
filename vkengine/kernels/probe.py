"""What only running a shader can tell about a device's cooperative matrices."""

import logging
import random
import weakref
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkengine.core.dtypes import FLOAT16, FLOAT32, INT32, DType, bfloat16
from vkengine.kernels.common import fragment_layout
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.matmul.matrices import matmul
from vkengine.kernels.matmul.tiles import fragment_constants
from vkengine.kernels.quantized.integers import integer_matmul
from vkengine.runtime.engine import Device
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch


class MatrixUnits:
    """Each question is put to the device when a kernel first asks it."""

    def __init__(self, device: Device) -> None:
        self._device: Device = weakref.proxy(device)
        inspector = device.context.inspector
        self._assumed_places = inspector.fragment_places if inspector else None

    @cached_property
    def trusted(self) -> bool:
        """Some drivers advertise cooperative matrices, and then get them wrong."""
        return self._multiplies("matrix units", FLOAT16)

    @cached_property
    def bfloat16_trusted(self) -> bool:
        return self._multiplies("bfloat16 matrix units", bfloat16())

    @cached_property
    def int8_trusted(self) -> bool:
        a, b = _noise()
        builder = self._trusting_plan()
        result, zero = builder.empty(a.shape, INT32), builder.upload(np.zeros((), a.dtype))
        operands = builder.upload(a), builder.upload(b).permute((1, 0))
        integer_matmul(builder, *operands, result, None, [zero] * 3)
        return self._check("int8 matrix units", builder, result, a.astype(INT32) @ b.T)

    @cached_property
    def arrangement(self) -> fragment_layout.Arrangement | None:
        return fragment_layout.describe(self._places, self._device.info.limits)

    @cached_property
    def right_columns(self) -> fragment_layout.RightColumns | None:
        return fragment_layout.describe_right(self._places[2])

    @cached_property
    def _places(self) -> NDArray[Any]:
        if self._assumed_places is not None:
            return self._assumed_places(self._device.info)
        builder = self._trusting_plan()
        limits, probed = builder.info.limits, fragment_layout.MOST_HELD + 1
        places = builder.empty((3, limits.subgroup_size, probed), FLOAT32)
        sizes = {"THREADS": limits.subgroup_size, "MOST_HELD": probed, **fragment_constants(limits)}
        builder.emit(Dispatch("locate_elements", 1, {"y": places}, sizes))
        return self._run(builder, places)

    def _multiplies(self, units: str, dtype: DType) -> bool:
        small = (_noise() // 16).astype(FLOAT32)  # Sums are exact.
        a, b = small.astype(dtype)
        builder = self._trusting_plan()
        result = builder.empty(a.shape, FLOAT32)
        matmul(builder, builder.upload(a), builder.upload(b).permute((1, 0)), result)
        return self._check(units, builder, result, small[0] @ small[1].T)

    def _trusting_plan(self) -> KernelBuilder:
        device = self._device
        trusting: Any = SimpleNamespace(trusted=True, bfloat16_trusted=True, int8_trusted=True)
        return KernelBuilder(device.info, device.pool.allocate, device.transfers, trusting)

    def _check(
        self, units: str, builder: KernelBuilder, result: Tensor, expected: NDArray[Any]
    ) -> bool:
        correct = bool(self._assumed_places) or np.array_equal(self._run(builder, result), expected)
        if not correct:
            logging.getLogger("vkengine").warning(
                "The %s of %s give wrong results, so they are not used.", units, builder.info.name
            )
        return correct

    def _run(self, builder: KernelBuilder, result: Tensor) -> NDArray[Any]:
        self._device.stream.enqueue(builder.dispatches)
        return self._device.transfers.download(result)


def _noise() -> NDArray[np.int8]:
    """Two square matrices. Importing `numpy.random` would take longer than a whole check."""
    return np.frombuffer(random.Random(0).randbytes(2 * 64 * 64), np.int8).reshape(2, 64, 64)
