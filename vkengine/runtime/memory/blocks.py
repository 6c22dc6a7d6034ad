"""Allocations from the driver, and the choice of memory type for each purpose."""

from enum import Enum, auto
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkengine.core.errors import OutOfMemoryError
from vkengine.runtime.device.api import address, check, vk
from vkengine.runtime.device.context import Context

# Without resizable BAR the host sees only 256 MiB of a discrete GPU: too little to stage data in.
_ROOMY_HEAP_BYTES = 1 << 30


class Purpose(Enum):
    DEVICE = auto()
    UPLOAD = auto()
    DOWNLOAD = auto()
    UNIFORM = auto()
    TABLE = auto()

    @property
    def is_mapped(self) -> bool:
        return self not in (Purpose.DEVICE, Purpose.TABLE)


class Block:
    """One allocation with one VkBuffer over all of it, mapped unless it is for the device alone."""

    _numbers = count()

    def __init__(self, context: Context, size: int, purpose: Purpose) -> None:
        self._context = context  # The device stays open for as long as its memory is mapped.
        self._device = context.handle
        self.number = next(self._numbers)
        self.size = size
        self.is_destroyed, self.is_mapped = False, purpose.is_mapped
        usage = (
            vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
            | vk.VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT
            | vk.VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT
            | vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT
            | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
        )
        info = vk.VkBufferCreateInfo(size=size, usage=usage)
        self._buffer, self._memory = map(context.objects.slot, ("Buffer", "DeviceMemory"))
        try:
            self.handle = context.objects.create("Buffer", info, self._buffer)
            self.address = address(self.handle)
            self._allocate(context, purpose)
            self.mapped = self._map() if purpose.is_mapped else np.empty(0, np.uint8)
        except BaseException:
            self.destroy()
            raise

    def destroy(self) -> None:
        self._context.objects.destroy(self._buffer)
        self._context.objects.destroy(self._memory)
        self.is_destroyed = True

    def _allocate(self, context: Context, purpose: Purpose) -> None:
        needs = vk.ffi.new("VkMemoryRequirements*")
        vk.vkGetBufferMemoryRequirements(self._device, self.handle, needs)
        result = vk.VK_ERROR_OUT_OF_DEVICE_MEMORY
        for index in _memory_types(context, purpose, needs):
            info = vk.VkMemoryAllocateInfo(allocationSize=needs.size, memoryTypeIndex=index)
            result = vk.vkAllocateMemory(
                self._device, vk.ffi.addressof(info), vk.ffi.NULL, self._memory
            )
            if result == vk.VK_SUCCESS:
                break
            self._memory[0] = vk.ffi.NULL
        if result == vk.VK_ERROR_TOO_MANY_OBJECTS:
            raise OutOfMemoryError("the driver allows no more allocations.")
        context.check(result, f"allocate {self.size:,} bytes")
        check(vk.vkBindBufferMemory(self._device, self.handle, self._memory[0], 0), "bind memory")

    def _map(self) -> NDArray[np.uint8]:
        pointer = vk.ffi.new("void**")
        check(vk.vkMapMemory(self._device, self._memory[0], 0, self.size, 0, pointer), "map memory")
        return np.frombuffer(vk.ffi.buffer(pointer[0], self.size), np.uint8)


def _memory_types(context: Context, purpose: Purpose, needs: Any) -> list[int]:
    """The memory types that serve `purpose`, best first."""
    memory = vk.ffi.new("VkPhysicalDeviceMemoryProperties*")
    vk.vkGetPhysicalDeviceMemoryProperties(context.adapter.physical, memory)
    local = vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
    cached = vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT
    mappable = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
    required = mappable if purpose.is_mapped else local
    ranked = []
    for index in range(memory.memoryTypeCount):
        flags = memory.memoryTypes[index].propertyFlags
        heap_bytes = memory.memoryHeaps[memory.memoryTypes[index].heapIndex].size
        usable = flags & required == required and not flags & ~(local | cached | mappable)
        if usable and needs.memoryTypeBits >> index & 1 and needs.size <= heap_bytes:
            preferred = {
                Purpose.DEVICE: True,
                Purpose.TABLE: True,
                # The host writes device memory faster than the GPU fetches host memory...
                Purpose.UPLOAD: bool(flags & local) and heap_bytes >= _ROOMY_HEAP_BYTES,
                # ...but reads it hundreds of times slower than cached memory.
                Purpose.DOWNLOAD: bool(flags & cached),
                Purpose.UNIFORM: bool(flags & local),
            }[purpose]
            ranked.append((not preferred, index))
    return [index for _, index in sorted(ranked)]
