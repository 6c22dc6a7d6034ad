"""The Python side of `strided_iteration.glsl`: tensors of one shape, four elements at a time."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from itertools import product
from math import prod
from typing import Any

from vkengine.core.integers import ceil_div
from vkengine.core.layout import Layout, collapse
from vkengine.core.symbolic import are_multiples, hints
from vkengine.kernels.common.binding_splits import split_to_fit
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

MAX_RANK = 8
_THREADS = 256


class Access(IntEnum):
    """How a shader reaches four consecutive elements along an axis; see `tensor.glsl`."""

    VECTOR = 0
    REPEATED = 1
    STRIDED = 2


def access(offset: int, strides: Sequence[int]) -> Access:
    """The best access along the last of `strides`, for a tensor that starts at `offset`."""
    if strides[-1] == 0:
        return Access.REPEATED
    is_vector = strides[-1] == 1 and are_multiples([offset, *strides[:-1]], 4)
    return Access.VECTOR if is_vector else Access.STRIDED


def collapsed(tensors: Sequence[Tensor]) -> list[Tensor]:
    """Same-shape tensors with as few axes as possible, in the memory order of the first."""
    layouts = [tensor.layout for tensor in tensors]
    first = Layout(hints(layouts[0].shape), hints(layouts[0].strides))  # Any order is correct.
    if not first.is_contiguous:
        order = first.order()
        layouts = [layout.permute(order) for layout in layouts]
    sizes, strides = collapse(
        layouts[0].shape, [layout.strides for layout in layouts], always=False
    )
    shape = tuple(sizes)
    return [
        tensor.view(Layout(shape, tuple(steps), tensor.layout.offset))
        for tensor, steps in zip(tensors, strides, strict=True)
    ]


def walk(
    builder: KernelBuilder,
    shader: str,
    slots: Mapping[str, Tensor | None],
    constants: Mapping[str, Any],
    params: Mapping[str, Any],
    flops_per_element: int = 0,
) -> None:
    """Run a shader over the first of `slots`, to which the others are broadcast.

    `slots` lists all the shader's tensors in order, with None for those that are absent.
    """
    present = {name: tensor for name, tensor in slots.items() if tensor is not None}
    shape = next(iter(present.values())).shape
    if 0 in shape:
        return
    whole = collapsed([tensor.broadcast(shape) for tensor in present.values()])
    for split in split_to_fit(builder, whole):
        for tensors in _within_rank(split):
            bound = {**slots, **dict(zip(present, tensors, strict=True))}
            builder.emit(walk_dispatch(shader, bound, constants, params, flops_per_element))


def walk_dispatch(
    shader: str,
    slots: Mapping[str, Tensor | None],
    constants: Mapping[str, Any],
    params: Mapping[str, Any],
    flops_per_element: int = 0,
) -> Dispatch:
    """One step of `walk`: the tensors have one shape of up to MAX_RANK axes, and fit a binding."""
    present = {name: tensor for name, tensor in slots.items() if tensor is not None}
    sizes = next(iter(present.values())).shape
    accesses = 0
    strides = [0] * (len(sizes) * len(slots))
    for slot, tensor in enumerate(slots.values()):
        if tensor is not None:
            accesses |= access(tensor.layout.offset, tensor.strides) << 2 * slot
            strides[slot :: len(slots)] = tensor.strides[::-1]
    quads = prod(sizes[:-1]) * ceil_div(sizes[-1], 4)
    return Dispatch(
        shader,
        ceil_div(quads, _THREADS),
        present,
        {"RANK": len(sizes), "ACCESSES": accesses, **constants},
        {"quads": quads, "shape": sizes[::-1], "strides": strides, **params},
        flops_per_element * prod(sizes),
    )


def _within_rank(tensors: Sequence[Tensor]) -> list[Sequence[Tensor]]:
    """The tensors, once for each index of the outer axes that the shader has no room for."""
    excess = tensors[0].ndim - MAX_RANK
    if excess <= 0:
        return [tensors]

    def at(tensor: Tensor, index: Sequence[int]) -> Tensor:
        shape, strides, offset = tensor.layout
        offset += sum(i * stride for i, stride in zip(index, strides, strict=False))
        return tensor.view(Layout(shape[excess:], strides[excess:], offset))

    indices = product(*map(range, tensors[0].shape[:excess]))
    return [[at(tensor, index) for tensor in tensors] for index in indices]
