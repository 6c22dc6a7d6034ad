"""How a product of 8-bit integers is divided among workgroups."""

from functools import cache
from typing import NamedTuple

from vkengine.core.integers import ceil_div
from vkengine.kernels.matmul.tiles import CHUNK_BYTES, Problem
from vkengine.runtime.device.info import DeviceInfo, Limits

COOPMAT, TILED = "integer_coopmat", "integer_tiled"


class IntegerTile(NamedTuple):
    """A workgroup's share of the result, and how it is divided further; see the shaders."""

    shader: str
    rows: int
    columns: int
    depth: int
    part_rows: int
    part_columns: int = 4
    slices: int = 1

    def groups(self, problem: Problem) -> int:
        down, across = ceil_div(problem.rows, self.rows), ceil_div(problem.columns, self.columns)
        return problem.batch * down * across

    def constants(self, limits: Limits) -> dict[str, int]:
        threads = self.rows // self.part_rows * (self.columns // self.part_columns) * self.slices
        constants, spread = {}, 1
        if self.shader == COOPMAT:
            assert limits.int8_matrix_shape is not None
            names = ("FRAGMENT_ROWS", "FRAGMENT_COLUMNS", "FRAGMENT_DEPTH")
            constants = dict(zip(names, limits.int8_matrix_shape, strict=True))
            constants["PART_COLUMNS"] = self.part_columns
            threads *= limits.subgroup_size
            spread = ceil_div(CHUNK_BYTES, constants["FRAGMENT_DEPTH"])
        operands = (self.rows + self.columns) * (self.depth // CHUNK_BYTES * spread + 1)
        sums = self.slices * self.rows * (self.columns // 4 + 1)
        return constants | {
            "THREADS": threads,
            "TILE_ROWS": self.rows,
            "TILE_COLUMNS": self.columns,
            "TILE_DEPTH": self.depth,
            "PART_ROWS": self.part_rows,
            "SLICES": self.slices,
            "SHARED_CHUNKS": max(operands, sums),
        }

    def fits(self, limits: Limits) -> bool:
        sizes = self.constants(limits)
        line_sums = 4 * (self.rows + self.columns)
        return (
            self.depth // CHUNK_BYTES <= sizes["THREADS"] <= limits.invocations
            and sizes["SHARED_CHUNKS"] * CHUNK_BYTES + line_sums <= limits.shared_bytes
        )


# From few large workgroups to many small. Deep steps keep small products from waiting on loads.
_GPU_TILES = (
    IntegerTile(COOPMAT, rows=64, columns=64, depth=128, part_rows=32, part_columns=16),
    IntegerTile(COOPMAT, rows=32, columns=32, depth=256, part_rows=16, part_columns=32, slices=4),
    IntegerTile(COOPMAT, rows=16, columns=16, depth=512, part_rows=16, part_columns=16, slices=8),
    IntegerTile(TILED, rows=64, columns=64, depth=64, part_rows=4),
    IntegerTile(TILED, rows=32, columns=32, depth=128, part_rows=4, slices=4),
    IntegerTile(TILED, rows=16, columns=16, depth=256, part_rows=4, slices=16),
)
# For matrix units with 128 registers, where those would spill.
_LEAN_TILES = (
    IntegerTile(COOPMAT, rows=64, columns=64, depth=64, part_rows=16, part_columns=16),
    IntegerTile(COOPMAT, rows=32, columns=32, depth=128, part_rows=16, part_columns=16, slices=4),
    IntegerTile(COOPMAT, rows=16, columns=16, depth=256, part_rows=16, part_columns=16, slices=8),
)
# Software drivers are slow to compile the unrolled loops of the tiles above.
_SOFTWARE_TILES = (
    IntegerTile(COOPMAT, rows=32, columns=32, depth=64, part_rows=16, part_columns=16, slices=2),
    IntegerTile(COOPMAT, rows=16, columns=16, depth=32, part_rows=8, part_columns=8, slices=2),
    IntegerTile(TILED, rows=32, columns=32, depth=32, part_rows=4, slices=2),
)
_FEWEST_WEIGHTS = 2**15  # for the first of those: twice as fast, but five times as slow to compile


@cache
def candidates(info: DeviceInfo, on_matrix_units: bool) -> list[IntegerTile]:
    tiles = _SOFTWARE_TILES if info.kind == "software" else _GPU_TILES
    if on_matrix_units and info.limits.registers <= 128:
        return [tile for tile in _LEAN_TILES if tile.fits(info.limits)]
    return [t for t in tiles if (t.shader == COOPMAT) == on_matrix_units and t.fits(info.limits)]


def choose(info: DeviceInfo, problem: Problem) -> IntegerTile:
    """The largest tile that is mostly filled, and that gives most compute units a workgroup."""
    usable = candidates(info, problem.on_matrix_units) or candidates(info, False)
    if info.kind == "software" and problem.columns * problem.depth < _FEWEST_WEIGHTS:
        return usable[-1]
    for tile in usable:
        is_filled = tile.rows < 2 * problem.rows and tile.columns < 2 * problem.columns
        if is_filled and 2 * tile.groups(problem) > info.limits.compute_units:
            return tile
    return usable[-1]
