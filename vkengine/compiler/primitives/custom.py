"""A custom kernel in a pure graph.

A node has one result, and a kernel may write several arrays. So the result is one run of bytes
that holds new versions of them all, and `Unpack` views each in its own dtype and shape.
"""

from collections.abc import Sequence
from itertools import accumulate
from math import prod
from typing import NamedTuple

from vkengine.compiler.ir import Operand, Spec
from vkengine.compiler.primitives.views import View
from vkengine.core import dtypes
from vkengine.core.dtypes import DType
from vkengine.core.integers import round_up
from vkengine.core.layout import Layout
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.custom import Launch, launch
from vkengine.kernels.movement.copy import contiguous, copy
from vkengine.runtime.memory.pool import ALIGNMENT
from vkengine.runtime.memory.tensor import Tensor


class Unpack(NamedTuple):
    start: int  # in bytes
    spec: Spec

    def infer(self, packed: Operand) -> Spec:
        return self.spec

    def lower(self, builder: KernelBuilder, out: Spec, packed: Tensor) -> Tensor:
        shape, dtype = self.spec
        offset = (packed.layout.offset + self.start) // dtype.itemsize
        return Tensor(packed.memory, dtype, Layout.dense(shape)._replace(offset=offset))


def packing(arrays: Sequence[Operand]) -> tuple[Unpack, ...]:
    """Where each array lies when they follow each other, every one aligned for binding."""
    specs = [Spec(x.shape, x.dtype) for x in arrays]
    starts = accumulate(map(_footprint, specs), initial=0)
    return tuple(map(Unpack, starts, specs))


def _footprint(spec: Spec) -> int:
    return round_up(prod(spec.shape) * spec.dtype.itemsize, ALIGNMENT)


class SharedView(NamedTuple):
    """A buffer that is a view of one of the written arrays, as another buffer is too."""

    name: str
    of: str
    views: tuple[View, ...]


class Custom(NamedTuple):
    """Its inputs are the arrays that the kernel reads, and then those that it writes."""

    call: Launch
    read: tuple[tuple[str, DType], ...]  # by buffer name: the dtype that the shader expects
    written: tuple[tuple[str, Unpack], ...]
    shared: tuple[SharedView, ...] = ()

    def infer(self, *inputs: Operand) -> Spec:
        return Spec((sum(_footprint(place.spec) for _, place in self.written),), dtypes.UINT8)

    def lower(self, builder: KernelBuilder, out: Spec, *inputs: Tensor) -> Tensor:
        packed, remaining = builder.empty(*out), iter(inputs)
        tensors = {name: contiguous(builder, next(remaining), dtype) for name, dtype in self.read}
        for name, place in self.written:
            tensors[name] = place.lower(builder, place.spec, packed)
            copy(builder, next(remaining), tensors[name])  # The kernel may read it, or skip parts.
        wholes = dict(tensors)
        for name, of, views in self.shared:
            tensor = wholes[of]
            for view in views:
                tensor = view.lower(builder, view.infer(tensor), tensor)
            tensors[name] = tensor
        launch(builder, self.call, tensors)
        return packed
