"""Has a primitive write its result straight into the concatenation that it is a part of."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from vkengine.compiler.ir import Operand, Primitive, Spec
from vkengine.compiler.primitives.indexed import resized
from vkengine.core.layout import Layout
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.movement.copy import copy
from vkengine.runtime.memory.tensor import Tensor


class Place(NamedTuple):
    """Where a part lies in a whole that has `total` elements along `axis`."""

    axis: int
    start: int
    total: int


class Placed(NamedTuple):
    """The first part to be computed allocates the whole, and so chooses its layout.

    Any other takes such a part as its last input, and `known_start` is where that one lies. With
    `any_layout`, the primitive can write to its place however that is laid out.
    """

    primitive: Primitive
    place: Place
    known_start: int | None
    any_layout: bool

    def infer(self, *inputs: Operand) -> Spec:
        return self.primitive.infer(*(inputs if self.known_start is None else inputs[:-1]))

    def lower(self, builder: KernelBuilder, out: Spec, *inputs: Tensor) -> Tensor:
        axis, start, total = self.place
        shape, targets = resized(out.shape, axis, total), []
        if self.known_start is not None:
            inputs, known = inputs[:-1], inputs[-1]
            offset = known.layout.offset + (start - self.known_start) * known.strides[axis]
            targets.append(known.view(Layout(out.shape, known.strides, offset)))

        def target(order: Sequence[int] | None) -> Tensor:
            if not targets:
                whole = builder.empty(shape, out.dtype, order)
                targets.append(whole.slice(axis, start, out.shape[axis]))
            return targets[0]

        def offer(order: Sequence[int] | None) -> Tensor | None:
            mine, wanted = target(order), Layout.dense(shape, order)
            axes = list(range(len(shape)) if order is None else order)
            outer = prod(shape[a] for a in axes[: axes.index(axis)])
            suits = mine.strides == wanted.strides and (axes[-1] == axis or outer == 1)
            return mine if suits or self.any_layout else None

        builder.place = offer
        result = self.primitive.lower(builder, out, *inputs)
        if result.memory is not (mine := target(result.layout.order())).memory:
            copy(builder, result, mine)
        return mine
