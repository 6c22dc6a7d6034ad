"""What flows along the edges of an ONNX graph while it is traced."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from vkengine.array import dispatch
from vkengine.array.array import Array
from vkengine.array.conversion import constant, from_numbers
from vkengine.core import dtypes
from vkengine.core.dtypes import DType, array_dtype
from vkengine.core.layout import Shape
from vkengine.core.symbolic import Number, Symbolic, hint
from vkengine.onnx import limits

# Room for any shape, list of pads or table of split sizes. All that is larger is tensor work.
SMALL = 64

_Result = TypeVar("_Result")


class HostTensor:
    """A weight, or a small tensor that derives from shapes and constants. It never changes.

    Its shape is plain. Where some elements are symbolic, `data` is an array of Python objects.
    A weight may have a dtype that Arrays lack, such as int4 or an 8-bit float.
    """

    __slots__ = ("_prepared", "data", "dtype")

    def __init__(self, data: NDArray[Any], dtype: DType | None = None) -> None:
        self.dtype: DType = data.dtype if dtype is None else dtype
        if data.dtype == object and not any(type(item) is Symbolic for item in data.flat):
            data = data.astype(self.dtype)
        self.data = data
        self._prepared: dict[Callable[..., Any], Any] = {}

    @staticmethod
    def of(numbers: Iterable[Any], dtype: DType, shape: Shape = (-1,)) -> "HostTensor":
        return HostTensor(np.fromiter(numbers, object).reshape(shape), dtype)

    @property
    def shape(self) -> Shape:
        return self.data.shape

    @property
    def ndim(self) -> int:
        return self.data.ndim

    @property
    def size(self) -> int:
        return self.data.size

    @property
    def is_symbolic(self) -> bool:
        return bool(self.data.dtype == object)

    def reshaped(self, shape: Shape) -> "HostTensor":
        return HostTensor(self.data.reshape(shape), self.dtype)

    def numbers(self) -> tuple[Any, ...]:
        """The elements in C order, as Python or symbolic numbers."""
        return tuple(self.data.ravel().tolist())

    def prepared(self, function: Callable[[NDArray[Any]], _Result]) -> _Result:
        """`function(data)`, computed once, so that all traces get the same object."""
        if function not in self._prepared:
            self._prepared[function] = function(self.data)
        result: _Result = self._prepared[function]
        return result


class _StandIn(Array):
    """Values of a type that Arrays lack, such as int4, in the wider one that holds them exactly."""

    __slots__ = ("declared",)
    declared: DType


OnnxTensor: TypeAlias = Array | HostTensor
# A sequence is a list, and an optional is its element or None.
OnnxValue: TypeAlias = OnnxTensor | list[OnnxTensor] | None


def declared_dtype(tensor: OnnxTensor) -> DType:
    """The type that the model gives a tensor. Only that of a stand-in differs from its `dtype`."""
    return tensor.declared if isinstance(tensor, _StandIn) else tensor.dtype


def standing_for(dtype: DType, x: Array) -> Array:
    """`x`, whose values `dtype` holds, with that as its `declared_dtype`."""
    if dtype == x.dtype:
        return x
    stand_in = _StandIn(x.content, x.device)
    stand_in.declared = dtype
    return stand_in


def is_small(value: OnnxValue) -> bool:
    """Whether the host computes with this value."""
    return isinstance(value, HostTensor) and value.size <= SMALL and dtypes.is_storable(value.dtype)


def is_plain(numbers: Iterable[Any]) -> bool:
    return not any(type(number) is Symbolic for number in numbers)


def to_array(tensor: OnnxTensor) -> Array:
    if isinstance(tensor, Array):
        return Array(tensor.content, tensor.device) if isinstance(tensor, _StandIn) else tensor
    if tensor.is_symbolic:
        return from_numbers(tensor.numbers(), tensor.shape, tensor.dtype)
    return constant(tensor.prepared(_widened))


def to_arrays(value: OnnxValue) -> Array | list[Array] | None:
    """Any value with its tensors on the device."""
    if isinstance(value, list):
        return [to_array(item) for item in value]
    return None if value is None else to_array(value)


def _widened(data: NDArray[Any]) -> NDArray[Any]:
    return data.astype(array_dtype(data.dtype), copy=False)


def read_back(arrays: Sequence[Array]) -> list[HostTensor]:
    """The arrays with symbolic elements. Every run then waits for the GPU here, once for all."""
    for x in arrays:
        limits.NODES.check(hint(x.size))
    numbers = iter(dispatch.on_host(_elements, *arrays))
    shapes = [tuple(map(int, x.shape)) for x in arrays]
    return [
        HostTensor.of([next(numbers) for _ in np.ndindex(shape)], x.dtype, shape)
        for x, shape in zip(arrays, shapes, strict=True)
    ]


def _elements(*arrays: Array) -> list[Number]:
    return [number for x in arrays for number in x.numpy().ravel().tolist()]


def to_operands(tensors: Sequence[OnnxTensor], rank: int = 0) -> list[Any]:
    """Arrays, but a number for each one-element host tensor that adds no axes in broadcasting.

    `rank` is that of operands beyond these. Numbers fuse into kernels and need no memory.
    """
    rank = max([rank, *(x.ndim for x in tensors if not _is_scalar(x))])
    return [
        x.numbers()[0]
        if isinstance(x, HostTensor) and _is_scalar(x) and x.ndim <= rank
        else to_array(x)
        for x in tensors
    ]


def _is_scalar(tensor: OnnxTensor) -> bool:
    return is_small(tensor) and tensor.size == 1
