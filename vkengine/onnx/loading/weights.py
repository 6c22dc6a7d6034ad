"""Decodes a model's tensors, without copying them where their encoding allows."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from vkengine.core import dtypes
from vkengine.core.errors import ModelError, UnsupportedError
from vkengine.core.layout import Shape
from vkengine.core.mapped_files import MappedFile, file_behind
from vkengine.onnx import limits
from vkengine.onnx.loading import embedded
from vkengine.onnx.loading.data_files import DataFiles
from vkengine.onnx.messages import protos
from vkengine.onnx.tracing.values import HostTensor
from vkengine.onnx.types import dtype_of

# The types that have a list of their own in a TensorProto.
_LISTS: dict[int, str] = {
    protos.TensorProto.FLOAT: "float_data",
    protos.TensorProto.INT32: "int32_data",
    protos.TensorProto.INT64: "int64_data",
}

_Result = TypeVar("_Result")


class _MappedTensor(HostTensor):
    """A weight that still lies in its file, which is checked whenever the elements are wanted."""

    __slots__ = ("_file", "_view")

    def __init__(self, view: NDArray[Any], file: MappedFile) -> None:
        self._file = file
        super().__init__(view)

    @property
    def data(self) -> NDArray[Any]:
        self._file.check()
        return self._view

    @data.setter
    def data(self, view: NDArray[Any]) -> None:
        self._view = view

    @property
    def shape(self) -> Shape:
        return self._view.shape

    @property
    def ndim(self) -> int:
        return self._view.ndim

    @property
    def size(self) -> int:
        return self._view.size

    @property
    def is_symbolic(self) -> bool:
        return False

    def prepared(self, function: Callable[[NDArray[Any]], _Result]) -> _Result:
        if function not in self._prepared:
            result = function(self.data)
            self._file.check()  # It may have changed during the reading.
            self._prepared[function] = result
        return super().prepared(function)


class WeightReader:
    """The tensors of one model, given its file (beside which external data lies) and its bytes."""

    def __init__(self, path: Path | None = None, encoded: bytes = b"") -> None:
        self._files = DataFiles(path, encoded)

    def dense(self, proto: protos.TensorProto) -> HostTensor:
        if proto.data_type in (proto.STRING, proto.COMPLEX64, proto.COMPLEX128):
            kind = proto.DataType.Name(proto.data_type).lower()
            raise UnsupportedError(f"tensor {proto.name!r:.200} has the unsupported type {kind}.")
        shape = _checked_shape(proto.dims)
        try:
            data = self._elements(proto).reshape(shape)
        except (ValueError, TypeError) as error:
            raise ModelError(
                f"the data of tensor {proto.name!r:.200} does not fit its shape {shape}: {error}"
            ) from None
        file = file_behind(data)
        return HostTensor(data) if file is None else _MappedTensor(data, file)

    def sparse(self, proto: protos.SparseTensorProto) -> HostTensor:
        values, indices = self.dense(proto.values).data, self.dense(proto.indices).data
        try:
            data = np.zeros(_checked_shape(proto.dims), values.dtype)
            (data.reshape(-1) if indices.ndim == 1 else data)[*np.atleast_2d(indices.T)] = values
        except (IndexError, ValueError, MemoryError) as error:
            raise ModelError(f"sparse tensor {proto.values.name!r:.200}: {error}") from None
        return HostTensor(data)

    def _elements(self, proto: protos.TensorProto) -> NDArray[Any]:
        dtype = dtype_of(proto.data_type)
        nbytes = math.prod(proto.dims) * dtype.itemsize if dtypes.is_storable(dtype) else None
        place = {entry.key: entry.value for entry in proto.external_data}
        if proto.data_location == proto.EXTERNAL or place.get("location") == embedded.LOCATION:
            start, length = int(place.get("offset", 0)), int(place.get("length", 0)) or nbytes
            location, is_decoded_now = place.get("location", ""), not dtypes.is_storable(dtype)
            raw = self._files.part(proto.name, location, start, length, not is_decoded_now).data
        elif proto.HasField("raw_data"):
            raw = memoryview(proto.raw_data)
        else:
            return _decoded(proto)
        if dtypes.is_storable(dtype):
            return np.frombuffer(raw, dtype)
        return _decoded(
            protos.TensorProto(data_type=proto.data_type, dims=proto.dims, raw_data=bytes(raw))
        )


def _decoded(proto: protos.TensorProto) -> NDArray[Any]:
    """The elements of a tensor that lists them as numbers, or packs several in a byte."""
    if proto.data_type in _LISTS:
        return np.array(getattr(proto, _LISTS[proto.data_type]), dtype_of(proto.data_type))
    from onnx import numpy_helper

    return numpy_helper.to_array(proto)


def _checked_shape(sizes: Any) -> tuple[int, ...]:
    if any(size < 0 for size in sizes):
        raise ModelError(f"a tensor has the negative shape {tuple(sizes)}.")
    limits.ELEMENTS.check(math.prod(sizes))
    return tuple(sizes)
