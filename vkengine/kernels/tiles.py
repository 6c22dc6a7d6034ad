"""How a matrix product is divided among workgroups, and the choice that suits a device."""

from functools import cache, lru_cache
from typing import NamedTuple

from vkengine.core.integers import ceil_div
from vkengine.runtime.info import Limits

COOPMAT, TILED, DIRECT = "product_coopmat", "product_tiled", "product_direct"
_CHUNK_BYTES = 16


class Problem(NamedTuple):
    batch: int
    rows: int
    columns: int
    depth: int
    on_matrix_units: bool


class Tile(NamedTuple):
    """A workgroup's share of the result, and how it is divided further; see the shaders."""

    shader: str
    rows: int
    columns: int
    depth: int
    part_rows: int
    part_columns: int
    slices: int = 1
    buffers: int = 1

    @property
    def chunk(self) -> int:
        return 8 if self.shader == COOPMAT else 4

    def threads(self, limits: Limits) -> int:
        parts = self.rows // self.part_rows * (self.columns // self.part_columns) * self.slices
        return parts * limits.subgroup_size if self.shader == COOPMAT else parts

    def shared_chunks(self, limits: Limits) -> int:
        """Shared memory holds the operands during the sum, and partial results after it."""
        operands = self.buffers * (self.rows + self.columns) * (self.depth // self.chunk + 1)
        if self.shader == COOPMAT and limits.matrix_shape:
            strip = limits.matrix_shape[0] * (self.part_columns // 4 + 2)
            return max(operands, strip * self.threads(limits) // limits.subgroup_size)
        results = self.rows * self.columns // 4 * self.slices if self.slices > 1 else 1
        return results if self.shader == DIRECT else max(operands, results)

    def fits(self, limits: Limits) -> bool:
        threads = self.threads(limits)
        lines, uneven = divmod(threads, self.depth // self.chunk)
        loads_evenly = not (uneven or self.rows % lines or self.columns % lines)
        return (
            (self.shader == DIRECT or loads_evenly)
            and threads <= limits.invocations
            and self.shared_chunks(limits) * _CHUNK_BYTES <= limits.shared_bytes
        )

    def groups(self, problem: Problem) -> int:
        down, across = ceil_div(problem.rows, self.rows), ceil_div(problem.columns, self.columns)
        return problem.batch * down * across

    def constants(self, limits: Limits) -> dict[str, int]:
        constants = {
            "THREADS": self.threads(limits),
            "TILE_ROWS": self.rows,
            "TILE_COLUMNS": self.columns,
            "TILE_DEPTH": self.depth,
            "PART_ROWS": self.part_rows,
            "SLICES": self.slices,
            "SHARED_CHUNKS": self.shared_chunks(limits),
        }
        if self.shader != DIRECT:
            constants |= {"PART_COLUMNS": self.part_columns, "BUFFERS": self.buffers}
        return constants | (fragment_constants(limits) if self.shader == COOPMAT else {})


def fragment_constants(limits: Limits) -> dict[str, int]:
    names = ("FRAGMENT_ROWS", "FRAGMENT_COLUMNS", "FRAGMENT_DEPTH")
    return dict(zip(names, limits.matrix_shape or (), strict=True))


TILES = (
    Tile(COOPMAT, rows=32, columns=32, depth=32, part_rows=16, part_columns=16),
    Tile(TILED, rows=32, columns=32, depth=16, part_rows=4, part_columns=4),
    Tile(DIRECT, rows=1, columns=16, depth=256, part_rows=1, part_columns=4, slices=32),
)


@cache
def candidates(limits: Limits, on_matrix_units: bool) -> list[Tile]:
    unusable = TILED if on_matrix_units else COOPMAT
    return [tile for tile in TILES if tile.shader != unusable and tile.fits(limits)]


@lru_cache(maxsize=4096)
def choose(limits: Limits, problem: Problem) -> Tile:
    return candidates(limits, problem.on_matrix_units)[problem.rows < 4]
