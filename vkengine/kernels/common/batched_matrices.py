"""The Python side of `batched_matrices.glsl` and `epilogue.glsl`: results as matrices."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

from vkengine.core.errors import UnsupportedError
from vkengine.core.layout import Layout, collapse
from vkengine.core.symbolic import are_multiples
from vkengine.kernels.common.formula import Formula
from vkengine.kernels.common.strided_iteration import access
from vkengine.runtime.memory.tensor import Tensor

MAX_EXTRAS = 4
FIRST_OPERAND_SLOT = 1 + MAX_EXTRAS
_FEWEST_SLOTS = 8
_MAX_BATCH_RANK = 5


class Frame(NamedTuple):
    batch: int
    rows: int
    columns: int
    constants: dict[str, Any]
    params: dict[str, Any]


def frame(
    layouts: Mapping[int, Layout], shared_slots: Sequence[int] = (), *, always: bool = True
) -> Frame:
    """Describe layouts, by slot, that agree in all axes but the last; slot 0 is the result.

    As many leading axes as possible merge into rows, and the others form the batch. Tensors in
    `shared_slots`, such as weights, must be the same for all rows. `always` is as for `collapse`.
    """
    *leading, columns = layouts[0].shape
    sizes, collapsed = collapse(
        leading, [layout.strides for layout in layouts.values()], always=always
    )
    steps = dict(zip(layouts, collapsed, strict=True))
    if sizes == [1]:
        steps = {slot: [0] for slot in layouts}
    elif any(steps[slot][-1] for slot in shared_slots):
        sizes, steps = [*sizes, 1], {slot: [*step, 0] for slot, step in steps.items()}
    rank = len(sizes) - 1
    if rank > _MAX_BATCH_RANK:
        raise UnsupportedError(f"shape {layouts[0].shape} has too many separate batch axes.")
    accesses = same_in_each_row = 0
    slots = max(_FEWEST_SLOTS, max(layouts) + 1)
    column_strides, row_strides, batch_strides = [0] * slots, [0] * slots, [0] * (slots * rank)
    for slot, (_, strides, offset) in layouts.items():
        step = steps[slot]
        column_strides[slot], row_strides[slot] = strides[-1], step[-1]
        batch_strides[slot::slots] = step[-2::-1]
        accesses |= access(offset, [*step, strides[-1]]) << 2 * slot
        same_in_each_row |= (0 < slot <= MAX_EXTRAS and not step[-1]) << slot
    return Frame(
        prod(sizes[:-1]),
        sizes[-1],
        columns,
        {
            "BATCH_RANK": rank,
            "ACCESSES": accesses,
            "SAME_IN_EACH_ROW": same_in_each_row,
            "WHOLE_QUADS": are_multiples([columns], 4),
        },
        {
            "rows": sizes[-1],
            "columns": columns,
            "column_strides": column_strides,
            "row_strides": row_strides,
            "batch_shape": sizes[-2::-1],
            "batch_strides": batch_strides,
        },
    )


def result_frame(
    y: Tensor,
    epilogue: Formula | None,
    extras: Sequence[Tensor],
    operands: Sequence[Layout],
    shared_slots: Sequence[int] = (),
) -> tuple[Frame, dict[str, Tensor]]:
    """The frame of a kernel with an epilogue, and the tensors to bind besides its operands."""
    layouts = dict(enumerate([y.layout, *[extra.layout for extra in extras]]))
    described = frame(layouts | dict(enumerate(operands, FIRST_OPERAND_SLOT)), shared_slots)
    described.params["scalars"] = ()
    if epilogue is not None:
        described.constants.update(epilogue.constants())
        described.params.update(epilogue.params())
    return described, {"y": y, **{f"extra{i}": extra for i, extra in enumerate(extras)}}


def matrices_frame(
    y: Tensor, epilogue: Formula | None, extras: Sequence[Tensor], operands: Sequence[Layout]
) -> tuple[Frame, dict[str, Tensor]]:
    """`result_frame` for up to two operands, where the rows are exactly the last axis but one."""
    # A layout that steps only between matrices keeps their rows from merging with the batch.
    matrices = Layout(y.shape, (*Layout.dense(y.shape[:-2]).strides, 0, 0))
    slot = FIRST_OPERAND_SLOT + len(operands)
    return result_frame(y, epilogue, extras, [*operands, matrices], [slot])
