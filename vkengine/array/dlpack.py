"""DLPack capsules of NumPy arrays, also in bfloat16, which DLPack has and NumPy lacks."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkengine.core import dtypes

_BFLOAT = 4  # a DLDataTypeCode
# By a capsule's name: the bytes before its DLTensor.
_HEADER_BYTES = {b"dltensor": 0, b"dltensor_versioned": 16 + 2 * ctypes.sizeof(ctypes.c_void_p)}
_CODE_OFFSET = ctypes.sizeof(ctypes.c_void_p) + 12  # after the data, the device and the rank


def capsule_of(array: NDArray[Any], **options: Any) -> Any:
    """`array.__dlpack__(**options)`."""
    if not dtypes.is_bfloat16(array.dtype):
        return array.__dlpack__(**options)
    capsule = array.view(np.uint16).__dlpack__(**options)
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    name = name_of(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    start = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
    ctypes.c_uint8.from_address(start + _HEADER_BYTES[name] + _CODE_OFFSET).value = _BFLOAT
    return capsule
