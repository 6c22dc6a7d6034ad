"""Weights that are packed in blocks of a few bits each."""

from collections.abc import Sequence

from vkengine.core.integers import ceil_div
from vkengine.kernels.common.binding_splits import split_to_fit
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

CHUNK = 16  # the codes that one load brings; a block holds whole chunks

_THREADS = 256
_ROWS_PER_GROUP = 4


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
