"""The tile for each product on a device. Those that tuning found are kept in the cache folder."""

import contextlib
import hashlib
import json
import os
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

from vkengine import toolchain
from vkengine.core.integers import bucket
from vkengine.kernels.matmul import cost_model
from vkengine.kernels.matmul.tiles import Problem, Tile, candidates
from vkengine.runtime.device.info import DeviceInfo
from vkengine.runtime.pipelines.work import Dispatch


class TileChoices:
    def __init__(self, info: DeviceInfo) -> None:
        identity = f"{info.name} {info.driver} {sorted(info.features)}".encode()
        self._path = (
            toolchain.cache_dir() / "tiles" / f"{hashlib.sha256(identity).hexdigest()}.json"
        )
        self._default = lru_cache(maxsize=4096)(
            lambda sizes: cost_model.choose(info, Problem(*sizes))
        )
        self.tiles: dict[Problem, Tile] = {}
        # While tuning, this collects each product that is planned, with a way to retile it.
        self.seen: dict[Problem, Callable[[Tile], Dispatch]] | None = None
        with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
            for stored_problem, stored_tile in json.loads(self._path.read_bytes()):
                problem, tile = Problem(*stored_problem), Tile(*stored_tile)
                usable = candidates(info, problem.on_matrix_units, problem.arithmetic)
                if tile in usable:  # It may be out of date.
                    self.tiles[problem] = tile

    def tile(self, problem: Any) -> Tile:
        """`problem` may be a plain tuple, which is quicker to make for each new shape."""
        return self.tiles.get(problem) or self._default(problem)

    def save(self) -> None:
        unfinished = self._path.with_suffix(f".{os.getpid()}.partial")
        self._path.parent.mkdir(parents=True, exist_ok=True)
        unfinished.write_text(json.dumps(list(self.tiles.items())))
        unfinished.replace(self._path)


def nominal(problem: Problem, fixed_size: int | None) -> Problem:
    """The problem whose tile this one takes. `fixed_size` is as `KernelBuilder` has it.

    Sizes that follow a program's inputs are rounded up to a power of two. A range of shapes then
    shares its pipelines and its schedule, and a result does not depend on what ran before.
    """
    if fixed_size is None:
        return problem
    batch, rows, columns, depth = problem[:4]
    if batch == 1 and fixed_size % columns == 0:
        return problem._replace(rows=bucket(rows, fixed_size // columns))
    batch, rows, columns, depth = (bucket(size, 1) for size in (batch, rows, columns, depth))
    return problem._replace(batch=batch, rows=rows, columns=columns, depth=depth)


@cache
def of(info: DeviceInfo) -> TileChoices:
    return TileChoices(info)
