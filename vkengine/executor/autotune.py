"""Times the candidate tiles of a model's products on this device, and remembers the winners."""

import dataclasses
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vkengine.core.errors import Error
from vkengine.core.integers import ceil_div
from vkengine.executor import eager
from vkengine.executor.lowering import lowering_of
from vkengine.kernels.matmul import cost_model, tiles, tuning
from vkengine.kernels.matmul.tiles import Problem, Tile
from vkengine.runtime.engine import Device
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

_HOPELESS = 4  # Tiles estimated at this many times the best are not tried.
_REPEATS = 8  # in one recording, so that the cost of submitting it does not show
_SECONDS_EACH = 0.03
_WORTHWHILE = 0.97  # A smaller gain could be noise.
_TOLERANCE = 2e-3  # Another order of summing may change the last bit of a float16.


class Tuned(NamedTuple):
    problem: Problem
    tile: Tile
    seconds: float
    default_seconds: float


def tune(
    run: Callable[[], object], device: Device, progress: Callable[[int, int], object] | None = None
) -> list[Tuned]:
    """Tune the products that `run` plans. It must compile afresh, as by opening a new session.

    `progress` is told how many products are done, and how many there are.
    """
    store, lowering = tuning.of(device.info), lowering_of(device)
    store.seen = seen = dict[Problem, Callable[[Tile], Dispatch]]()
    lowering.forget()
    try:
        run()
    finally:
        store.seen = None
    results = []
    for problem, with_tile in seen.items():
        results.append(_fastest(device, problem, with_tile))
        store.tiles[problem] = results[-1].tile
        if progress is not None:
            progress(len(results), len(seen))
    lowering.forget()
    try:
        store.save()
    except OSError as error:
        raise Error(f"the tuning results could not be saved: {error}") from None
    return results


def _fastest(device: Device, problem: Problem, with_tile: Callable[[Tile], Dispatch]) -> Tuned:
    info = device.info
    default = cost_model.choose(info, problem)
    limit = _HOPELESS * cost_model.estimate(default, problem, info.limits)
    rivals = [
        tile
        for tile in tiles.candidates(info, problem.on_matrix_units, problem.arithmetic)
        if tile != default and cost_model.estimate(tile, problem, info.limits) <= limit
    ]
    tensors = {name: _random_like(device, t) for name, t in with_tile(default).tensors.items()}

    def trial(tile: Tile) -> tuple[float, NDArray[Any]]:
        bound = tensors | {"y": _random_like(device, tensors["y"])}
        seconds = _time(device, dataclasses.replace(with_tile(tile), tensors=bound))
        result = device.transfers.download(eager.in_c_order(device, bound["y"]))
        return seconds, np.nan_to_num(result.astype(np.float64), posinf=1e38, neginf=-1e38)

    default_seconds, expected = trial(default)
    best = Tuned(problem, default, default_seconds, default_seconds)
    for tile in rivals:
        seconds, result = trial(tile)
        correct = np.linalg.norm(result - expected) <= _TOLERANCE * np.linalg.norm(expected)
        if correct and seconds < _WORTHWHILE * best.seconds:
            best = Tuned(problem, tile, seconds, default_seconds)
    return best


def _random_like(device: Device, tensor: Tensor) -> Tensor:
    count = max(ceil_div(tensor.memory.nbytes, tensor.dtype.itemsize), tensor.layout.extent()[1])
    values = np.random.default_rng(count).random(count, np.float32) - 0.5
    memory = device.transfers.upload(values.astype(tensor.dtype)).memory
    return Tensor(memory, tensor.dtype, tensor.layout)


def _time(device: Device, dispatch: Dispatch) -> float:
    recording = device.stream.record([dispatch] * _REPEATS)
    samples: list[float] = []
    while len(samples) < 2 or sum(samples) < _SECONDS_EACH:
        start = time.perf_counter()
        device.stream.wait(device.stream.enqueue([recording], submit=True))
        samples.append(time.perf_counter() - start)
    return min(samples) / _REPEATS
