"""Convolutions whose taps share one copy of their pixels: the tiles of `conv_patches.comp`."""

from functools import lru_cache, partial
from math import isqrt, prod
from typing import Any, NamedTuple

from vkengine.core.attributes import Window
from vkengine.core.integers import bucket, ceil_div
from vkengine.core.symbolic import apply, decide
from vkengine.kernels.common.batched_matrices import Frame
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.matmul import cost_model
from vkengine.kernels.matmul.cost_model import REGISTERS_PER_UNIT
from vkengine.kernels.matmul.packed_weights import shader_for
from vkengine.kernels.matmul.tiles import CHUNK_BYTES, Problem, strip_constants
from vkengine.kernels.movement.chunks import WIDEST_CHUNK
from vkengine.runtime.device.info import DeviceInfo, Limits
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

PATCHES = "conv_patches"


class Convolution(NamedTuple):
    """The sizes of a result, and of what is summed for it. Groups count as images."""

    images: int
    height: int
    width: int
    columns: int
    channels: int
    kernel_height: int
    kernel_width: int


class Patch(NamedTuple):
    """A workgroup's share of the result. `columns` and `across` count fragments."""

    lines: int
    columns: int
    down: int
    across: int
    slices: int = 1
    stages: int = 1
    spare: int = 1

    @property
    def subgroups(self) -> int:
        return self.lines // self.down * (self.columns // self.across) * self.slices

    def groups(self, problem: Convolution, limits: Limits) -> int:
        rows, columns, _ = _fragment(limits)
        places = ceil_div(problem.height, self.lines) * ceil_div(problem.width, rows)
        return problem.images * places * ceil_div(problem.columns, self.columns * columns)

    def pixels(self, problem: Convolution, limits: Limits) -> int:
        width = _fragment(limits)[0] + problem.kernel_width - 1
        return (self.lines + problem.kernel_height - 1) * width

    def shared_chunks(self, problem: Convolution, limits: Limits) -> int:
        rows, columns, depth = _fragment(limits)
        patches = (
            self.stages * self.pixels(problem, limits) * (self.slices * depth // 8 + self.spare)
        )
        return max(patches, self.subgroups * rows * (self.across * columns // 4 + 2))

    def fits(self, problem: Convolution, limits: Limits) -> bool:
        return (
            problem.channels % (self.slices * _fragment(limits)[2]) == 0
            and self.subgroups * limits.subgroup_size <= limits.invocations
            and self.shared_chunks(problem, limits) * CHUNK_BYTES <= limits.shared_bytes
        )

    def constants(self, problem: Convolution, limits: Limits) -> dict[str, int]:
        _, columns, _ = _fragment(limits)
        return {
            "THREADS": self.subgroups * limits.subgroup_size,
            "TILE_LINES": self.lines,
            "TILE_COLUMNS": self.columns * columns,
            "SPARE": self.spare,
            "DOWN": self.down,
            "PART_COLUMNS": self.across * columns,
            "SLICES": self.slices,
            "STAGES": self.stages,
            "SHARED_CHUNKS": self.shared_chunks(problem, limits),
            **strip_constants(limits),
        }


def _fragment(limits: Limits) -> tuple[int, int, int]:
    assert limits.matrix_shape is not None
    return limits.matrix_shape


# From few large workgroups to many small ones. Shared memory limits how many run together, so those
# for few columns go without a second stage or even the spare chunk.
_GPU_PATCHES = (
    Patch(lines=8, columns=8, down=8, across=2, stages=2),
    Patch(lines=6, columns=8, down=6, across=2, stages=2),
    Patch(lines=8, columns=4, down=8, across=2),
    Patch(lines=8, columns=4, down=4, across=2),
    Patch(lines=4, columns=4, down=4, across=2),
    Patch(lines=4, columns=4, down=4, across=1, slices=2),
    Patch(lines=16, columns=2, down=8, across=1, spare=0),
    Patch(lines=8, columns=2, down=4, across=2),
    Patch(lines=4, columns=2, down=4, across=1, slices=4),
    Patch(lines=16, columns=1, down=4, across=1, spare=0),
)
_SOFTWARE_PATCH = Patch(lines=4, columns=2, down=2, across=2)
_MOST_TAPS = 3  # along each axis
_GATHERING = 1.1  # The general product takes this much longer when it must find each tap.
_ROUGH_EDGE = 3


class _Costs(NamedTuple):
    """Nanoseconds on one compute unit, as in `cost_model.py`."""

    launch: float
    product: float  # for each product of fragments
    pixel: float  # for each pixel that is staged in a step
    weight: float  # for each fragment of weights that is loaded
    result: float  # for each fragment of results, of each slice
    turn: float  # the latency of one turn, and of each product in it
    in_turn: float
    wave: float
    line: float  # the latency of storing each line


_COSTS = _Costs(
    2450, product=0.86, pixel=1.25, weight=0.2, result=7, turn=102, in_turn=3.6, wave=108, line=447
)


def terms(patch: Patch, problem: Convolution, limits: Limits) -> tuple[float, ...]:
    """How often the busiest compute unit pays each of the costs."""
    steps = problem.channels // (patch.slices * _fragment(limits)[2])
    turns, threads = steps * problem.kernel_width, patch.subgroups * limits.subgroup_size
    weights = problem.kernel_height * patch.across
    registers = 8 * (patch.down * patch.across + weights) + 64
    in_shared = limits.shared_bytes // (patch.shared_chunks(problem, limits) * CHUNK_BYTES)
    resident = min(REGISTERS_PER_UNIT // (registers * threads), in_shared) or 1
    groups = ceil_div(patch.groups(problem, limits), limits.compute_units)
    waves, loads = ceil_div(groups, resident), groups * patch.subgroups * turns * weights
    staged = groups * steps * patch.slices * patch.pixels(problem, limits)
    results = groups * patch.subgroups * patch.down * patch.across
    latencies = turns, turns * weights * patch.down, 1, patch.down
    return 1, loads * patch.down, staged, loads, results, *[waves * each for each in latencies]


def estimate(patch: Patch, problem: Convolution, limits: Limits) -> float:
    return sum(a * b for a, b in zip(_COSTS, terms(patch, problem, limits), strict=True))


@lru_cache(maxsize=1024)
def _fastest(info: DeviceInfo, sizes: tuple[int, ...]) -> Patch | None:
    """None if the general product should be faster."""
    problem, limits = Convolution(*sizes), info.limits
    if info.kind == "software":
        is_filled = problem.width >= 2 * _fragment(limits)[0]
        return _SOFTWARE_PATCH if is_filled and _SOFTWARE_PATCH.fits(problem, limits) else None
    images, height, width, columns, *summed = problem
    product = Problem(1, images * height * width, columns, prod(summed), True)
    general = _GATHERING * cost_model.estimate(cost_model.choose(info, product), product, limits)
    times: dict[Patch | None, float] = {None: general}
    times |= {x: estimate(x, problem, limits) for x in _GPU_PATCHES if x.fits(problem, limits)}
    return min(times, key=times.__getitem__)


def _problem(x: Tensor, y: Tensor, window: Window) -> Convolution:
    groups, images, height, width, columns = y.shape
    return Convolution(groups * images, height, width, columns, x.shape[-1], *window.kernel)


def suit(limits: Limits) -> bool:
    """Elsewhere the weights of a turn would take more registers than there are."""
    return bool(strip_constants(limits)["CHUNK_FOR_EACH"]) and limits.registers > 128


def choose(builder: KernelBuilder, x: Tensor, y: Tensor, window: Window) -> Patch | None:
    """For an image and a result by group, on matrix units. None if no patch suits or pays."""
    if (
        window.strides + window.dilations != (1, 1, 1, 1)
        or not 1 < max(window.kernel) <= _MOST_TAPS
    ):
        return None
    info, problem = builder.info, _problem(x, y, window)
    if not suit(info.limits):
        return None
    patch: Patch | None = decide(
        partial(_fastest, info), tuple(_nominal(problem, builder.fixed_size))
    )
    if patch:
        builder.require_loop(problem.channels // WIDEST_CHUNK, f"{problem.channels:,} channels")
    return patch


def _nominal(problem: Convolution, fixed_size: int | None) -> Convolution:
    """As in `tuning.nominal`. A picture whose size varies counts as a square with rough edges."""
    images, height, width, columns = problem[:4]
    if fixed_size is None:
        return problem
    if fixed_size % (height * width * columns) == 0:
        return problem._replace(images=bucket(images, 1))
    side = apply(isqrt, bucket(images * height * width, 1))
    return problem._replace(images=1, height=side, width=side + _ROUGH_EDGE)


def emit(
    builder: KernelBuilder,
    patch: Patch,
    frame: Frame,
    tensors: dict[str, Tensor],
    y: Tensor,
    window: Window,
    constants: dict[str, Any],
    params: dict[str, Any],
) -> None:
    limits, problem = builder.info.limits, _problem(tensors["a"], y, window)
    builder.emit(
        Dispatch(
            shader_for(PATCHES, tensors["b"]),
            patch.groups(problem, limits),
            tensors,
            frame.constants | constants | patch.constants(problem, limits),
            frame.params | params | {"channels": problem.channels},
            2 * prod(problem),
        )
    )
