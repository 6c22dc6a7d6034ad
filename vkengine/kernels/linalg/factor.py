"""Factors a dense (matrices, rows, columns) tensor in place, with a dispatch for each step.

The number of steps follows from the shape alone, so no input can make the work go on for ever.
"""

from typing import Any

from vkengine.core.integers import ceil_div
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.real import shader_for
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

_THREADS = 256
_ELEMENTS_PER_MEMBER = 8  # With fewer, a team spends its time at barriers.
_PASSES = 3  # that a team makes over its line, at most


def triangulate(builder: KernelBuilder, a: Tensor) -> None:
    """Make the leading square upper triangular, keeping its determinant; below it is rubbish.

    Further columns are right-hand sides. They become the solutions times the diagonal.
    """
    size, columns = int(a.shape[1]), a.shape[2]
    for pivot in range(size - 1):
        block = {"pivot": pivot, "first_row": pivot + 1, "first_column": pivot + 1}
        _step(builder, "eliminate", a, 1, columns, {**block, "is_symmetric": False}, PIVOTS=True)
        _eliminate(builder, a, size - pivot - 1, False, **block)
    if columns > size:
        for pivot in range(size - 1, 0, -1):
            _eliminate(builder, a, pivot, False, pivot=pivot, first_row=0, first_column=size)


def triangulate_symmetric(builder: KernelBuilder, a: Tensor) -> None:
    """Eliminate without pivoting, within the upper triangle, which becomes D L' of L D L'."""
    size = int(a.shape[1])
    for later in range(1, size):
        _eliminate(
            builder, a, size - later, True, pivot=later - 1, first_row=later, first_column=later
        )


def _eliminate(
    builder: KernelBuilder, a: Tensor, height: int, is_symmetric: bool, **block: int
) -> None:
    items = height * (a.shape[2] - block["first_column"])
    _step(builder, "eliminate", a, items, 1, {**block, "is_symmetric": is_symmetric})


def reflect(builder: KernelBuilder, a: Tensor, count: int) -> None:
    """Householder's QR of the matrix whose columns are the first `count` rows.

    They become the columns of R above its diagonal, which goes to the spare last column. Any
    further rows must be those of the identity, and become the columns of Q.
    """
    rows, length = a.shape[1], a.shape[2] - 1
    pivots = range(min(count, length))
    for pivot in pivots:
        _step(builder, "reflect", a, count - pivot, length, {"pivot": pivot, "first_row": pivot})
    if rows > count:
        for pivot in reversed(pivots):
            first = count + pivot
            _step(builder, "reflect", a, rows - first, length, {"pivot": pivot, "first_row": first})


def jacobi_rounds(size: int) -> tuple[int, int]:
    """The rounds in which each row meets each other once, and the rounds in all.

    Ill-conditioned matrices of up to 200 rows took at most two thirds of these sweeps, and random
    ones under a third. A pair that has settled costs little.
    """
    sweep = size - 1 | 1
    return sweep, sweep * (12 + 3 * size.bit_length())


def rotate(builder: KernelBuilder, a: Tensor, is_symmetric: bool) -> None:
    """Jacobi's method, on rows that are laid out as `rotate.glsl` describes."""
    size = int(a.shape[1])
    for turn in range(1, jacobi_rounds(size)[1] + 1):
        params = {"turn": turn, "is_symmetric": is_symmetric}
        _step(builder, "rotate", a, ceil_div(size, 2), size, params)


def _step(
    builder: KernelBuilder,
    name: str,
    a: Tensor,
    items: int,
    length: int,
    params: dict[str, Any],
    **constants: bool,
) -> None:
    """Each matrix has `items` of work, and for each a team goes along `length` elements."""
    matrices, rows, columns = a.shape
    team = 1
    while team < _THREADS and team * _ELEMENTS_PER_MEMBER < length:
        team *= 2
    if length > 1:
        builder.require_loop(_PASSES * ceil_div(columns, team), f"a row of {columns} elements")
    sizes = {"matrices": matrices, "rows": rows, "columns": columns}
    builder.emit(
        Dispatch(
            shader_for(builder, name, a.dtype),
            ceil_div(matrices * items, _THREADS // team),
            {"a": a},
            constants,
            {**params, **sizes, "items": items, "team_size": team},
            2 * _PASSES * matrices * items * length,
        )
    )
