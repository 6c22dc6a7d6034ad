"""onnxruntime's Python API, on a Vulkan device.

`import vkengine.ort as ort` replaces it in your own code, and `install()` in other people's.
"""

from vkengine.ort import capi
from vkengine.ort.binding import IOBinding, SessionIOBinding
from vkengine.ort.description import ModelMetadata, NodeArg
from vkengine.ort.devices import (
    OrtAllocatorType,
    OrtDevice,
    OrtDeviceMemoryType,
    OrtMemoryInfo,
    OrtMemoryInfoDeviceType,
    OrtMemType,
)
from vkengine.ort.environment import (
    disable_telemetry_events,
    enable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_device,
    get_version_string,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_seed,
)
from vkengine.ort.options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from vkengine.ort.rerouting import install
from vkengine.ort.session import InferenceSession
from vkengine.ort.values import OrtValue

__version__ = get_version_string()

__all__ = [
    "ExecutionMode", "ExecutionOrder", "GraphOptimizationLevel", "IOBinding", "InferenceSession",
    "ModelMetadata", "NodeArg", "OrtAllocatorType", "OrtDevice", "OrtDeviceMemoryType",
    "OrtMemType", "OrtMemoryInfo", "OrtMemoryInfoDeviceType", "OrtValue", "RunOptions",
    "SessionIOBinding", "SessionOptions",
    "capi", "disable_telemetry_events", "enable_telemetry_events", "get_all_providers",
    "get_available_providers", "get_device", "get_version_string", "install", "preload_dlls",
    "set_default_logger_severity", "set_default_logger_verbosity", "set_seed",
]  # fmt: skip

# A pickle names a class by its `__module__`, and only this path is promised to stay.
for _name in __all__:
    if isinstance(_public := globals()[_name], type):
        _public.__module__ = __name__
