"""Normalisation whose statistics do not run along one row of memory; see `normalize_slabs.comp`.

That is group and instance norms, and a norm over the channels of planes. The result keeps the
input's layout.
"""

from collections.abc import Sequence
from math import lcm, prod
from typing import Any, NamedTuple

from vkengine.core.dtypes import FLOAT32, DType
from vkengine.core.layout import Layout, Shape, collapse
from vkengine.core.symbolic import decide
from vkengine.kernels.common.batched_matrices import matrices_frame
from vkengine.kernels.common.binding_splits import fits, split_to_fit
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.formula import Formula
from vkengine.kernels.movement.chunks import widest_chunk
from vkengine.kernels.movement.copy import dense_copy, reshape
from vkengine.kernels.reduction.rows import MOST_HELD, normalize
from vkengine.kernels.reduction.slabs import FEW_STEPS, MOST_QUADS, THREADS, divide, resident_groups
from vkengine.kernels.reduction.sliding import memory_order
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

# With enough slabs to fill the device, this many steps of each are still in the cache.
_CACHED_STEPS = 8
_PARTS_FOR_EACH_LANE = 4  # as BATCH in the shader
_NARROWEST_COLUMNS = 16  # With fewer, most of each cache line would be read for nothing.
_FLOPS_PER_ELEMENT = 5


class Norm(NamedTuple):
    centred: bool
    epsilon: float
    epilogue: Formula | None


def normalize_groups(
    builder: KernelBuilder,
    x: Tensor,
    groups: int,
    dtype: DType,
    norm: Norm,
    extras: Sequence[Tensor],
) -> Tensor:
    """Over each group of the channels of (batch, channels, *pixels), with all their pixels."""
    batch, channels, *plane = x.shape
    each, pixels = channels // groups, prod(plane)
    order, chunk = memory_order(x, x.ndim), widest_chunk(dtype)
    # Padded channels let the next convolution read this result as it is.
    pad_to = chunk if order is not None and channels > chunk else 1
    image = Layout.dense((1, *x.shape[1:]), order, pad_to)
    if order is not None and not fits(builder, Tensor(x.memory, FLOAT32, image)):
        order, pad_to = None, 1  # Only planes can be cut between their groups.
    if order is None and each == 1 and pixels <= MOST_HELD:
        shape = (batch, channels, pixels)
        planes, *more = [reshape(builder, t.broadcast(x.shape), shape) for t in (x, *extras)]
        return reshape(builder, normalize(builder, planes, 2, dtype, *norm, more), x.shape)
    result = builder.empty(x.shape, dtype, order, pad_to)

    def by_group(tensor: Tensor) -> Tensor:
        """As (batch, group, channel of the group, pixel)."""
        flat = tensor.layout.reshape((batch, channels, pixels))
        if flat is None or not _can_be_cut(builder, tensor, order):
            return by_group(dense_copy(builder, tensor, order=order))
        (_, _, _), (between, step, along), offset = flat
        strides = (between, each * step, step, along)
        return tensor.view(Layout((batch, groups, each, pixels), strides, offset))

    tensors = [by_group(t.broadcast(x.shape)) for t in (x, result, *extras)]
    if order is None:
        _normalize(builder, tensors, None, norm)
    elif groups > 1 and decide(lcm, each, 4) <= 4 * MOST_QUADS:
        _normalize(builder, [_with_pixels_as_rows(t) for t in tensors], int(each), norm)
    else:
        _normalize(builder, [t.permute((0, 1, 3, 2)) for t in tensors], None, norm)
    return result


def _can_be_cut(builder: KernelBuilder, tensor: Tensor, order: Shape | None) -> bool:
    """Whether cuts between images, or between the groups of planes, may make it fit a binding."""
    if fits(builder, tensor) or tensor.layout == Layout.dense(tensor.shape, order):
        return True
    return fits(builder, tensor.slice(0, 0, 1))


def _with_pixels_as_rows(tensor: Tensor) -> Tensor:
    (batch, groups, each, pixels), (between, _, step, along), offset = tensor.layout
    return tensor.view(Layout((batch, pixels, groups * each), (between, along, step), offset))


def normalize_columns(
    builder: KernelBuilder,
    x: Tensor,
    axis: int,
    dtype: DType,
    norm: Norm,
    extras: Sequence[Tensor],
) -> Tensor | None:
    """Along an axis that is not contiguous. None unless many elements lie side by side."""
    order = x.layout.order()
    others = [a for a in order if a != axis]
    if not others or x.strides[axis] == 1:
        return None
    layouts = [x.layout, Layout.dense(x.shape, order)]
    layouts += [extra.layout.broadcast(x.shape) for extra in extras]
    sizes, strides = collapse(
        [x.shape[a] for a in others], [[layout.strides[a] for a in others] for layout in layouts]
    )
    if sizes[-1] < _NARROWEST_COLUMNS or strides[0][-1] != 1 or strides[1][-1] != 1:
        return None
    if not all(fits(builder, t.broadcast(x.shape)) for t in (x, *extras)):
        return None
    if not fits(builder, Tensor(x.memory, dtype, layouts[1])):
        return None
    result = builder.empty(x.shape, dtype, order)
    shape = (*sizes[:-1], x.shape[axis], sizes[-1])
    tensors = [
        tensor.view(Layout(shape, (*steps[:-1], layout.strides[axis], steps[-1]), layout.offset))
        for tensor, layout, steps in zip((x, result, *extras), layouts, strides, strict=True)
    ]
    _normalize(builder, tensors, 1, norm)
    return result


def _normalize(
    builder: KernelBuilder, tensors: Sequence[Tensor], group: int | None, norm: Norm
) -> None:
    """`tensors` are batches of matrices: the input, the result and the epilogue's extras.

    A statistic spans all rows and `group` columns, or without it a whole matrix.
    """
    cuts = [[axis] * len(tensors) for axis in range(tensors[0].ndim - 2)]
    for x, y, *extras in split_to_fit(builder, tensors, cuts):
        _emit(builder, x, y, extras, group, norm)


def _emit(
    builder: KernelBuilder,
    x: Tensor,
    y: Tensor,
    extras: Sequence[Tensor],
    group: int | None,
    norm: Norm,
) -> None:
    frame, tensors = matrices_frame(y, norm.epilogue, extras, [x.layout])
    division = divide(builder, x, group, in_one_dispatch=True)
    quads, slabs, steps = division.quads, division.slabs, division.steps
    constants = frame.constants | division.constants
    constants |= {"GROUP": group or 4 * quads, "CENTRED": norm.centred}
    params = frame.params | {"epsilon": norm.epsilon, "slabs": slabs, "steps": steps}

    def emit(bound: dict[str, Tensor], parts: int, more: dict[str, Any]) -> None:
        known_parts = bound["known"].shape[1] if "known" in bound else 0
        builder.emit(
            Dispatch(
                "normalize_slabs",
                slabs * parts,
                bound,
                constants | more,
                params | {"parts": parts, "known_parts": known_parts},
                _FLOPS_PER_ELEMENT * x.size if "x" in bound else 0,
            )
        )

    def moments(source: dict[str, Tensor], parts: int) -> dict[str, Tensor]:
        found = builder.empty((slabs, parts, 3, 4 * quads), FLOAT32)
        emit({"found": found, **source}, parts, _WITHOUT_EPILOGUE)
        return {"known": found}

    resident = resident_groups(builder)
    dispatches = decide(_dispatch_count, slabs, steps, resident)
    tensors["x"] = x
    if dispatches == 1:
        emit(tensors, 1, {})
        return
    if dispatches == 2:
        known = moments({"x": x}, division.parts(resident, THREADS // quads * _PARTS_FOR_EACH_LANE))
    else:
        known = moments(moments({"x": x}, division.parts(resident, steps)), 1)
    emit(tensors | known, steps, {"MERGED": dispatches == 3})


# So that norms which differ only in their epilogues share the pipelines that find moments.
_WITHOUT_EPILOGUE = {"STEPS": 0, "STEP": ()}


def _dispatch_count(slabs: int, steps: int, resident: int) -> int:
    """Merging the parts once takes a dispatch, which pays when many workgroups need them."""
    if steps <= (_CACHED_STEPS if slabs >= resident else FEW_STEPS):
        return 1
    return 2 if slabs * steps <= 2 * resident else 3
