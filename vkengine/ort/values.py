"""`OrtValue`: a tensor on the host or on the device.

Every device type but "cpu" means a Vulkan device, so that code written for "cuda" works.
"""

import ctypes
import math
import weakref
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from vkengine.array.array import Array
from vkengine.array.conversion import asarray, tensor_as_numpy
from vkengine.core.dtypes import DType
from vkengine.onnx.types import dtype_of, element_type_of
from vkengine.ort import forking
from vkengine.ort.description import tensor_type
from vkengine.ort.devices import OrtMemoryInfo, device_type_of
from vkengine.ort.errors import InvalidArgument
from vkengine.ort.providers import shared_device

_by_handle: "weakref.WeakValueDictionary[int, OrtValue]" = weakref.WeakValueDictionary()


class OrtValue:
    """A tensor on the host, or with any device type but "cpu" on a Vulkan device.

    `data` is a NumPy array or a vkengine Array, or for a sequence a list of them.

    >>> import vkengine.ort as ort
    >>> value = ort.OrtValue.ortvalue_from_numpy(np.float32([1, 2]), "cuda")
    >>> value.device_name(), value.numpy()
    ('vulkan', array([1., 2.], dtype=float32))
    """

    def __init__(self, data: Any) -> None:
        self.data = data

    @classmethod
    def ortvalue_from_numpy(
        cls,
        numpy_obj: NDArray[Any],
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> Self:
        """A value that holds an array. On the host, it shares the array's memory."""
        if is_host(device_type):
            return cls(numpy_obj)
        # Other APIs number their devices differently.
        choice = str(device_id) if device_type.lower() == "vulkan" else None
        return cls(asarray(numpy_obj, device=shared_device(choice)))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: DTypeLike | int,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> Self:
        """A value of zeros. `element_type` is a NumPy dtype or one of ONNX's numbers.

        `memory_info` takes the place of the device's type and number.
        """
        if memory_info is not None:
            device_type, device_id = device_type_of(memory_info), memory_info.device_id
        return cls.ortvalue_from_numpy(
            np.zeros(shape, _dtype(element_type)), device_type, device_id
        )

    @classmethod
    def from_dlpack(cls, data: Any, /) -> Self:
        """A value that shares the memory of a tensor on the host, a capsule or a vkengine Array."""
        if isinstance(data := tensor_as_numpy(unwrapped(data)), np.ndarray | Array):
            return cls(data)
        try:
            return cls(np.from_dlpack(data if hasattr(data, "__dlpack__") else _Exporter(data)))
        except (BufferError, RuntimeError, TypeError, ValueError) as error:
            raise InvalidArgument(f"from_dlpack takes a tensor on the host: {error}") from error

    def __dlpack__(self, **options: Any) -> Any:
        """Exports the elements on the host as they lie, and those on a device as a copy there."""
        if not self.is_tensor():
            raise InvalidArgument("only a tensor can be exported through DLPack.")
        return self.data.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return np.empty(0).__dlpack_device__()

    def numpy(self) -> NDArray[Any]:
        """The elements as a NumPy array. From a device, this waits and copies."""
        return np.asarray(self.data)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.data, dtype, copy=copy)

    def update_inplace(self, data: Any) -> None:
        """Overwrite the elements with an array or a value of the same shape and type."""
        data = unwrapped(data)
        if (data.dtype, data.shape) != (self.data.dtype, self.data.shape):
            raise InvalidArgument(
                f"a {self.data.dtype} value of shape {self.data.shape} "
                f"cannot take {data.dtype} data of shape {data.shape}."
            )
        on_device = isinstance(self.data, Array)
        self.data[...] = asarray(data, device=self.data.device) if on_device else np.asarray(data)

    def data_ptr(self) -> int:
        """An address on the host. On the device, a handle that only IO binding understands."""
        if isinstance(self.data, np.ndarray):
            if not self.data.flags.c_contiguous:
                self.data = self.data.copy()
            return int(self.data.ctypes.data)
        _by_handle[id(self)] = self
        return id(self)

    def device_name(self) -> str:
        """Either "vulkan" or "cpu"."""
        return "vulkan" if isinstance(self.data, Array) else "cpu"

    def shape(self) -> list[int]:
        """The size of each axis."""
        return list(self.data.shape)

    def data_type(self) -> str:
        """The type in onnxruntime's words, such as "tensor(float)"."""
        return tensor_type(self.data.dtype)

    def element_type(self) -> int:
        """The type as `onnx.TensorProto.DataType` numbers it."""
        return element_type_of(self.data.dtype)

    def tensor_size_in_bytes(self) -> int:
        """The bytes that the elements take."""
        return int(self.data.nbytes)

    def has_value(self) -> bool:
        """False for an optional that is empty."""
        return self.data is not None

    def is_tensor(self) -> bool:
        """Whether this is one tensor."""
        return isinstance(self.data, np.ndarray | Array)

    def is_tensor_sequence(self) -> bool:
        """Whether this is a sequence of tensors."""
        return isinstance(self.data, list)

    def is_sparse_tensor(self) -> bool:
        """Always False."""
        return False


class _Exporter:
    """NumPy takes a capsule only from an object that offers it."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, /, **_: Any) -> Any:
        return self._capsule


def is_host(device_type: str) -> bool:
    """Whether values of this device type are kept in NumPy arrays."""
    return device_type.lower() == "cpu" or forking.has_inherited_driver()


def unwrapped(feed: Any) -> Any:
    return feed.data if isinstance(feed, OrtValue) else feed


def value_at(
    pointer: int, device_type: str, element_type: DTypeLike | int, shape: Sequence[int]
) -> OrtValue:
    """A view of the memory that a `data_ptr()`, of ours or of a CPU tensor, points to."""
    dtype, size = _dtype(element_type), math.prod(shape)
    if owner := _by_handle.get(pointer):
        if owner.data.dtype != dtype or owner.data.size < size:
            raise InvalidArgument(f"the bound value does not hold {size} elements of {dtype}.")
        return OrtValue(owner.data.reshape(-1)[:size].reshape(tuple(shape)))
    if device_type.lower() != "cpu":
        raise InvalidArgument(
            f"Vulkan cannot reach {device_type} memory; bind an OrtValue or the host's memory."
        )
    if size and not pointer:
        raise InvalidArgument("a null pointer cannot be bound.")
    memory = (ctypes.c_byte * (size * dtype.itemsize)).from_address(pointer)
    return OrtValue(np.frombuffer(memoryview(memory), dtype).reshape(shape))


def _dtype(element_type: DTypeLike | int) -> DType:
    return dtype_of(element_type) if isinstance(element_type, int) else np.dtype(element_type)
