"""Allocations from the driver."""

from itertools import count

import numpy as np
from numpy.typing import NDArray

from vkengine.core.errors import OutOfMemoryError
from vkengine.runtime.device.api import address, check, vk
from vkengine.runtime.device.context import Context
from vkengine.runtime.memory import heaps
from vkengine.runtime.memory.heaps import Property, Purpose


class Block:
    """One allocation with one VkBuffer over all of it.

    It is mapped if it is for the host, or if the GPU has no memory but the host's and allows it.
    """

    _numbers = count()

    def __init__(self, context: Context, size: int, purpose: Purpose, is_short: bool) -> None:
        self._context = context  # The device stays open for as long as its memory is mapped.
        self._device = context.handle
        self.number = next(self._numbers)
        self.size = size
        self.is_destroyed, self.is_for_host = False, purpose.is_for_host
        usage = (
            vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
            | vk.VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT
            | vk.VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT
            | vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT
            | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
        )
        info = vk.VkBufferCreateInfo(size=size, usage=usage)
        self._buffer, self._memory = map(context.objects.slot, ("Buffer", "DeviceMemory"))
        is_unified = context.info.kind == "integrated"
        try:
            self.handle = context.objects.create("Buffer", info, self._buffer)
            self.address = address(self.handle)
            properties = self._allocate(purpose, is_unified, is_short)
            self.is_mapped = self.is_for_host or (is_unified and Property.WRITABLE in properties)
            self.mapped = self._map() if self.is_mapped else np.empty(0, np.uint8)
        except BaseException:
            self.destroy()
            raise
        self.is_local = Property.LOCAL in properties
        self.is_coherent = Property.COHERENT in properties
        # Uncached memory is too slow to compute on. What the host wrote to incoherent memory could
        # leave its cache at any later time, over the GPU's next results.
        self.is_like_host_memory = self.is_coherent and Property.CACHED in properties

    def destroy(self) -> None:
        self._context.objects.destroy(self._buffer)
        self._context.objects.destroy(self._memory)
        self.is_destroyed = True

    def invalidate(self, offset: int, size: int) -> None:
        """Drop an aligned range from the host's caches, so that it sees what the GPU wrote."""
        stale = vk.VkMappedMemoryRange(memory=self._memory[0], offset=offset, size=size)
        result = vk.vkInvalidateMappedMemoryRanges(self._device, 1, vk.ffi.addressof(stale))
        check(result, "read mapped memory")

    def _allocate(self, purpose: Purpose, is_unified: bool, is_short: bool) -> Property:
        needs = vk.ffi.new("VkMemoryRequirements*")
        vk.vkGetBufferMemoryRequirements(self._device, self.handle, needs)
        types = heaps.memory_types(self._context.adapter)
        types = [kind for kind in types if needs.memoryTypeBits >> kind.number & 1]
        result = vk.VK_ERROR_OUT_OF_DEVICE_MEMORY
        for kind in heaps.ranked(types, purpose, needs.size, is_unified, is_short):
            info = vk.VkMemoryAllocateInfo(allocationSize=needs.size, memoryTypeIndex=kind.number)
            result = vk.vkAllocateMemory(
                self._device, vk.ffi.addressof(info), vk.ffi.NULL, self._memory
            )
            if result == vk.VK_SUCCESS:
                break
            self._memory[0] = vk.ffi.NULL
        if result == vk.VK_ERROR_TOO_MANY_OBJECTS:
            raise OutOfMemoryError("the driver allows no more allocations.")
        self._context.check(result, f"allocate {self.size:,} bytes")
        check(vk.vkBindBufferMemory(self._device, self.handle, self._memory[0], 0), "bind memory")
        return kind.properties

    def _map(self) -> NDArray[np.uint8]:
        pointer = vk.ffi.new("void**")
        check(vk.vkMapMemory(self._device, self._memory[0], 0, self.size, 0, pointer), "map memory")
        return np.frombuffer(vk.ffi.buffer(pointer[0], self.size), np.uint8)
