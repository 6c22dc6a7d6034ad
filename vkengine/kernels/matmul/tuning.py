"""The tile for each product on a device. Those that tuning found are kept in the cache folder."""

import contextlib
import hashlib
import json
import os
from collections.abc import Callable, Hashable
from functools import cache, lru_cache

from vkengine import toolchain
from vkengine.kernels.matmul import cost_model
from vkengine.kernels.matmul.tiles import Problem, Tile, candidates
from vkengine.runtime.device.info import DeviceInfo
from vkengine.runtime.pipelines.work import Dispatch

# A new pipeline stalls a run for a tenth of a second. So a product keeps a tile that it had at a
# similar size, if that should cost no more than this.
_SIMILAR = 4
_SPARE_NANOSECONDS, _SPARE_SHARE = 3000, 0.05


class Winners:
    def __init__(self, info: DeviceInfo) -> None:
        identity = f"{info.name} {info.driver} {sorted(info.features)}".encode()
        self._path = (
            toolchain.cache_dir() / "tiles" / f"{hashlib.sha256(identity).hexdigest()}.json"
        )
        self._info = info
        self._used: dict[Hashable, dict[Tile, Problem]] = {}
        # Remembered, so that the last bits of a result do not change from one run to the next.
        self._default = lru_cache(maxsize=2**14)(self._choose)
        self.tiles: dict[Problem, Tile] = {}
        # While tuning, this collects each product that is planned, with a way to retile it.
        self.seen: dict[Problem, Callable[[Tile], Dispatch]] | None = None
        with contextlib.suppress(OSError, ValueError, TypeError):
            for stored_problem, stored_tile in json.loads(self._path.read_bytes()):
                problem, tile = Problem(*stored_problem), Tile(*stored_tile)
                if tile in candidates(info, problem.on_matrix_units):  # It may be out of date.
                    self.tiles[problem] = tile

    def tile(self, problem: Problem, variant: Hashable) -> Tile:
        """`variant` is all else that selects the pipeline."""
        return self.tiles.get(problem) or self._default(problem, variant)

    def save(self) -> None:
        partial = self._path.with_suffix(f".{os.getpid()}.partial")
        self._path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_text(json.dumps(list(self.tiles.items())))
        partial.replace(self._path)

    def _choose(self, problem: Problem, variant: Hashable) -> Tile:
        best = cost_model.choose(self._info, problem)
        if self._info.kind == "software":
            return best

        def estimate(tile: Tile) -> float:
            return cost_model.estimate(tile, problem, self._info.limits)

        # Layers with other weights are other products. In a batch, any size may follow the input's.
        weights = (problem.columns, problem.depth) if problem.batch == 1 else None
        used = self._used.setdefault((variant, problem.on_matrix_units, weights), {})
        if best in used:
            return best
        size = problem.batch * problem.rows
        known = [
            tile
            for tile, earlier in list(used.items())
            if 1 / _SIMILAR <= earlier.batch * earlier.rows / size <= _SIMILAR
        ]
        nearest = min(known, key=estimate, default=best)
        if estimate(nearest) <= estimate(best) * (1 + _SPARE_SHARE) + _SPARE_NANOSECONDS:
            best = nearest
        used.setdefault(best, problem)
        return best


@cache
def of(info: DeviceInfo) -> Winners:
    return Winners(info)
