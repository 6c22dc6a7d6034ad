"""Run ONNX models, array code and image operations on any GPU, through Vulkan."""

from vkengine import frontend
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
from vkengine.runtime.device import Device, default_device, devices
from vkengine.runtime.info import DeviceInfo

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
]
__all__ += frontend.__all__
