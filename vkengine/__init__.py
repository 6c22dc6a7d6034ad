"""Run ONNX models, array code and image operations on any GPU, through Vulkan."""

from typing import TYPE_CHECKING, Any

from vkengine import image, nn, ops, random
from vkengine.array.profiling import profile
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

if TYPE_CHECKING:
    from vkengine.onnx.session import Session as Session
else:

    def __getattr__(name: str) -> Any:
        if name == "Session":  # Array code need not wait for protobuf and the ONNX layer.
            from vkengine.onnx.session import Session

            return Session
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
    "image",
    "nn",
    "profile",
    "random",
]
if not TYPE_CHECKING:  # Type checkers follow the import above, but cannot evaluate this.
    __all__ += [*ops.__all__, "Session"]
