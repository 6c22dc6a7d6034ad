"""ONNX's element types, and what a model declares about its inputs and outputs."""

from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from vkengine.core import dtypes
from vkengine.core.dtypes import DType
from vkengine.core.errors import ModelError, UnsupportedError
from vkengine.onnx.messages import protos

# The element types that Arrays have, as `onnx.TensorProto.DataType` numbers them.
ElementType: TypeAlias = Literal[1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 16]
# Floats of 4 to 8 bits, and integers of 2 and 4. On the device, wider Arrays stand for them.
SmallElementType: TypeAlias = Literal[17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28]
_DTYPES: dict[int, DType] = {
    protos.TensorProto.FLOAT: dtypes.FLOAT32,
    protos.TensorProto.DOUBLE: dtypes.FLOAT64,
    **{
        protos.TensorProto.DataType.Value(dtype.name.upper()): dtype
        for dtype in (dtypes.BOOL, *dtypes.INTEGERS, dtypes.FLOAT16)
    },
}
_ELEMENT_TYPES = {dtype: number for number, dtype in _DTYPES.items()}


def dtype_of(element_type: int) -> DType:
    """The NumPy dtype for one of the numbers in `onnx.TensorProto.DataType`."""
    if element_type in _DTYPES:
        return _DTYPES[element_type]
    if element_type == protos.TensorProto.BFLOAT16:
        return dtypes.bfloat16()
    from onnx import helper

    try:
        return np.dtype(helper.tensor_dtype_to_np_dtype(element_type))
    except KeyError:
        raise ModelError(f"{element_type} is not an ONNX element type.") from None


def element_type_of(dtype: DType) -> int:
    """The reverse of `dtype_of`."""
    if dtype in _ELEMENT_TYPES:
        return _ELEMENT_TYPES[dtype]
    from onnx import helper

    return int(helper.np_dtype_to_tensor_dtype(dtype))


def is_small_type(dtype: DType | None) -> bool:
    if dtype is None or dtypes.is_storable(dtype):
        return False
    return element_type_of(dtype) in get_args(SmallElementType)


class ValueInfo(NamedTuple):
    """An input or an output of a model."""

    name: str
    dtype: DType | None  # None if the model does not say
    shape: tuple[int | str | None, ...] | None  # None if even the rank is open
    kind: Literal["tensor", "sequence"] = "tensor"  # a sequence's dtype and shape are its items'
    optional: bool = False


def value_info(proto: protos.ValueInfoProto) -> ValueInfo:
    declared = proto.type
    if optional := declared.HasField("optional_type"):
        declared = declared.optional_type.elem_type
    if is_sequence := declared.HasField("sequence_type"):
        declared = declared.sequence_type.elem_type
    tensor = declared.tensor_type
    return ValueInfo(
        proto.name,
        dtype_of(tensor.elem_type) if tensor.elem_type else None,
        tuple(map(_size, tensor.shape.dim)) if tensor.HasField("shape") else None,
        "sequence" if is_sequence else "tensor",
        optional,
    )


def refuse_unsupported(info: ValueInfo) -> None:
    """For an input or an output of the model, which must be able to pass as an Array."""
    passes_widened = is_small_type(info.dtype) and info.kind == "tensor"
    if info.dtype is not None and not dtypes.is_storable(info.dtype) and not passes_widened:
        kind = "string" if info.dtype.kind == "O" else info.dtype
        raise UnsupportedError(f"{info.name!r:.200} has the unsupported type {kind}.")


def _size(dimension: protos.TensorShapeProto.Dimension) -> int | str | None:
    if dimension.HasField("dim_value"):
        return dimension.dim_value if dimension.dim_value >= 0 else None
    return dimension.dim_param or None
