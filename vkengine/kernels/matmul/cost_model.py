"""Which tile should be fastest for a product, by a model of its time on one compute unit."""

from functools import lru_cache
from typing import NamedTuple

from vkengine.core.integers import ceil_div
from vkengine.kernels.matmul.tiles import (
    CHUNK_BYTES,
    COOPMAT,
    DIRECT,
    DOTS,
    HALVES,
    OUTER,
    OUTER_PRODUCTS,
    TILED,
    Problem,
    Tile,
    candidates,
    first_suitable,
)
from vkengine.runtime.device.info import DeviceInfo, Limits


class _Costs(NamedTuple):
    """Nanoseconds on one compute unit, fitted to an H100. Only their ratios matter."""

    launch: float
    product: float  # for each multiplication
    operand: float  # for each element loaded
    result: float  # for each result of each slice
    step: float  # the latency of one step along the sum
    wave: float = 0  # the latency of filling a compute unit anew
    row: float = 0  # the latency of storing each row of a part
    read: float = 0  # for each element that an invocation reads from shared memory


_COSTS = {
    COOPMAT: _Costs(2370, product=0.00041, operand=0.01, result=0.075, step=214, wave=540, row=15),
    TILED: _Costs(2130, product=0.0057, operand=0.036, result=0.12, step=224, wave=716),
    DIRECT: _Costs(3000, product=0.009, operand=0.004, result=0.14, step=880),
    OUTER: _Costs(2400, product=0.0043, operand=0, result=0.047, step=320, row=75, read=0.0042),
    HALVES: _Costs(1000, product=0.0033, operand=0.0083, result=0, step=130, row=273, read=0.0006),
    DOTS: _Costs(800, product=0.0015, operand=0.007, result=0.074, step=168, read=0.0021),
}
# For each quantized weight that a workgroup expands, which favours tall tiles. The costs of `DOTS`
# include it, and on matrix units it changes no choice by much.
_EXPANDING = {TILED: 0.08, DIRECT: 0.03, OUTER: 0.03, HALVES: 0.025}
REGISTERS_PER_UNIT = 65536
_THREADS_PER_UNIT = 2048


class _Price(NamedTuple):
    """The part of an estimate that a new number of rows or columns does not change."""

    tile: Tile
    units: int
    resident: int  # workgroups on one compute unit
    launch: float
    work: float  # of each workgroup
    latency: float  # of each wave

    def of(self, problem: Problem) -> float:
        groups = ceil_div(self.tile.groups(problem), self.units)
        return self.launch + groups * self.work + ceil_div(groups, self.resident) * self.latency


def choose(info: DeviceInfo, problem: Problem) -> Tile:
    """The tile that should be fastest, going by the device's limits alone."""
    if info.kind == "software":
        return first_suitable(info, problem)
    prices = _prices(
        info, problem.on_matrix_units, problem.arithmetic, problem.depth, problem.has_codes
    )
    return min(prices, key=lambda price: price.of(problem)).tile


def estimate(tile: Tile, problem: Problem, limits: Limits) -> float:
    """The time of the busiest compute unit. Workgroups that fit in it together share latency."""
    return _price(tile, problem.depth, problem.has_codes, limits).of(problem)


@lru_cache(maxsize=1024)
def _prices(
    info: DeviceInfo, on_matrix_units: bool, arithmetic: str, depth: int, has_codes: bool
) -> list[_Price]:
    usable = candidates(info, on_matrix_units, arithmetic)
    return [_price(tile, depth, has_codes, info.limits) for tile in usable]


def _price(tile: Tile, depth: int, has_codes: bool, limits: Limits) -> _Price:
    costs, threads = _COSTS[tile.shader], tile.threads(limits)
    steps = ceil_div(depth, tile.depth)
    results = tile.rows * tile.columns
    operands = (tile.rows + tile.columns) * tile.depth
    in_registers = REGISTERS_PER_UNIT // _registers(tile, threads)
    # NVIDIA's driver gives a whole compute unit only the shared memory of one largest workgroup.
    in_shared = limits.shared_bytes // (tile.shared_chunks(limits) * CHUNK_BYTES)
    resident = min(in_registers, _THREADS_PER_UNIT // threads, in_shared) or 1
    product = costs.product + costs.read * (1 / tile.part_rows + 1 / tile.part_columns)
    step = product * results * tile.depth + costs.operand * operands
    if has_codes:
        step += _EXPANDING.get(tile.shader, 0) * tile.columns * tile.depth
    work = steps * step + costs.result * results * tile.slices
    latency = steps * costs.step + costs.wave + tile.part_rows * costs.row
    return _Price(tile, limits.compute_units, resident, costs.launch, work, latency)


def _registers(tile: Tile, threads: int) -> int:
    """What a workgroup needs for its sums, for operands on their way, and for all else."""
    sums = tile.rows * tile.columns * tile.slices
    if tile.shader == COOPMAT:
        strips = tile.rows // tile.part_rows * tile.columns  # for two steps, two to a register
        return sums + (tile.rows // 2 + strips) * tile.depth + 48 * threads
    if tile.shader in OUTER_PRODUCTS:
        return tile.registers(threads) * threads
    operands = (tile.rows + tile.columns) * tile.depth if tile.shader == TILED else 0
    return sums + operands + 64 * threads
