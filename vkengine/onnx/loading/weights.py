"""Decodes a model's tensors, without copying them where their encoding allows."""

import math
import mmap
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkengine.core import dtypes
from vkengine.core.errors import ModelError, UnsupportedError
from vkengine.onnx import limits
from vkengine.onnx.loading import embedded
from vkengine.onnx.messages import protos
from vkengine.onnx.tracing.values import HostTensor
from vkengine.onnx.types import dtype_of

# The types that have a list of their own in a TensorProto.
_LISTS: dict[int, str] = {
    protos.TensorProto.FLOAT: "float_data",
    protos.TensorProto.INT32: "int32_data",
    protos.TensorProto.INT64: "int64_data",
}


class WeightReader:
    """The tensors of one model, given its file (beside which external data lies) and its bytes."""

    def __init__(self, path: Path | None = None, encoded: bytes = b"") -> None:
        self._path = path
        self._mapped = {embedded.LOCATION: memoryview(encoded)}

    def dense(self, proto: protos.TensorProto) -> HostTensor:
        if proto.data_type in (proto.STRING, proto.COMPLEX64, proto.COMPLEX128):
            kind = proto.DataType.Name(proto.data_type).lower()
            raise UnsupportedError(f"tensor {proto.name!r:.200} has the unsupported type {kind}.")
        shape = _checked_shape(proto.dims)
        try:
            return HostTensor(self._elements(proto).reshape(shape))
        except (ValueError, TypeError) as error:
            raise ModelError(
                f"the data of tensor {proto.name!r:.200} does not fit its shape {shape}: {error}"
            ) from None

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
        nbytes = math.prod(proto.dims) * dtype.itemsize if dtype in dtypes.CODES else None
        place = {entry.key: entry.value for entry in proto.external_data}
        if proto.data_location == proto.EXTERNAL or place.get("location") == embedded.LOCATION:
            raw = self._external(proto.name, place, nbytes)
        elif proto.HasField("raw_data"):
            raw = memoryview(proto.raw_data)
        else:
            return _decoded(proto)
        if dtype in dtypes.CODES:
            return np.frombuffer(raw, dtype)
        return _decoded(
            protos.TensorProto(data_type=proto.data_type, dims=proto.dims, raw_data=bytes(raw))
        )

    def _external(self, name: str, place: dict[str, str], nbytes: int | None) -> memoryview:
        location = place.get("location", "")
        if location not in self._mapped:
            self._mapped[location] = self._map(location)
        data = self._mapped[location]
        start = int(place.get("offset", 0))
        length = int(place.get("length", 0)) or (len(data) - start if nbytes is None else nbytes)
        if not 0 <= start <= start + length <= len(data):
            raise ModelError(
                f"external data file {location!r:.200} is too short: it has {len(data):,} bytes, "
                f"and tensor {name!r:.200} takes {length:,} from offset {start:,}."
            )
        return data[start : start + length]

    def _map(self, location: str) -> memoryview:
        if self._path is None:
            raise ModelError(
                f"the model keeps weights in the external data file {location!r:.200}; "
                "open it by its path, so that this can be found."
            )
        try:
            path = _inside_folder(self._path, location)
            if not path.is_file():
                raise ModelError(f"external data file {location!r:.200} is missing.")
            with path.open("rb") as file:
                is_empty = path.stat().st_size == 0
                return memoryview(
                    b"" if is_empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                )
        except (OSError, ValueError, RuntimeError) as error:
            raise ModelError(f"cannot read external data file {location!r:.200}: {error}") from None


def _decoded(proto: protos.TensorProto) -> NDArray[Any]:
    """The elements of a tensor that lists them as numbers, or packs several in a byte."""
    if proto.data_type in _LISTS:
        return np.array(getattr(proto, _LISTS[proto.data_type]), dtype_of(proto.data_type))
    from onnx import numpy_helper

    return numpy_helper.to_array(proto)


def _inside_folder(model: Path, location: str) -> Path:
    """Where a location leads, if that is beside the model or beside the file that it links to.

    The second is for caches such as Hugging Face's, which link every file into one blob folder.
    """
    target = (model.parent / location).resolve()
    folders = model.parent.resolve(), model.resolve().parent
    if Path(location).is_absolute() or not any(map(target.is_relative_to, folders)):
        raise ModelError(f"external data path {location!r:.200} leaves the model's folder.")
    return target


def _checked_shape(sizes: Any) -> tuple[int, ...]:
    if any(size < 0 for size in sizes):
        raise ModelError(f"a tensor has the negative shape {tuple(sizes)}.")
    limits.ELEMENTS.check(math.prod(sizes))
    return tuple(sizes)
