"""The process's Vulkan instance, and the validation layer that `VKENGINE_VALIDATE=1` adds."""

import ctypes
import logging
import os
import threading
from functools import cache
from typing import Any

from vkengine import toolchain
from vkengine.core.errors import DeviceError
from vkengine.runtime.device.api import Handle, check, query, text, vk
from vkengine.runtime.device.loader import DRIVER_ADVICE

API_VERSION = 1 << 22 | 3 << 12  # 1.3, where the device has it
_VALIDATION_LAYER = "VK_LAYER_KHRONOS_validation"
_PORTABILITY = "VK_KHR_portability_enumeration"  # MoltenVK stays hidden without it.
_SYNCHRONISATION = {"VALIDATE_SYNC": True, "SYNCVAL_SHADER_ACCESSES_HEURISTIC": True}
_GPU_ASSISTED = {
    "GPUAV_ENABLE": True,
    "VALIDATE_CORE": False,  # The layer wants one or the other.
    "GPUAV_POST_PROCESS_DESCRIPTOR_INDEXING": False,  # We index none, and it crashes lavapipe 26.
}
_ABOUT_ITSELF = ("validation is adjusting settings", "This shader will be very slow to compile")

FORKED = (
    "Vulkan cannot be used in a process that was forked after vkengine had started it. "
    'Use the "spawn" or "forkserver" start method, or fork before the first use of a device.'
)

validation_log = logging.getLogger("vkengine.validation")


class Instance:
    def __init__(self) -> None:
        validate = os.environ.get("VKENGINE_VALIDATE", "0") not in ("", "0")
        self.handle = _create_instance(validate)
        if validate and self.handle:
            self._log_validation_messages()
        self.physical_devices = list(self._physical_devices()) if self.handle else []

    def function(self, name: str) -> Any:
        """An extension's entry point, which the loader does not export."""
        return vk.ffi.cast(f"PFN_{name}", vk.vkGetInstanceProcAddr(self.handle, name.encode()))

    def _physical_devices(self) -> Any:
        try:
            return query(vk.vkEnumeratePhysicalDevices, "VkPhysicalDevice", self.handle)
        except DeviceError:
            return []  # The loader fails this call when every driver lacks its hardware.

    def _log_validation_messages(self) -> None:
        @vk.ffi.callback("PFN_vkDebugUtilsMessengerCallbackEXT")  # type: ignore[untyped-decorator]
        def report(_severity: int, _kind: int, data: Any, _user: Any) -> int:
            message = text(data.pMessage)
            if not any(remark in message for remark in _ABOUT_ITSELF):
                validation_log.error("%s", message)
            return 0

        self._report = report
        info = vk.VkDebugUtilsMessengerCreateInfoEXT(
            messageSeverity=vk.VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT
            | vk.VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
            messageType=vk.VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT,
        )
        info.pfnUserCallback = report
        result = self.function("vkCreateDebugUtilsMessengerEXT")(
            self.handle,
            vk.ffi.addressof(info),
            vk.ffi.NULL,
            vk.ffi.new("VkDebugUtilsMessengerEXT*"),
        )
        check(result, "listen to the validation layer")


def _create_instance(validate: bool) -> Handle | None:
    offered = query(vk.vkEnumerateInstanceExtensionProperties, "VkExtensionProperties", vk.ffi.NULL)
    portable = _PORTABILITY in {text(extension.extensionName) for extension in offered}
    if validate:
        settings = _GPU_ASSISTED if os.environ["VKENGINE_VALIDATE"] == "gpu" else _SYNCHRONISATION
        for name, is_on in (settings | {"ENABLE_MESSAGE_LIMIT": False}).items():
            os.environ[f"VK_KHRONOS_VALIDATION_{name}"] = str(is_on).lower()
    application = vk.VkApplicationInfo(pEngineName="vkengine", apiVersion=API_VERSION)
    info = vk.VkInstanceCreateInfo(
        flags=vk.VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR * portable,
        pApplicationInfo=application,
        ppEnabledLayerNames=[_VALIDATION_LAYER] * validate,
        ppEnabledExtensionNames=[_PORTABILITY] * portable + ["VK_EXT_debug_utils"] * validate,
    )
    handle = vk.ffi.new("VkInstance*")
    result = vk.vkCreateInstance(vk.ffi.addressof(info), vk.ffi.NULL, handle)
    if result == vk.VK_ERROR_INCOMPATIBLE_DRIVER:
        return None
    if result == vk.VK_ERROR_LAYER_NOT_PRESENT:
        raise DeviceError(f"VKENGINE_VALIDATE is set, but {_VALIDATION_LAYER} did not load.")
    check(result, "start Vulkan")
    return handle[0]


@cache
def _open() -> Instance:
    opened = Instance()
    chosen_by_user = "VK_DRIVER_FILES" in os.environ or "VK_ICD_FILENAMES" in os.environ
    if not opened.physical_devices and not chosen_by_user and (own := toolchain.software_driver()):
        os.environ["VK_ICD_FILENAMES"] = str(own.manifest)  # Old loaders know only this name.
        try:
            opened = Instance()
        finally:
            del os.environ["VK_ICD_FILENAMES"]
    if not opened.physical_devices:
        raise DeviceError(f"no Vulkan driver was found. {DRIVER_ADVICE}")
    return opened


_opening = threading.Lock()
_owner: int | None = None  # the process that started Vulkan


def instance() -> Instance:
    """The instance, with the system's drivers or else the one that `install-driver` fetched."""
    global _owner
    _owner = _owner or os.getpid()
    if _owner != os.getpid():
        raise DeviceError(FORKED)
    with _opening:
        return _open()


def _skip_exit_handlers() -> None:
    """A driver's exit handler would wait for threads that a forked child does not have.

    glibc calls the last handler first, and passes it the status. Python has finished by then.
    """
    if _owner and hasattr(libc := ctypes.CDLL(None), "on_exit"):
        libc.on_exit(libc._exit, None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_skip_exit_handlers)
