"""Householder's reflections, of matrices whose elements are at most about 1.

A reflection is I - u u', and is kept as its u. Those of a panel are applied together, as products.
"""

from vkengine.core.integers import ceil_div, round_up
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.linalg.blocks import long_product, multiply, substitute
from vkengine.kernels.linalg.matrices import (
    FEWEST_THREADS,
    MOST_THREADS,
    Matrices,
    crowding,
    launch,
    panels,
    width_for,
)

_ROWS_AT_ONCE = 8  # for each team of `householder.glsl`
_MOST_CHUNKS = 256  # Each workgroup adds up the sums of all.
_TRIDIAGONAL_ROWS = 8


def triangularize(builder: KernelBuilder, result: Matrices, x: Matrices) -> None:
    """QR. The result has the reflectors as columns, and under them R, in an upper triangle."""
    size = min(x.rows, x.columns)
    work, reflectors = x.like(builder, x.rows, x.columns).assign(builder, x), result[: x.rows, :]
    for own, rest in panels(size):
        u = reflectors[own.start :, own]
        _factor_panel(builder, work[own.start :, own], u)
        _reflect(builder, u, work[own.start :, rest], first_to_last=True)
    result[x.rows :, :].assign(builder, work[:size, :])


def _factor_panel(builder: KernelBuilder, a: Matrices, u: Matrices) -> None:
    width = width_for(a.columns)
    is_small = a.rows * width <= FEWEST_THREADS * _ROWS_AT_ONCE
    threads = FEWEST_THREADS if is_small else MOST_THREADS
    at_once = threads // width * _ROWS_AT_ONCE
    chunk_rows = round_up(ceil_div(a.rows, _MOST_CHUNKS), at_once)
    chunks = ceil_div(a.rows, chunk_rows)
    builder.require_loop(chunk_rows, f"a column of {a.rows:,} elements")
    sums, next_sums = (a.like(builder, chunks + 1, a.columns) for _ in range(2))
    sizes = {"rows": a.rows, "columns": a.columns, "chunks": chunks, "chunk_rows": chunk_rows}
    for pivot in range(-1, a.columns):
        launch(
            builder,
            "householder",
            a.count * chunks,
            {"a": a, "u": u, "sums": sums, "next_sums": next_sums},
            {"THREADS": threads, "WIDTH": width},
            {"pivot": pivot, **sizes},
            3 * a.rows * width,
        )
        sums, next_sums = next_sums, sums


def reflect(builder: KernelBuilder, result: Matrices, reflectors: Matrices, x: Matrices) -> None:
    """Q @ x, with `x` padded by rows of zeros. Shorter reflectors leave the top rows alone."""
    result[: x.rows, :].assign(builder, x)
    result[x.rows :, :].fill(builder, 0)
    reached = result[result.rows - reflectors.rows :, :]
    for own, _ in reversed(panels(reflectors.columns)):
        _reflect(
            builder, reflectors[own.start :, own], reached[own.start :, :], first_to_last=False
        )


def _reflect(builder: KernelBuilder, u: Matrices, x: Matrices, first_to_last: bool) -> None:
    """Together the reflections are I - u inv(t) u', where t is a triangle of u' u.

    Its diagonal is halved, which also makes up for what rounding did to the lengths.
    """
    if not x.columns:
        return
    gram, amounts = long_product(builder, u.H, u), long_product(builder, u.H, x)
    substitute(builder, gram, amounts, upper=not first_to_last, diagonal_factor=0.5)
    multiply(builder, u, amounts, x, subtracts=True)


def tridiagonalize(builder: KernelBuilder, result: Matrices, x: Matrices) -> None:
    """The reflectors of a Hermitian matrix as rows, then the diagonal and the band below it."""
    size = x.rows
    builder.require_loop(size // 4, f"a row of {size:,} elements")
    work = x.like(builder, size, size).assign(builder, x)
    p, next_p = (x.like(builder, 1, size) for _ in range(2))
    result.fill(builder, 0)
    rows = max(_TRIDIAGONAL_ROWS // crowding(builder, x), 2)
    for pivot in range(size):
        chunks = max(ceil_div(size - pivot - 1, rows), 1)
        threads = MOST_THREADS if size - pivot > 4 * FEWEST_THREADS else FEWEST_THREADS
        launch(
            builder,
            "tridiagonalize",
            x.count * chunks,
            {"a": work, "u": result, "p": p, "next_p": next_p},
            {"THREADS": threads, "ROWS": rows},
            {"size": size, "pivot": pivot, "chunks": chunks},
            3 * (size - pivot) ** 2,
        )
        p, next_p = next_p, p
