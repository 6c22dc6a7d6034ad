"""Distances between the rows of matrices, in any `order` of `linalg.vector_norm`."""

from vkengine.array.array import Array
from vkengine.ops.indexing import arange, take
from vkengine.ops.linalg import vector_norm
from vkengine.ops.scans import cumulative_sum
from vkengine.ops.sorting import searchsorted


def between_rows(a: Array, b: Array, order: float) -> Array:
    """From each row of `a` to each row of `b`. Their batches broadcast."""
    return vector_norm(a[..., :, None, :] - b[..., None, :, :], axis=-1, ord=order)


def among_rows(x: Array, order: float) -> Array:
    """From each row of one matrix to every later row, as a vector."""
    count = x.shape[0]
    ends = cumulative_sum(count - 1 - arange(count, device=x.device))  # of each row's pairs
    pairs = arange(count * (count - 1) // 2, device=x.device)
    first = searchsorted(ends, pairs, "right")
    second = pairs - take(ends, first) + count
    return vector_norm(take(x, first, 0) - take(x, second, 0), axis=-1, ord=order)
