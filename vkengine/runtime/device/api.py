"""The raw Vulkan entry points, loaded on first use.

`vk.vkName` is the C function itself: the `vulkan` package's own wrappers cost ten times as much.
`vk.VkName` builds a struct, `vk.VK_NAME` is a constant, and `vk.ffi` is cffi.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

from vkengine.core.errors import DeviceError, DeviceLostError, OutOfMemoryError
from vkengine.runtime.device.loader import import_bindings

Handle: TypeAlias = Any

_bindings = cache(import_bindings)


class _Api:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        value = getattr(_bindings().lib if name.startswith("vk") else _bindings(), name)
        setattr(self, name, value)
        return value


vk = _Api()


def check(result: int, action: str, otherwise: type[DeviceError] = DeviceError) -> None:
    """Raise the error that a VkResult stands for. `action` completes "could not ..."."""
    if result >= 0:
        return
    name = vk.ffi.string(vk.ffi.cast("VkResult", result))
    message = f"could not {action}: the driver reported {name}."
    if result == vk.VK_ERROR_DEVICE_LOST:
        raise DeviceLostError(message)
    if result in (vk.VK_ERROR_OUT_OF_DEVICE_MEMORY, vk.VK_ERROR_OUT_OF_HOST_MEMORY):
        raise OutOfMemoryError(message)
    raise otherwise(message)


def query(function: Callable[..., Any], kind: str, *arguments: Any, **preset: Any) -> Any:
    """The array that one of Vulkan's ask-for-the-count-then-fill functions returns."""
    count = vk.ffi.new("uint32_t*")
    check(function(*arguments, count, vk.ffi.NULL) or 0, f"list each {kind}")
    items = vk.ffi.new(f"{kind}[]", [preset] * count[0] if preset else count[0])
    check(function(*arguments, count, items) or 0, f"list each {kind}")
    return items


def chain(*structs: Any) -> Any:
    """Link structs through `pNext`, and return a pointer to the first. The caller keeps them."""
    following = vk.ffi.NULL
    for struct in reversed(structs):
        struct.pNext = following
        following = vk.ffi.addressof(struct)
    return following


def text(characters: Any) -> str:
    return str(vk.ffi.string(characters).decode(errors="replace"))


def address(handle: Handle) -> int:
    return int(vk.ffi.cast("uintptr_t", handle))
