"""Products and triangular solves of blocks, in which factorizations do most of their arithmetic."""

from vkengine.core.integers import ceil_div, round_up
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.linalg.matrices import FEWEST_THREADS, Matrices, crowding, launch, width_for
from vkengine.kernels.movement.copy import reshape
from vkengine.kernels.reduction.reduce import reduce

_SHORTEST_SPLIT, _MOST_SPLITS = 128, 256
_TURNS_PER_TERM = 2  # of an invocation's loops


def multiply(
    builder: KernelBuilder,
    a: Matrices,
    b: Matrices,
    c: Matrices,
    *,
    subtracts: bool = False,
    triangle: int = 0,
    block: int = 0,
    split_depth: int = 0,
) -> None:
    """c = a @ b. `product.glsl` describes the options."""
    rows, columns, depth = a.rows, b.columns, a.columns
    if not (rows and columns):
        return
    if c.tensor.strides[2] > c.tensor.strides[1] and not split_depth:
        multiply(builder, b.T, a.T, c.T, subtracts=subtracts, triangle=-triangle, block=block)
        return
    split_depth = split_depth or depth
    builder.require_loop(_TURNS_PER_TERM * split_depth, f"a product's sum of {depth:,} terms")
    # Wide elements take small tiles and short steps, to fit registers and 32 KiB of shared memory.
    is_wide = crowding(builder, c) > 2
    side = 4 if max(rows, columns) <= 16 else 8 if is_wide or min(rows, columns) <= 32 else 16
    step = 8 if is_wide or side == 4 else 16
    splits = ceil_div(depth, split_depth)
    tiles = splits * ceil_div(rows, 4 * side) * ceil_div(columns, 4 * side)
    constants = {"THREADS": side * side, "SIDE": side, "STEP": step}
    params = {"rows": rows, "columns": columns, "depth": depth, "subtracts": subtracts}
    params |= {"splits": splits, "split_depth": split_depth, "block": block, "triangle": triangle}
    work = rows * columns * min(depth, block or depth)
    launch(builder, "product", c.count * tiles, {"c": c, "a": a, "b": b}, constants, params, work)


def long_product(builder: KernelBuilder, a: Matrices, b: Matrices) -> Matrices:
    """a @ b, where the result is small and the sum is shared among workgroups."""
    c = a.like(builder, a.rows, b.columns)
    split_depth = round_up(ceil_div(a.columns, _MOST_SPLITS), _SHORTEST_SPLIT)
    splits = ceil_div(a.columns, split_depth)
    if splits == 1:
        multiply(builder, a, b, c)
        return c
    parts = a.like(builder, splits * a.rows, b.columns)
    multiply(builder, a, b, parts, split_depth=split_depth)
    size = c.rows * c.columns * c.parts
    terms = reshape(builder, parts.tensor, (c.count, splits, size))
    reduce(builder, "sum", terms, [1], reshape(builder, c.tensor, (c.count, 1, size)))
    return c


def substitute(
    builder: KernelBuilder, t: Matrices, b: Matrices, *, upper: bool, diagonal_factor: float = 1
) -> None:
    """Solve t @ x = b in place, for one panel's triangle. A factor of 0 makes its diagonal ones."""
    if not b.columns:
        return
    if upper:
        t, b = t[::-1, ::-1], b[::-1, :]
    threads = FEWEST_THREADS if b.columns <= FEWEST_THREADS else 2 * FEWEST_THREADS
    launch(
        builder,
        "substitute",
        b.count * ceil_div(b.columns, threads),
        {"b": b, "t": t},
        {"THREADS": threads, "WIDTH": width_for(t.rows)},
        {"size": t.rows, "columns": b.columns, "diagonal_factor": diagonal_factor},
        t.rows**2 * b.columns,
    )
