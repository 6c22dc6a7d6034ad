"""Leaves large initializers in the bytes of a model file, where protobuf would copy them twice.

The encoded model is rewritten so that each refers to those bytes as to external data.
"""

from collections.abc import Iterator
from typing import NamedTuple

from vkengine.onnx.messages import protos

# The location of that external data. No file can have this name.
LOCATION = "\0"

_WORTH_LEAVING = 4096  # bytes
_PATH_TO_DATA = (
    protos.ModelProto.GRAPH_FIELD_NUMBER,
    protos.GraphProto.INITIALIZER_FIELD_NUMBER,
    protos.TensorProto.RAW_DATA_FIELD_NUMBER,
)
# Protobuf's wire types.
_VARINT, _SIZED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


class _Field(NamedTuple):
    tag: int
    start: int
    payload: int
    end: int


def without_weights(data: bytes) -> bytes:
    """Raises ValueError or IndexError if the data is not protobuf."""
    return _rewritten(data, 0, len(data), _PATH_TO_DATA)


def _rewritten(data: bytes, start: int, end: int, path: tuple[int, ...]) -> bytes:
    pieces = []
    for field in _fields(data, start, end):
        size = field.end - field.payload
        if field.tag != path[0] << 3 | _SIZED or size < _WORTH_LEAVING:
            continue
        pieces.append(data[start : field.start])
        start = field.end
        if path[1:]:
            inner = _rewritten(data, field.payload, field.end, path[1:])
            pieces += [_encoded(field.tag), _encoded(len(inner)), inner]
        else:
            pieces.append(_reference(field.payload, size))
    return b"".join([*pieces, data[start:end]])


def _reference(offset: int, length: int) -> bytes:
    tensor = protos.TensorProto()
    for key, value in {"location": LOCATION, "offset": offset, "length": length}.items():
        tensor.external_data.add(key=key, value=str(value))
    return bytes(tensor.SerializeToString())


def _fields(data: bytes, position: int, end: int) -> Iterator[_Field]:
    while position < end:
        start = position
        tag, payload = _varint(data, position)
        if tag & 7 == _SIZED:
            size, payload = _varint(data, payload)
            position = payload + size
        elif tag & 7 == _VARINT:
            _, position = _varint(data, payload)
        else:
            position = payload + _FIXED_SIZES.get(tag & 7, end)
        if position > end or tag < 8:
            raise ValueError("not protobuf")
        yield _Field(tag, start, payload, position)


def _varint(data: bytes, position: int) -> tuple[int, int]:
    value = 0
    for count in range(10):
        byte = data[position + count]
        value |= (byte & 127) << 7 * count
        if byte < 128:
            return value, position + count + 1
    raise ValueError("not protobuf")


def _encoded(value: int) -> bytes:
    groups = [value >> shift & 127 for shift in range(0, max(value.bit_length(), 1), 7)]
    return bytes([*(group | 128 for group in groups[:-1]), groups[-1]])
