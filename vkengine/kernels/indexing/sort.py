"""Sorting and searching. Rows are sorted in blocks, which are then merged in pairs."""

from math import prod

from vkengine.core import dtypes
from vkengine.core.integers import ceil_div, next_power_of_two
from vkengine.kernels.common.binding_splits import max_binding_bytes, split_to_fit
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.strided_iteration import walk_dispatch
from vkengine.kernels.movement.copy import reshape
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

_THREADS = 256
_BLOCK = 1024  # as in block_sort.comp


def argsort(builder: KernelBuilder, x: Tensor, descending: bool, out: Tensor) -> None:
    """Sort stably along the last axis, and fill `out` (in C order) with the first positions."""
    rows, length = prod(x.shape[:-1]), x.shape[-1]
    x, out = reshape(builder, x, (rows, length)), reshape(builder, out, (rows, out.shape[-1]))
    # Keys may be wider than the elements that they stand for.
    batch = max(1, max_binding_bytes(builder) // (length * dtypes.UINT64.itemsize))
    for first in range(0, rows, batch):
        both = [tensor.slice(0, first, min(batch, rows - first)) for tensor in (x, out)]
        for source, target in split_to_fit(builder, both, [[0, 0]]):
            _sort_rows(builder, source, descending, target)


def _sort_rows(builder: KernelBuilder, x: Tensor, descending: bool, out: Tensor) -> None:
    (rows, length), wanted = x.shape, out.shape[-1]
    key_dtype = dtypes.UINT64 if x.dtype.itemsize == 8 else dtypes.UINT32

    def runs_of(span: int) -> dict[str, Tensor]:
        if span >= length:
            return {"y_positions": out}
        width = length // span * min(span, wanted) + min(length % span, wanted)
        return {
            "y_keys": builder.empty((rows, width), key_dtype),
            "y_positions": builder.empty((rows, width), dtypes.INT32),
        }

    def params(span: int, results: dict[str, Tensor]) -> dict[str, int]:
        sizes = {"rows": rows, "row_length": length, "span": span, "kept": min(span, wanted)}
        return {**sizes, "y_width": results["y_positions"].shape[-1]}

    span = min(next_power_of_two(length), _BLOCK)
    runs = runs_of(span)
    builder.emit(
        Dispatch(
            "block_sort",
            ceil_div(rows * ceil_div(length, span) * span, _BLOCK),
            {"x": x, **runs},
            {"DESCENDING": descending},
            {**params(span, runs), "x_strides": x.strides},
            x.size * span.bit_length() ** 2 * 2,
        )
    )
    while span < length:
        keys, positions = runs.values()
        runs = runs_of(2 * span)
        builder.emit(
            Dispatch(
                "merge",
                ceil_div(keys.size, _THREADS),
                {"x_keys": keys, "x_positions": positions, **runs},
                {},
                {**params(span, runs), "x_width": keys.shape[-1], "y_kept": min(2 * span, wanted)},
                keys.size * span.bit_length() * 8,
            )
        )
        span *= 2


def search(builder: KernelBuilder, ascending: Tensor, x: Tensor, right: bool, out: Tensor) -> None:
    """Write where each of `x` belongs in a sorted vector to `out`, which is in C order."""
    params = {"sorted_length": ascending.size, "sorted_stride": ascending.strides[0]}
    steps = ascending.size.bit_length()
    for y, part in split_to_fit(
        builder, [reshape(builder, tensor, (x.size,)) for tensor in (out, x)]
    ):
        dispatch = walk_dispatch("search", {"y": y, "x": part}, {"RIGHT": right}, params, 8 * steps)
        dispatch.tensors["sorted"] = ascending
        builder.emit(dispatch)
