"""How a matrix product is divided among workgroups, and the tiles that a device can use."""

from functools import cache
from typing import NamedTuple

from vkengine.core.integers import ceil_div
from vkengine.runtime.device import quirks
from vkengine.runtime.device.info import DeviceInfo, Limits

COOPMAT, TILED, DIRECT = "matmul_coopmat", "matmul_tiled", "matmul_direct"
OUTER, HALVES, DOTS = OUTER_PRODUCTS = "matmul_outer", "matmul_halves", "block_dots"
CHUNK_BYTES = 16
_CHUNKS = {COOPMAT: 8, TILED: 4, DIRECT: 4, OUTER: 4, HALVES: 8, DOTS: 16}  # elements in one load
_SPARE_REGISTERS = 40  # Intel's compiler needs this many more than NVIDIA's.

# The cheapest arithmetic that a product without matrix units allows, and the shaders for each.
SINGLES, PAIRS, BYTES = "float32", "float16 pairs", "bytes"
_IN_FLOAT32 = (OUTER, TILED, DIRECT)
_SHADERS = {SINGLES: _IN_FLOAT32, PAIRS: (HALVES, *_IN_FLOAT32), BYTES: (DOTS,)}


class Problem(NamedTuple):
    batch: int
    rows: int
    columns: int
    depth: int
    on_matrix_units: bool
    arithmetic: str = SINGLES
    has_codes: bool = False  # whether the weights are quantized in blocks


class Tile(NamedTuple):
    """A workgroup's share of the result, and how it is divided further; see the shaders."""

    shader: str
    rows: int
    columns: int
    depth: int
    part_rows: int
    part_columns: int
    slices: int = 1
    stages: int = 1

    @property
    def chunk(self) -> int:
        return _CHUNKS[self.shader]

    def threads(self, limits: Limits) -> int:
        parts = self.rows // self.part_rows * (self.columns // self.part_columns) * self.slices
        return parts * limits.subgroup_size if self.shader == COOPMAT else parts

    def shared_chunks(self, limits: Limits) -> int:
        """Shared memory holds the operands during the sum, and partial results after it."""
        if self.shader in OUTER_PRODUCTS:
            chunks, words = self.depth // self.chunk, 5 if self.shader == DOTS else 4
            step = chunks * (words * (self.rows + self.columns) // 4 + ceil_div(8, chunks))
            return max(step, 4 * self.threads(limits) * (self.slices > 1))
        line = self.depth // self.chunk + 1
        if self.shader == COOPMAT and limits.matrix_shape:
            band = limits.matrix_shape[0] * (self.part_columns // 4 + 2)
            bands = band * self.threads(limits) // limits.subgroup_size
            return max(self.stages * self.rows * line, bands)
        operands = (self.rows + self.columns) * line
        results = self.rows * self.columns // 4 * self.slices if self.slices > 1 else 1
        return results if self.shader == DIRECT else max(operands, results)

    def registers(self, threads: int) -> int:
        """What an invocation takes on NVIDIA's compiler, if its operands pass through them."""
        sums = self.part_rows * self.part_columns * (2 if self.shader in (HALVES, DOTS) else 1)
        loads = ceil_div((self.rows + self.columns) * self.depth // self.chunk, threads)
        return sums + 6 * loads + (64 if self.shader == HALVES else 36)

    def fits(self, limits: Limits) -> bool:
        threads = self.threads(limits)
        lines, uneven = divmod(threads, self.depth // self.chunk)
        if self.shader == COOPMAT:
            assert limits.matrix_shape is not None
            deep = self.depth // self.slices // limits.matrix_shape[2]
            stores_evenly = self.slices * limits.subgroup_size >= self.part_columns // 4
            divides = not uneven and stores_evenly and deep in (1, 2, 4)
        elif self.shader in OUTER_PRODUCTS:
            divides = not uneven
        else:
            divides = self.shader == DIRECT or not (
                uneven or self.rows % lines or self.columns % lines
            )
        is_staged = self.shader in (TILED, *OUTER_PRODUCTS)
        return (
            divides
            and not (is_staged and self.registers(threads) + _SPARE_REGISTERS > limits.registers)
            and threads <= limits.invocations
            and self.shared_chunks(limits) * CHUNK_BYTES <= limits.shared_bytes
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
            constants["PART_COLUMNS"] = self.part_columns
        if self.shader == COOPMAT:
            constants |= {"STAGES": self.stages, **strip_constants(limits)}
        return constants


def fragment_constants(limits: Limits) -> dict[str, int]:
    names = ("FRAGMENT_ROWS", "FRAGMENT_COLUMNS", "FRAGMENT_DEPTH")
    return dict(zip(names, limits.matrix_shape or (), strict=True))


def strip_constants(limits: Limits) -> dict[str, int]:
    constants = fragment_constants(limits)
    elements = constants["FRAGMENT_COLUMNS"] * constants["FRAGMENT_DEPTH"]
    return constants | {"CHUNK_FOR_EACH": elements == 8 * limits.subgroup_size}


# Each is the fastest for some common problem. They run from few large workgroups to many small.
_GPU_TILES = (
    Tile(COOPMAT, rows=128, columns=256, depth=64, part_rows=128, part_columns=32, stages=2),
    Tile(COOPMAT, rows=96, columns=192, depth=32, part_rows=96, part_columns=48, stages=2),
    Tile(COOPMAT, rows=64, columns=256, depth=32, part_rows=64, part_columns=64, stages=2),
    Tile(COOPMAT, rows=64, columns=192, depth=64, part_rows=64, part_columns=48, stages=2),
    Tile(COOPMAT, rows=48, columns=256, depth=32, part_rows=48, part_columns=64, stages=2),
    Tile(COOPMAT, rows=96, columns=128, depth=64, part_rows=96, part_columns=32),
    Tile(COOPMAT, rows=80, columns=128, depth=64, part_rows=80, part_columns=32),
    Tile(COOPMAT, rows=64, columns=128, depth=64, part_rows=64, part_columns=32, stages=2),
    Tile(COOPMAT, rows=64, columns=128, depth=32, part_rows=64, part_columns=32, stages=2),
    Tile(COOPMAT, rows=48, columns=128, depth=64, part_rows=48, part_columns=32, stages=2),
    Tile(COOPMAT, rows=48, columns=128, depth=128, part_rows=48, part_columns=32, slices=2),
    Tile(COOPMAT, rows=64, columns=96, depth=16, part_rows=64, part_columns=32),
    Tile(COOPMAT, rows=64, columns=64, depth=64, part_rows=64, part_columns=32),
    Tile(COOPMAT, rows=64, columns=32, depth=32, part_rows=32, part_columns=32),
    Tile(COOPMAT, rows=32, columns=64, depth=128, part_rows=32, part_columns=32, slices=2),
    Tile(COOPMAT, rows=32, columns=64, depth=256, part_rows=32, part_columns=32, slices=4),
    Tile(COOPMAT, rows=16, columns=48, depth=512, part_rows=16, part_columns=48, slices=8),
    Tile(COOPMAT, rows=16, columns=32, depth=256, part_rows=16, part_columns=32, slices=4),
    Tile(COOPMAT, rows=16, columns=16, depth=512, part_rows=16, part_columns=16, slices=8),
    Tile(COOPMAT, rows=16, columns=16, depth=1024, part_rows=16, part_columns=16, slices=16),
    Tile(HALVES, rows=64, columns=64, depth=32, part_rows=8, part_columns=4),
    Tile(HALVES, rows=128, columns=32, depth=32, part_rows=8, part_columns=4),
    Tile(HALVES, rows=64, columns=64, depth=64, part_rows=4, part_columns=4),
    Tile(HALVES, rows=128, columns=32, depth=64, part_rows=4, part_columns=4),
    Tile(HALVES, rows=64, columns=64, depth=32, part_rows=4, part_columns=4),
    Tile(HALVES, rows=32, columns=64, depth=64, part_rows=4, part_columns=4, slices=2),
    Tile(HALVES, rows=32, columns=32, depth=128, part_rows=4, part_columns=4, slices=4),
    Tile(DOTS, rows=64, columns=64, depth=64, part_rows=4, part_columns=4),
    Tile(DOTS, rows=32, columns=32, depth=128, part_rows=4, part_columns=4, slices=4),
    Tile(OUTER, rows=64, columns=64, depth=16, part_rows=8, part_columns=8, slices=2),
    Tile(OUTER, rows=64, columns=64, depth=32, part_rows=8, part_columns=8, slices=4),
    Tile(OUTER, rows=64, columns=64, depth=16, part_rows=8, part_columns=4),
    Tile(OUTER, rows=128, columns=32, depth=16, part_rows=8, part_columns=4),
    Tile(OUTER, rows=64, columns=64, depth=16, part_rows=4, part_columns=4),
    Tile(OUTER, rows=64, columns=32, depth=32, part_rows=8, part_columns=4, slices=4),
    Tile(TILED, rows=32, columns=32, depth=32, part_rows=4, part_columns=4, slices=2),
    Tile(TILED, rows=32, columns=32, depth=64, part_rows=4, part_columns=4, slices=4),
    Tile(TILED, rows=16, columns=32, depth=128, part_rows=4, part_columns=4, slices=4),
    Tile(DIRECT, rows=4, columns=8, depth=512, part_rows=4, part_columns=4, slices=64),
    Tile(DIRECT, rows=1, columns=16, depth=256, part_rows=1, part_columns=4, slices=32),
    Tile(DIRECT, rows=1, columns=4, depth=1024, part_rows=1, part_columns=4, slices=128),
)
# For matrix units with 128 registers, where all but the smallest of those parts would spill.
_LEAN_TILES = (
    Tile(COOPMAT, rows=128, columns=64, depth=16, part_rows=32, part_columns=16, stages=2),
    Tile(COOPMAT, rows=64, columns=128, depth=16, part_rows=32, part_columns=16, stages=2),
    Tile(COOPMAT, rows=64, columns=64, depth=32, part_rows=16, part_columns=16, stages=2),
    Tile(COOPMAT, rows=32, columns=32, depth=64, part_rows=16, part_columns=16, slices=2),
    Tile(COOPMAT, rows=16, columns=32, depth=128, part_rows=16, part_columns=16, slices=8),
)
# On lavapipe, each is twice as fast as the tile after it but slower to compile, so it needs weights
# of some size.
_FOUR_FRAGMENTS = Tile(COOPMAT, 32, 32, depth=16, part_rows=16, part_columns=16, slices=2)
_SHARED_ROWS = Tile(DIRECT, rows=12, columns=32, depth=4, part_rows=12, part_columns=4)
_FEWEST_WEIGHTS = {_FOUR_FRAGMENTS: 2**15, _SHARED_ROWS: 2**12}
# Software drivers take up to minutes to compile the unrolled loops of the tiles above. These
# are in order of preference.
_SOFTWARE_TILES = (
    _FOUR_FRAGMENTS,
    Tile(COOPMAT, rows=16, columns=16, depth=16, part_rows=8, part_columns=8, slices=2),
    _SHARED_ROWS,
    Tile(DIRECT, rows=32, columns=32, depth=4, part_rows=4, part_columns=4),
    Tile(TILED, rows=32, columns=32, depth=16, part_rows=4, part_columns=4, slices=2),
    Tile(DIRECT, rows=1, columns=32, depth=32, part_rows=1, part_columns=4, slices=8),
    Tile(DIRECT, rows=4, columns=4, depth=4, part_rows=4, part_columns=4),
    Tile(DIRECT, rows=1, columns=4, depth=1024, part_rows=1, part_columns=4, slices=128),
    Tile(DOTS, rows=16, columns=16, depth=64, part_rows=4, part_columns=4, slices=2),
)


@cache
def candidates(info: DeviceInfo, on_matrix_units: bool, arithmetic: str = SINGLES) -> list[Tile]:
    tiles = _SOFTWARE_TILES if info.kind == "software" else _GPU_TILES
    if on_matrix_units and info.limits.registers <= 128:
        return [tile for tile in _LEAN_TILES if tile.fits(info.limits)]
    shaders = (COOPMAT,) if on_matrix_units else _SHADERS[arithmetic]
    return [tile for tile in tiles if tile.shader in shaders and tile.fits(info.limits)]


def first_suitable(info: DeviceInfo, problem: Problem) -> Tile:
    """The tile for a software driver, whose speed the cost model does not describe."""
    usable = candidates(info, problem.on_matrix_units, problem.arithmetic)
    for tile in usable:
        if problem.columns * problem.depth < _FEWEST_WEIGHTS.get(tile, 0):
            continue
        well_filled = tile.rows <= 8 * problem.rows and tile.columns <= 8 * problem.columns
        if well_filled and problem.depth <= tile.depth * quirks.most_loop_turns(info):
            return tile
    return usable[-1]
