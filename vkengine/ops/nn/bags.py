"""Pooling of consecutive runs of rows, as in a bag of embeddings."""

import math

from vkengine.core import dtypes
from vkengine.ops import Array, arange, full, maximum, searchsorted, where, zeros
from vkengine.ops.indexing import scatter_elements


def pool_bags(rows: Array, starts: Array, is_counted: Array, mode: str) -> Array:
    """The "sum", "mean" or "max" of the counted rows from each start up to the next, or zeros."""
    device, shape = rows.device, (starts.shape[0], rows.shape[1])
    owners = searchsorted(starts, arange(rows.shape[0], device=device), "right") - 1
    bags = where(is_counted, owners, shape[0])[:, None]  # Out of range, a row is written nowhere.
    no_rows = zeros((shape[0], 1), dtypes.INT32, device=device)
    counts = scatter_elements(no_rows, bags, full((), 1, dtypes.INT32, device=device), 0, "add")
    if mode == "max":
        lowest = full(shape, -math.inf, rows.dtype, device=device)
        return where(counts > 0, scatter_elements(lowest, bags, rows, 0, "maximum"), 0)
    wide = dtypes.accumulator(rows.dtype)
    totals = scatter_elements(zeros(shape, wide, device=device), bags, rows.astype(wide), 0, "add")
    return totals / maximum(counts, 1) if mode == "mean" else totals
