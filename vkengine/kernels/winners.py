"""The tiles that tuning found fastest on a device, kept in the cache folder."""

import contextlib
import hashlib
import json
import os
from collections.abc import Callable
from functools import cache

from vkengine import toolchain
from vkengine.kernels.tiles import Problem, Tile, candidates
from vkengine.runtime.info import DeviceInfo
from vkengine.runtime.work import Dispatch


class Winners:
    def __init__(self, info: DeviceInfo) -> None:
        identity = f"{info.name} {info.driver} {sorted(info.features)}".encode()
        self._path = (
            toolchain.cache_dir() / "tiles" / f"{hashlib.sha256(identity).hexdigest()}.json"
        )
        self.tiles: dict[Problem, Tile] = {}
        # While tuning, this collects each product that is planned, with a way to retile it.
        self.seen: dict[Problem, Callable[[Tile], Dispatch]] | None = None
        with contextlib.suppress(OSError, ValueError, TypeError):
            for stored_problem, stored_tile in json.loads(self._path.read_bytes()):
                problem, tile = Problem(*stored_problem), Tile(*stored_tile)
                if tile in candidates(info, problem.on_matrix_units):  # It may be out of date.
                    self.tiles[problem] = tile

    def save(self) -> None:
        partial = self._path.with_suffix(f".{os.getpid()}.partial")
        self._path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_text(json.dumps(list(self.tiles.items())))
        partial.replace(self._path)


@cache
def of(info: DeviceInfo) -> Winners:
    return Winners(info)
