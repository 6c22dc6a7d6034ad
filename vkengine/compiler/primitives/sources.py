"""Nodes without inputs."""

import weakref
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vkengine.compiler.ir import Spec
from vkengine.core.dtypes import DType
from vkengine.core.errors import HalfRangeError
from vkengine.core.layout import Layout, Shape
from vkengine.core.symbolic import Number, apply, symbols_in
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.runtime.memory.tensor import Memory, Tensor


class Held:
    """Makes any object a dictionary key that equals only itself."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Held) and other.value is self.value


class Input(NamedTuple):
    """A tensor that arrives with each run."""

    spec: Spec

    def infer(self) -> Spec:
        return self.spec

    def lower(self, builder: KernelBuilder, out: Spec) -> Tensor:
        return builder.empty(*out)


class Literal(NamedTuple):
    """A NumPy array that never changes."""

    array: Held

    def infer(self) -> Spec:
        return Spec(self.array.value.shape, self.array.value.dtype)

    def lower(self, builder: KernelBuilder, out: Spec) -> Tensor:
        return builder.upload(self.array.value)


class Resident(NamedTuple):
    """A tensor that is already on the device."""

    tensor: Tensor

    def infer(self) -> Spec:
        return Spec(self.tensor.shape, self.tensor.dtype)

    def lower(self, builder: KernelBuilder, out: Spec) -> Tensor:
        return self.tensor


class Captured(NamedTuple):
    """A device array that a function closed over, as it was after `version` writes.

    It is held weakly: once the caller drops a weight, only its packed form need remain.
    """

    memory: weakref.ref[Memory]
    dtype: DType
    layout: Layout
    version: int

    def infer(self) -> Spec:
        return Spec(self.layout.shape, self.dtype)

    def lower(self, builder: KernelBuilder, out: Spec) -> Tensor:
        if (memory := self.memory()) is None:
            raise HalfRangeError(
                "values have left float16's range, but the weights cannot be packed again: the "
                f"captured array of shape {out.shape} has been dropped. Keep it, or use fp32."
            )
        return Tensor(memory, self.dtype, self.layout)


class Numbers(NamedTuple):
    """A small tensor whose elements may be symbolic, such as a shape."""

    values: tuple[Number, ...]
    shape: Shape
    dtype: DType

    def infer(self) -> Spec:
        return Spec(self.shape, self.dtype)

    def lower(self, builder: KernelBuilder, out: Spec) -> Tensor:
        varies = next(symbols_in(self.values), None) is not None
        array = apply(_as_array, out.dtype, self.shape, *self.values)
        return builder.table(array) if varies else builder.upload(array)


def _as_array(dtype: DType, shape: Shape, *values: Number) -> NDArray[Any]:
    return np.array(values, dtype).reshape(shape)


class Undefined(NamedTuple):
    """New memory, holding whatever it held before."""

    spec: Spec

    def infer(self) -> Spec:
        return self.spec

    def lower(self, builder: KernelBuilder, out: Spec) -> Tensor:
        return builder.empty(*out)
