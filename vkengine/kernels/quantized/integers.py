"""Products of 8-bit integers, and weights that are packed in blocks of a few bits each."""

from collections.abc import Sequence
from typing import Any

from vkengine.core.integers import ceil_div
from vkengine.kernels.common.binding_splits import split_to_fit
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.strided_iteration import access
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

CHUNK = 16  # the codes that one load brings; a block holds whole chunks

_LARGE_TILE, _SMALL_TILE = 64, 32
# Keeps a dispatch within the loop limit of software drivers.
_LONGEST_DEPTH = 2**14
_THREADS = 256
_ROWS_PER_GROUP = 4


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


def unpack_blocks(builder: KernelBuilder, bits: int, weights: Sequence[Tensor], y: Tensor) -> None:
    """Expand `weights`: dense codes (rows, blocks, bytes), then scales and any zeros."""
    for target, *part in split_to_fit(builder, [y, *weights], [[0] * (1 + len(weights))]):
        tensors, params = _described(bits, part)
        groups = ceil_div(target.size // 4, _THREADS)
        builder.emit(
            Dispatch("unpack_blocks", groups, {"y": target, **tensors}, {"BITS": bits}, params)
        )


def block_matvec(
    builder: KernelBuilder, bits: int, x: Tensor, weights: Sequence[Tensor], y: Tensor
) -> None:
    """`y = x @ weights.T`, for a dense `x` of few rows, and weights as for `unpack_blocks`."""
    for target, *part in split_to_fit(builder, [y, *weights], [[1] + [0] * len(weights)]):
        tensors, params = _described(bits, part)
        vectors, rows = target.shape
        builder.emit(
            Dispatch(
                "block_matvec",
                vectors * ceil_div(rows, _ROWS_PER_GROUP),
                {"y": target, "x": x, **tensors},
                {"BITS": bits},
                {"vectors": vectors, "y_stride": target.strides[0], **params},
                2 * x.size * rows,
            )
        )


def _described(bits: int, weights: Sequence[Tensor]) -> tuple[dict[str, Tensor], dict[str, int]]:
    """The tensors and parameters of `blocks.glsl`."""
    rows, blocks, block_bytes = weights[0].shape
    params = {"rows": rows, "blocks": blocks, "chunks_per_block": block_bytes * 8 // bits // CHUNK}
    return dict(zip(("codes", "scales", "zeros"), weights, strict=False)), params
