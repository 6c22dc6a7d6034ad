"""Run ONNX models, array code and image operations on any GPU, through Vulkan."""

import importlib
from typing import TYPE_CHECKING, Any

from vkengine import fft, image, linalg, nn, ops, random
from vkengine.array.profiling import profile
from vkengine.core import dtypes as _dtypes
from vkengine.core.errors import (
    DeviceError,
    DeviceLostError,
    Error,
    InputError,
    ModelError,
    OutOfMemoryError,
    UnsupportedError,
)
from vkengine.ops import *  # noqa: F403
from vkengine.runtime.device.info import DeviceInfo
from vkengine.runtime.engine import Device, default_device, devices
from vkengine.torch import from_torch

# A pickled Array is a call of this function, which it should name by its public path.
ops.asarray.__module__ = __name__

# Imported on first use, so that array code need not wait for protobuf and the ONNX layer.
_LAZY = {
    "LanguageModel": "vkengine.generation.language",
    "Session": "vkengine.onnx.session",
    "SpeechModel": "vkengine.generation.speech",
}

if TYPE_CHECKING:
    from vkengine.generation.language import LanguageModel as LanguageModel
    from vkengine.generation.speech import SpeechModel as SpeechModel
    from vkengine.onnx.session import Session as Session

    bfloat16: _dtypes.DType
else:

    def __getattr__(name: str) -> Any:
        if name == "bfloat16":  # Its package takes longer to import than this one.
            return _dtypes.bfloat16()
        if name in _LAZY:
            return getattr(importlib.import_module(_LAZY[name]), name)
        raise AttributeError(f"module 'vkengine' has no attribute '{name}'")


__all__ = [
    "Device",
    "DeviceError",
    "DeviceInfo",
    "DeviceLostError",
    "Error",
    "InputError",
    "ModelError",
    "OutOfMemoryError",
    "UnsupportedError",
    "default_device",
    "devices",
    "fft",
    "from_torch",
    "image",
    "linalg",
    "nn",
    "profile",
    "random",
]
if not TYPE_CHECKING:  # Type checkers follow the import above, but cannot evaluate this.
    __all__ += [*ops.__all__, *_LAZY, "bfloat16"]
