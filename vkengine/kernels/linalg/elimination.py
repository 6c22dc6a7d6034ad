"""Cholesky's and Gauss's elimination, a panel of columns at a time.

Large matrices lie column by column in memory, since the shaders give each invocation a row.
"""

from vkengine.core.dtypes import INT32
from vkengine.core.integers import ceil_div
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.linalg.blocks import multiply, substitute
from vkengine.kernels.linalg.matrices import (
    FEWEST_THREADS,
    MOST_THREADS,
    PANEL,
    Matrices,
    launch,
    panels,
    width_for,
)
from vkengine.runtime.memory.tensor import Tensor

_CHOLESKY_THREADS = 128


def cholesky(builder: KernelBuilder, result: Matrices, x: Matrices) -> None:
    """The transposed factor of a lower triangle. Its last element is NaN if there is none."""
    size, root = x.rows, result.T
    if size > PANEL:
        x = x.like(builder, size, size).T.assign(builder, x)
        result.fill(builder, 0)
    for own, rest in panels(size):
        panel = x[own.start :, own]
        width = width_for(min(size, PANEL))
        threads = _CHOLESKY_THREADS if size > PANEL else width
        chunks = ceil_div(panel.rows - width, threads - width) if panel.rows > width else 1
        launch(
            builder,
            "cholesky",
            x.count * chunks,
            {"l": root[own.start :, own], "a": panel},
            {"THREADS": threads, "WIDTH": width},
            {"rows": panel.rows, "columns": panel.columns, "chunks": chunks},
            panel.rows * width**2,
        )
        below = root[rest, own]
        multiply(builder, below, below.H, x[rest, rest], subtracts=True, triangle=1)


def solve(builder: KernelBuilder, result: Matrices, x: Matrices, *sides: Matrices) -> None:
    """A column of pivots whose product is the determinant, then any solution for `sides`."""
    size, columns = x.rows, x.rows + result.columns - 1
    work = x.like(builder, columns, size).T if size > PANEL else x.like(builder, size, columns)
    work[:, :size].assign(builder, x)
    for side in sides:
        work[:, size:].assign(builder, side)
    squares = x.like(builder, size, min(size, PANEL))  # L and U of each panel's top
    for own, rest in panels(size):
        square = squares[own, : own.stop - own.start]
        winners = _choose_pivots(builder, work[own.start :, own], square, result[own, :1])
        # The last panel has no rows below its top, so its own columns are done with.
        first = own.start if own.stop < size else size
        _exchange_rows(builder, work[own.start :, first:], winners)
        substitute(builder, square, work[own, rest], upper=False, diagonal_factor=0)
        substitute(builder, square.T, work[rest, own].T, upper=False)
        multiply(builder, work[rest, own], work[own, rest], work[rest, rest], subtracts=True)
    solution = work[:, size:]
    for own, _ in reversed(panels(size)):
        substitute(builder, squares[own, : own.stop - own.start], solution[own, :], upper=True)
        above = slice(own.start)
        multiply(builder, work[above, own], solution[own, :], solution[above, :], subtracts=True)
    result[:, 1:].assign(builder, solution)


def solve_lower(
    builder: KernelBuilder, result: Matrices, x: Matrices, sides: Matrices, factor: float = 1
) -> None:
    """The solution for `sides`, reading only the lower triangle of `x`.

    `factor` is for its diagonal, as in `substitute`.
    """
    result.assign(builder, sides)
    for own, rest in panels(x.rows):
        substitute(builder, x[own, own], result[own, :], upper=False, diagonal_factor=factor)
        multiply(builder, x[rest, own], result[own, :], result[rest, :], subtracts=True)


def solve_unit_lower(
    builder: KernelBuilder, result: Matrices, x: Matrices, sides: Matrices
) -> None:
    """`solve_lower`, for a triangle whose diagonal counts as ones."""
    solve_lower(builder, result, x, sides, factor=0)


def _choose_pivots(
    builder: KernelBuilder, panel: Matrices, factors: Matrices, pivots: Matrices
) -> Tensor:
    """Up to a workgroup's number of rows, this is partial pivoting."""
    count, columns = panel.rows, panel.columns
    fewest = max(FEWEST_THREADS, builder.info.limits.subgroup_size)
    threads = fewest if count <= fewest else MOST_THREADS
    constants = {"THREADS": threads, "WIDTH": width_for(columns)}
    operands: dict[str, Matrices | Tensor] = {"a": panel}
    while True:
        groups = ceil_div(count, threads)
        left = (groups - 1) * columns + min(count - (groups - 1) * threads, columns)
        if groups == 1:
            operands |= {"factors": factors, "pivots": pivots}
        winners = builder.empty((panel.count, 2 if groups == 1 else 1, left), INT32)
        params = {"columns": columns, "count": count, "factors_strides": (), "pivots_strides": ()}
        bound, work = {**operands, "winners": winners}, count * columns**2
        launch(builder, "choose_pivots", panel.count * groups, bound, constants, params, work)
        if groups == 1:
            return winners
        operands["candidates"], count = winners, left


def _exchange_rows(builder: KernelBuilder, a: Matrices, winners: Tensor) -> None:
    if not a.columns:
        return
    size = winners.shape[2]
    width = width_for(size)
    threads = MOST_THREADS if a.columns * width >= MOST_THREADS else FEWEST_THREADS
    launch(
        builder,
        "exchange_rows",
        a.count * ceil_div(a.columns, threads // width),
        {"a": a, "winners": winners},
        {"THREADS": threads, "WIDTH": width},
        {"size": size, "columns": a.columns},
    )
