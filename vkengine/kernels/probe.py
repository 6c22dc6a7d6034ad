"""What only running a shader can tell about a device's cooperative matrices."""

import logging
import random
import weakref
from collections.abc import Callable
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkengine.core.dtypes import FLOAT16, FLOAT32, INT32, DType, bfloat16
from vkengine.core.errors import CompilerError
from vkengine.kernels.attention.dense import attend
from vkengine.kernels.attention.scoring import Scoring
from vkengine.kernels.common import fragment_layout
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.matmul.matrices import matmul
from vkengine.kernels.matmul.tiles import fragment_constants
from vkengine.kernels.quantized.integers import integer_matmul
from vkengine.runtime.device import quirks
from vkengine.runtime.engine import Device
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

_PROBED = fragment_layout.MOST_HELD + 1
_ATTENTION_ERROR = 0.01  # A few roundings to float16 of values below 4; a misplaced one gives ~1.


class MatrixUnits:
    """Each question is put to the device when a kernel first asks it.

    Some drivers advertise cooperative matrices, and then get them wrong or cannot compile them.
    Kernels then take their plainer paths, and a warning says so.
    """

    def __init__(self, device: Device) -> None:
        self._device: Device = weakref.proxy(device)

    @cached_property
    def trusted(self) -> bool:
        return self._passes("The matrix units", partial(self._multiplies, FLOAT16))

    @cached_property
    def bfloat16_trusted(self) -> bool:
        return self._passes("The bfloat16 matrix units", partial(self._multiplies, bfloat16()))

    @cached_property
    def int8_trusted(self) -> bool:
        return self._passes("The int8 matrix units", self._multiplies_bytes)

    @cached_property
    def arrangement(self) -> fragment_layout.Arrangement | None:
        """None unless attention works on the matrix units."""
        limits = self._device.info.limits
        if not limits.has_half_sums or self._places is None:
            return None
        found = fragment_layout.describe(self._places, limits)
        if found is None or quirks.is_proven(self._device.context.adapter.chip):
            return found
        works = self._passes("For attention, the matrix units", partial(self._attends, found))
        return found if works else None

    @cached_property
    def right_columns(self) -> fragment_layout.RightColumns | None:
        return None if self._places is None else fragment_layout.describe_right(self._places[2])

    @cached_property
    def _places(self) -> NDArray[Any] | None:
        info, inspector = self._device.info, self._device.context.inspector
        if inspector and inspector.fragment_places:
            return inspector.fragment_places(info)
        builder, threads = self._trusting_builder(), info.limits.subgroup_size
        places = builder.empty((3, threads, _PROBED), FLOAT32)
        sizes = {"THREADS": threads, "MOST_HELD": _PROBED, **fragment_constants(info.limits)}
        builder.emit(Dispatch("locate_elements", 1, {"y": places}, sizes))
        try:
            return self._run(builder, places)
        except CompilerError as error:
            self._warn("For attention and quantized weights, the matrix units", str(error))
            return None

    def _multiplies(self, dtype: DType) -> bool:
        small = (_noise() // 16).astype(FLOAT32)  # Sums are exact.
        a, b = small.astype(dtype)
        builder = self._trusting_builder()
        result = builder.empty(a.shape, FLOAT32)
        matmul(builder, builder.upload(a), builder.upload(b).permute((1, 0)), result)
        return np.array_equal(self._run(builder, result), small[0] @ small[1].T)

    def _multiplies_bytes(self) -> bool:
        a, b = _noise()
        builder = self._trusting_builder()
        result, zero = builder.empty(a.shape, INT32), builder.upload(np.zeros((), a.dtype))
        operands = builder.upload(a), builder.upload(b).permute((1, 0))
        integer_matmul(builder, *operands, result, None, [zero] * 3)
        return np.array_equal(self._run(builder, result), a.astype(INT32) @ b.T)

    def _attends(self, arrangement: fragment_layout.Arrangement) -> bool:
        """Over several blocks of keys, of which the last is cut short."""
        q, k, v = (_noise().reshape(-1, 16)[: 3 * 75].reshape(3, 1, 75, 16) / 32).astype(FLOAT32)
        builder = self._trusting_builder(arrangement)
        result, scale = builder.empty(q.shape, FLOAT16), 0.125
        query, key, value = (builder.upload(x.astype(FLOAT16)) for x in (q, k, v))
        attend(builder, query, key, value, [], result, Scoring(scale, 0.0), half=True)
        weights = np.exp(scale * q @ k.mT)
        expected = weights @ v / weights.sum(-1, keepdims=True)
        return np.allclose(self._run(builder, result), expected, rtol=0, atol=_ATTENTION_ERROR)

    def _passes(self, units: str, check: Callable[[], bool]) -> bool:
        try:
            if check() or self._device.context.runs_nothing:
                return True
            self._warn(units, "they give wrong results.")
        except CompilerError as error:
            self._warn(units, str(error))
        return False

    def _warn(self, units: str, problem: str) -> None:
        log = logging.getLogger("vkengine")
        log.warning("%s of %s are not used: %s", units, self._device.name, problem)

    def _trusting_builder(
        self, arrangement: fragment_layout.Arrangement | None = None
    ) -> KernelBuilder:
        device = self._device
        trusting: Any = SimpleNamespace(
            trusted=True, bfloat16_trusted=True, int8_trusted=True, arrangement=arrangement
        )
        return KernelBuilder(device.info, device.pool.allocate, device.transfers, trusting)

    def _run(self, builder: KernelBuilder, result: Tensor) -> NDArray[Any]:
        self._device.stream.enqueue(builder.dispatches)
        return self._device.transfers.download(result)


def _noise() -> NDArray[np.int8]:
    """Two square matrices. Importing `numpy.random` would take longer than a whole check."""
    return np.frombuffer(random.Random(0).randbytes(2 * 64 * 64), np.int8).reshape(2, 64, 64)
