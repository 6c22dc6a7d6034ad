"""The array type. Its methods only forward to the functions of this package."""

from math import prod
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike as NumPyLike
from numpy.typing import DTypeLike, NDArray

from vkengine import frontend
from vkengine.core.dtypes import DType
from vkengine.core.layout import Shape
from vkengine.runtime.device import Device

if TYPE_CHECKING:
    from vkengine.frontend.storage import Traced
    from vkengine.runtime.tensor import Tensor


def _operator(name: str, reflected: bool = False) -> Any:
    def method(self: "Array", other: "ArrayLike") -> Any:
        operands = (other, self) if reflected else (self, other)
        return getattr(frontend, name)(*operands)

    return method


class Array:
    """An n-dimensional array on a GPU. Make one with `vkengine.asarray`."""

    __slots__ = ("content", "device")
    __array_priority__ = 100

    def __init__(self, content: "Tensor | Traced", device: Device) -> None:
        self.content = content
        self.device = device

    @property
    def shape(self) -> Shape:
        return self.content.shape

    @property
    def dtype(self) -> DType:
        return self.content.dtype

    @property
    def ndim(self) -> int:
        return len(self.content.shape)

    @property
    def size(self) -> int:
        return prod(self.content.shape)

    def numpy(self) -> NDArray[Any]:
        """A copy on the host. Waits for the GPU."""
        return frontend.dispatch.read(self)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.numpy(), dtype)

    def astype(self, dtype: DTypeLike, copy: bool = True) -> "Array":
        return frontend.astype(self, dtype, copy=copy)

    def copy(self) -> "Array":
        return frontend.copy(self)

    def reshape(self, *shape: Any) -> "Array":
        return frontend.reshape(self, shape[0] if len(shape) == 1 else shape)

    def __repr__(self) -> str:
        return f"Array(shape={self.shape}, dtype={self.dtype})"

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", reflected=True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", reflected=True)
    __lt__, __gt__ = _operator("less"), _operator("less", reflected=True)

    def __neg__(self) -> "Array":
        return frontend.negative(self)


ArrayLike: TypeAlias = Array | NumPyLike
