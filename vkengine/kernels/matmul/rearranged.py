"""Points a planned product at a rearranged operand or result. Where it cannot, there is a copy."""

from collections.abc import Callable

from vkengine.core.dtypes import FLOAT32, DType
from vkengine.kernels.common.batched_matrices import FIRST_OPERAND_SLOT
from vkengine.kernels.common.binding_splits import fits
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.indexing.indexed import gather
from vkengine.kernels.matmul.patches import PATCHES
from vkengine.kernels.matmul.tiles import COOPMAT, DIRECT, HALVES, OUTER, TILED
from vkengine.kernels.movement.chunks import WIDEST_CHUNK, chunked, is_chunked
from vkengine.kernels.movement.copy import contiguous, copy, reshape
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch


def spread(
    builder: KernelBuilder, convolve: Callable[[DType], Tensor], down: int, across: int, y: Tensor
) -> None:
    """Write the result of `convolve` to `y` as blocks of pixels, as `matmul.glsl` describes."""
    first, blocks = len(builder.dispatches), convolve(y.dtype)
    batch, _, height, width = blocks.shape
    features, pixels = y.shape[1], y.permute((0, 2, 3, 1))
    product = _sole_user(builder, blocks, "y", (COOPMAT, PATCHES, OUTER, HALVES, TILED, DIRECT))
    if product and features % 4 == 0 and is_chunked(pixels, 4) and fits(builder, y):
        product.tensors = product.tensors | {"y": pixels}
        product.constants = product.constants | {"SPREAD": (across, down, features)}
        product.params = product.params | {
            "row_strides": [pixels.strides[2], *product.params["row_strides"][1:]],
            "out_size": (width, height),
        }
        return
    del builder.dispatches[first:]  # The copy must narrow, since only it is watched for that.
    source = reshape(builder, convolve(FLOAT32), (batch, down, across, features, height, width))
    target = reshape(builder, y, (batch, features, height, down, width, across))
    copy(builder, source.permute((0, 3, 4, 1, 5, 2)), target)


def on_rows(
    builder: KernelBuilder, multiply: Callable[[Tensor], Tensor], matrix: Tensor, numbers: Tensor
) -> Tensor:
    """`multiply` of the matrix's rows with these numbers, whose last axis has length 1."""
    shape = (*numbers.shape[:-1], matrix.shape[-1])
    matrix, numbers = chunked(builder, matrix, WIDEST_CHUNK), contiguous(builder, numbers)
    rows = builder.empty(shape, matrix.dtype, pad_to=WIDEST_CHUNK)
    first = len(builder.dispatches)
    result = multiply(rows)
    product = _sole_user(builder, rows, "a", (COOPMAT,))
    if product and fits(builder, matrix) and fits(builder, numbers):
        strides = list(product.params["row_strides"])
        strides[FIRST_OPERAND_SLOT] = matrix.strides[0]
        product.tensors = product.tensors | {"a": matrix, "row_numbers": numbers}
        product.params = product.params | {"row_strides": strides}
        return result
    later, builder.dispatches[first:] = builder.dispatches[first:], []
    added = (1,) * (len(shape) - 2)
    gather(
        builder, reshape(builder, matrix, (*added, *matrix.shape)), numbers, len(added), rows, None
    )
    builder.dispatches += later
    return result


def _sole_user(
    builder: KernelBuilder, tensor: Tensor, name: str, shaders: tuple[str, ...]
) -> Dispatch | None:
    """The dispatch that has this tensor as one matrix, under `name`, if no other touches it."""
    users = [
        dispatch
        for dispatch in builder.dispatches
        if any(x.memory is tensor.memory for x in dispatch.tensors.values())
    ]
    match users:
        case [only] if only.name.partition(".")[0] in shaders and not only.constants["BATCH_RANK"]:
            return only if only.tensors[name].memory is tensor.memory else None
    return None
