"""Products of 8-bit integers."""

from typing import Any

from vkengine.core.integers import ceil_div
from vkengine.kernels.common.binding_splits import split_to_fit
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.strided_iteration import access
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

_LARGE_TILE, _SMALL_TILE = 64, 32
# Keeps a dispatch within the loop limit of software drivers.
_LONGEST_DEPTH = 2**14


def integer_matmul(
    builder: KernelBuilder, a: Tensor, b: Tensor, a_zero: Tensor, b_zero: Tensor, y: Tensor
) -> None:
    """`y = (a - a_zero) @ (b - b_zero)`. All are (batch, rows, columns); zeros are broadcast."""
    depth = a.shape[2]
    cuts: list[list[int | None]] = [[0] * 5, [1, 1, None, 1, None], [2, None, 2, None, 2]]
    for start in range(0, max(depth, 1), _LONGEST_DEPTH):
        count = min(depth - start, _LONGEST_DEPTH)
        whole = [y, a.slice(2, start, count), b.slice(1, start, count), a_zero, b_zero]
        for split in split_to_fit(builder, whole, cuts):
            tensors = dict(zip(("y", "a", "b", "a_zero", "b_zero"), split, strict=True))
            _multiply_tiles(builder, tensors, accumulates=start > 0)


def _multiply_tiles(builder: KernelBuilder, tensors: dict[str, Tensor], accumulates: bool) -> None:
    a, b = tensors["a"], tensors["b"]
    (batch, rows, depth), columns = a.shape, b.shape[2]

    def groups(tile: int) -> int:
        return batch * ceil_div(rows, tile) * ceil_div(columns, tile)

    # Below one workgroup per compute unit, smaller tiles win despite re-reading operands.
    fills_device = groups(_LARGE_TILE) >= builder.info.limits.compute_units
    tile = _LARGE_TILE if fills_device and min(rows, columns) > _SMALL_TILE else _SMALL_TILE
    constants = {
        "THREADS": (tile // 4) ** 2,
        "QUADS": tile // 4,
        "A_ACCESS": access(a.layout.offset, a.strides),
        "B_ACCESS": access(b.layout.offset, b.strides),
    }
    params: dict[str, Any] = {f"{name}_strides": tensor.strides for name, tensor in tensors.items()}
    params |= {"rows": rows, "columns": columns, "depth": depth, "accumulates": accumulates}
    flops = 2 * batch * rows * columns * depth
    builder.emit(Dispatch("integer_matmul", groups(tile), tensors, constants, params, flops))
