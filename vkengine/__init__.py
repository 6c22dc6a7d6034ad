"""Run ONNX models, array code and image operations on any GPU, through Vulkan."""

from typing import TYPE_CHECKING, Any

from vkengine import frontend, image, nn, random
from vkengine.core.errors import (
    DeviceError,
    DeviceLostError,
    Error,
    InputError,
    ModelError,
    OutOfMemoryError,
    UnsupportedError,
)
from vkengine.frontend import *  # noqa: F403
from vkengine.frontend.profiling import profile
from vkengine.runtime.device import Device, default_device, devices
from vkengine.runtime.info import DeviceInfo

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
    __all__ += [*frontend.__all__, "Session"]
