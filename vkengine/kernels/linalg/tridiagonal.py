"""Eigenvalues and eigenvectors of real symmetric tridiagonal matrices, by divide and conquer.

The work follows from the shape alone, so there is nothing that could fail to converge.
"""

from vkengine.core.integers import ceil_div
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.linalg.blocks import multiply
from vkengine.kernels.linalg.matrices import MOST_THREADS, Matrices, launch

_PHASES, _NOTES, _MOST_BISECTIONS = 4, 5, 65  # as in `secular.glsl`
_POLES_PER_MEMBER = 8  # With fewer, a team spends its time at barriers.
_LARGEST_TEAM = 32


def diagonalize(builder: KernelBuilder, result: Matrices, x: Matrices) -> None:
    """The eigenvectors as columns, and under them a row of the ascending eigenvalues.

    The first row of `x` is the diagonal less both its neighbours, and the second has the elements
    below the diagonal. No element is larger than about 1, and none of the second row is negative.
    """
    size = x.columns
    levels = (size - 1).bit_length()
    values = result[size:, :].assign(builder, x[:1, :])
    vectors, spare = result[:size, :], x.like(builder, size, size)
    if levels % 2:
        vectors, spare = spare, vectors
    vectors.fill(builder, 0).diagonal().fill(builder, 1)
    rotation, notes = x.like(builder, size, size).fill(builder, 0), x.like(builder, _NOTES, size)
    for block in (2 << level for level in range(levels)):
        team = min(ceil_div(block, _POLES_PER_MEMBER), _LARGEST_TEAM)
        turns = _MOST_BISECTIONS * (min(block, size) // team + team + 2)
        builder.require_loop(turns, f"an eigenproblem of {size:,} rows")
        operands = {"values": values, "couplings": x[1:, :], "vectors": vectors}
        for phase in range(_PHASES):
            launch(
                builder,
                "secular",
                ceil_div(x.count * size, MOST_THREADS // team),
                {**operands, "rotation": rotation, "notes": notes},
                {"THREADS": MOST_THREADS, "PHASE": phase},
                {"matrices": x.count, "size": size, "block": block, "team_size": team},
                _MOST_BISECTIONS * size * block,
            )
        multiply(builder, vectors, rotation.T, spare, block=block)
        vectors, spare = spare, vectors
