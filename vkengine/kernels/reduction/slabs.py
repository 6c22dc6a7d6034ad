"""The Python side of `slabs.glsl`: statistics of the columns of matrices."""

from functools import lru_cache
from math import lcm, prod
from typing import Any, NamedTuple

from vkengine.core.integers import ceil_div
from vkengine.core.symbolic import apply, decide
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.reduction.rows import AMPLE_REGISTERS
from vkengine.runtime.memory.tensor import Tensor

THREADS = 256
MOST_QUADS = THREADS // 4  # One invocation sums each column of a slab.
# One workgroup reads this many steps twice sooner than a second dispatch starts.
FEW_STEPS = 2
_HELD = 8
_HELD_IN_SOFTWARE = 2  # where more would only take longer to compile
_QUADS_IF_WHOLE = 8
_WIDE_QUADS = 1024
_SECTOR_BYTES, _LINE_BYTES = 32, 128
_RESIDENT_GROUPS = 4  # on one compute unit
_MOST_STEPS_EACH = 256  # far below the loop limit of software drivers


class Division(NamedTuple):
    quads: int
    slabs: int
    steps: int
    constants: dict[str, Any]

    def parts(self, groups: int, most: int) -> int:
        """Enough for about so many workgroups, unless that is more than `most` or the steps."""
        wanted = apply(min, self.steps, groups // self.slabs, most)
        parts: int = apply(max, wanted, ceil_div(self.steps, _MOST_STEPS_EACH))
        return parts


def resident_groups(builder: KernelBuilder) -> int:
    return _RESIDENT_GROUPS * builder.info.limits.compute_units


def divide(builder: KernelBuilder, x: Tensor, group: int | None, in_one_dispatch: bool) -> Division:
    """Slabs of whole groups of columns, or without a `group` whole matrices.

    `in_one_dispatch` favours slabs so narrow that one workgroup can take all their rows.
    """
    *batch, rows, columns = x.shape
    held = _HELD if builder.info.limits.registers >= AMPLE_REGISTERS else _HELD // 2
    held = _HELD_IN_SOFTWARE if builder.info.kind == "software" else held
    if group is None:
        if rows * ceil_div(columns, 4) <= THREADS * _HELD // 2:
            held = min(held, _HELD // 2)
        quads, slabs = _QUADS_IF_WHOLE, prod(batch)
        steps = ceil_div(rows * ceil_div(columns, 4), THREADS * held)
    else:
        # In a wide matrix the ragged end matters little, and must not select pipelines.
        across, row_bits = apply(min, ceil_div(columns, 4), _WIDE_QUADS), (rows - 1).bit_length()
        quads = decide(_slab_quads, group, across, row_bits, x.dtype.itemsize, in_one_dispatch)
        slabs = prod(batch) * ceil_div(columns, 4 * quads)
        steps = ceil_div(rows, THREADS // quads * held)
    return Division(quads, slabs, steps, {"WHOLE": group is None, "QUADS": quads, "HELD": held})


@lru_cache(maxsize=1024)
def _slab_quads(
    group: int, across: int, row_bits: int, itemsize: int, in_one_dispatch: bool
) -> int:
    """A width of whole groups that wastes few invocations and few bytes of each sector."""
    unit, quad_bytes = lcm(group, 4) // 4, 4 * itemsize

    def merit(quads: int) -> float:
        lanes, slabs, nbytes = THREADS // quads, ceil_div(across, quads), quads * quad_bytes
        steps = ceil_div(1 << row_bits, lanes * _HELD)
        used = across * (1 << row_bits) / (slabs * steps * THREADS * _HELD)
        if slabs > 1:
            used *= nbytes / (nbytes + (_SECTOR_BYTES if nbytes % _SECTOR_BYTES else 0))
            used *= min(nbytes / _LINE_BYTES, 1) ** 0.25
        if in_one_dispatch and steps <= FEW_STEPS:
            used *= 1 + 1 / steps
        return used

    return max(range(unit, MOST_QUADS + 1, unit), key=merit)
