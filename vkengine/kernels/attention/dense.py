"""Scaled dot-product attention: one fused kernel on matrix units, or else three plain ones."""

from vkengine.core import dtypes
from vkengine.core.integers import ceil_div, round_up
from vkengine.core.layout import Layout
from vkengine.kernels.common.batched_matrices import FIRST_OPERAND_SLOT, frame
from vkengine.kernels.common.binding_splits import split_to_fit
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.formula import Formula, Term
from vkengine.kernels.matmul.matrices import matmul, operand, uses_matrix_units
from vkengine.kernels.matmul.tiles import fragment_constants
from vkengine.kernels.movement.chunks import WIDEST_CHUNK
from vkengine.kernels.reduction.rows import softmax
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

_SUBGROUPS = 4
# Longer blocks leave room for fewer workgroups, and take software drivers a minute to compile.
_KEY_BLOCK, _SOFTWARE_KEY_BLOCK = 32, 16
_MASK_SLOT = 1
_Q_SLOT, _K_SLOT, _V_SLOT = range(FIRST_OPERAND_SLOT, FIRST_OPERAND_SLOT + 3)

_SCALED = (
    Term("input", dtypes.FLOAT32, (0,)),
    Term("scalar", dtypes.FLOAT32, (0,)),
    Term("multiply", dtypes.FLOAT32, (0, 1)),
)
_MASKED = (*_SCALED, Term("input", dtypes.FLOAT32, (1,)), Term("add", dtypes.FLOAT32, (2, 3)))


def attend(
    builder: KernelBuilder,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    y: Tensor,
    scale: float,
    when_masked: float,
    half: bool,
) -> None:
    """y = softmax(scale q kᵀ + mask) v, with broadcasting. The rows of `y` must be contiguous."""
    masks = [] if mask is None else [mask.broadcast((*y.shape[:-1], k.shape[-2]))]
    fusable = uses_matrix_units(builder, q, k, half) and uses_matrix_units(builder, k, v, half)
    if fusable and q.shape[-1] == v.shape[-1] and (sizes := _sizes(builder, q.shape[-1])):
        inputs = [
            operand(builder, t, True).broadcast((*y.shape[:-2], *t.shape[-2:])) for t in (q, k, v)
        ]
        _fused(builder, [*inputs, y, *masks], sizes, {"scale": scale, "when_masked": when_masked})
        return
    scores = builder.empty((*y.shape[:-1], k.shape[-2]), dtypes.FLOAT32, pad_to=4)
    transposed = k.permute([*range(k.ndim - 2), k.ndim - 1, k.ndim - 2])
    epilogue = Formula(_MASKED if masks else _SCALED, (scale,))
    matmul(builder, q, transposed, scores, epilogue, masks, half)
    dtype = dtypes.FLOAT16 if half else dtypes.FLOAT32
    keys_axis = scores.ndim - 1
    weights = softmax(
        builder, scores, keys_axis, dtype, when_masked=when_masked, pad_to=WIDEST_CHUNK
    )
    matmul(builder, weights, v, y, half=half)


def _sizes(builder: KernelBuilder, depth: int) -> dict[str, int] | None:
    """The fused shader's constants, if it can handle this device and heads of this depth."""
    limits = builder.info.limits
    assert limits.matrix_shape is not None
    if depth % 8 or (arrangement := builder.matrix_units.arrangement) is None:
        return None
    block = _SOFTWARE_KEY_BLOCK if builder.info.kind == "software" else _KEY_BLOCK
    queries, line = _SUBGROUPS * limits.matrix_shape[0], round_up(depth, 16) // 8 + 1
    weights = 0 if arrangement.sums_lie_as_left else queries * (block // 8 + 1)
    chunks = max(2 * block * line + weights, queries * line)
    if 16 * chunks > limits.shared_bytes:
        return None
    return {
        "THREADS": _SUBGROUPS * limits.subgroup_size,
        "HEAD_DEPTH": depth,
        "BLOCK": block,
        "SHARED_CHUNKS": chunks,
        **fragment_constants(limits),
        **arrangement.constants(),
    }


def _fused(
    builder: KernelBuilder, tensors: list[Tensor], sizes: dict[str, int], params: dict[str, float]
) -> None:
    rows = tensors[0].ndim - 2
    cuts: list[list[int | None]] = [[axis] * len(tensors) for axis in range(rows)]
    cuts.append([rows, None, None, rows, rows][: len(tensors)])
    for q, k, v, y, *masks in split_to_fit(builder, tensors, cuts):
        layouts = {0: y.layout, _Q_SLOT: q.layout}
        for slot, tensor in ((_K_SLOT, k), (_V_SLOT, v)):
            layouts[slot] = Layout(q.shape, (*tensor.strides[:-2], 0, 1))
        bound = {"y": y, "q": q, "k": k, "v": v}
        if masks:
            bound["mask"], layouts[_MASK_SLOT] = masks[0], masks[0].layout
        described = frame(layouts, shared_slots=(_K_SLOT, _V_SLOT))
        # Only the result is accessed in quads, so a mask's alignment need not select a pipeline.
        described.constants["ACCESSES"] = frame({0: y.layout}).constants["ACCESSES"]
        keys = k.shape[-2]
        builder.require_loop(keys // sizes["BLOCK"], f"attention over {keys:,} keys")
        strides = {"keys": keys, "k_stride": k.strides[-2], "v_stride": v.strides[-2]}
        builder.emit(
            Dispatch(
                "attention",
                described.batch * ceil_div(described.rows, _SUBGROUPS * sizes["FRAGMENT_ROWS"]),
                bound,
                described.constants | sizes,
                described.params | params | strides,
                4 * y.size * keys,
            )
        )
