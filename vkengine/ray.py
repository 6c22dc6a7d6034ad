"""Runs a model in Ray Data's workers, each on a device of its own."""

import contextlib
import itertools
import os
import platform
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout
from numpy.typing import NDArray

from vkengine import toolchain
from vkengine.core.errors import InputError
from vkengine.onnx.loading.files import Source
from vkengine.onnx.session import Session
from vkengine.runtime.device.info import KINDS
from vkengine.runtime.engine import Device, devices

__all__ = ["Predictor"]


class Predictor:
    """A class for `map_batches` that adds a column for each of `outputs` (by default all).

    The model is fed the columns that are named like its inputs. To work on a batch before or after
    it, override `__call__` and use `self.session`.

    `model` and `precision` are as for `Session`. Pass them to `map_batches` in
    `fn_constructor_kwargs`, and Ray makes one predictor in each worker.

    >>> from vkengine.ray import Predictor
    >>> predictor = Predictor("double.onnx")  # y = 2 * x
    >>> predictor({"x": np.float32([1, 2])})
    {'x': array([1., 2.], dtype=float32), 'y': array([2., 4.], dtype=float32)}
    """

    def __init__(
        self, model: Source, precision: str = "fp32", outputs: Sequence[str] | None = None
    ) -> None:
        device, self._claim = _own_device()
        self.session = Session(model, precision, device)
        self._outputs = list(outputs or (x.name for x in self.session.outputs))

    def __call__(self, batch: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        feeds = {x.name: batch[x.name] for x in self.session.inputs if x.name in batch}
        columns = dict(zip(self._outputs, self.session.run(self._outputs, feeds), strict=True))
        rows = len(next(iter(batch.values())))
        for name, column in columns.items():
            if column.shape[:1] != (rows,):
                raise InputError(
                    f"output {name!r} has shape {column.shape}, so it is no column for a batch of "
                    f"{rows} rows; choose among the outputs with `outputs`."
                )
        return {**batch, **columns}


def _own_device() -> tuple[Device, BaseFileLock | None]:
    """Ray parts GPUs through variables such as CUDA_VISIBLE_DEVICES, which Vulkan ignores."""
    available = devices()
    if os.environ.get("VKENGINE_DEVICE") or not available:
        return Device(), None
    best = min((info.kind for info in available), key=KINDS.index)
    peers = [info.index for info in available if info.kind == best]
    index, claim = _claim(_assigned_by_ray(peers) or peers)
    return Device(index), claim


def _assigned_by_ray(peers: list[int]) -> list[int]:
    ray = sys.modules.get("ray")
    assigned = {str(number) for number in ray.get_gpu_ids()} if ray and ray.is_initialized() else ()
    return [index for position, index in enumerate(peers) if str(position) in assigned]


def _claim(indices: list[int]) -> tuple[int, BaseFileLock]:
    """The device that the fewest workers on this machine hold, and a lock that holds it.

    The system frees the lock of a worker that dies, so its replacement takes the same device.
    """
    folder = toolchain.cache_dir() / "workers" / platform.node()  # Machines may share a cache.
    folder.mkdir(parents=True, exist_ok=True)
    places = ((index, turn) for turn in itertools.count() for index in indices)
    while True:
        index, turn = next(places)
        lock = FileLock(folder / f"{index}.{turn}", thread_local=False)
        with contextlib.suppress(Timeout):
            lock.acquire(blocking=False)
            return index, lock
