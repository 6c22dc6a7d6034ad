"""Descriptor sets and uniform buffers that live exactly as long as one command list."""

from vkengine.core.integers import round_up
from vkengine.runtime.device.api import Handle, check, vk
from vkengine.runtime.device.context import Context
from vkengine.runtime.memory.pool import ALIGNMENT, Buffer, Pool
from vkengine.runtime.pipelines.creation import DESCRIPTOR, Module

_SETS_PER_POOL = 64
_DESCRIPTORS_PER_POOL = 1024
_UNIFORM_CHUNK_BYTES = 16 << 10


class DescriptorSets:
    def __init__(self, context: Context) -> None:
        self._device, self._objects = context.handle, context.objects
        self._pools: list[Handle] = []
        self._pools_used = self._sets_left = self._descriptors_left = 0
        self._layout = vk.ffi.new("VkDescriptorSetLayout*")
        self._request = vk.VkDescriptorSetAllocateInfo(descriptorSetCount=1)
        self._request.pSetLayouts = self._layout
        self._request_pointer = vk.ffi.addressof(self._request)
        self._set = vk.ffi.new("VkDescriptorSet*")
        self._written: dict[tuple[Module, bytes], Handle] = {}

    def write(self, module: Module, descriptors: bytes) -> Handle:
        """A pointer to such a set, valid until the next call. The turns of a loop share theirs."""
        if (known := self._written.get((module, descriptors))) is not None:
            self._set[0] = known
            return self._set
        if not self._sets_left or self._descriptors_left < len(module.slots):
            self._next_pool()
        self._sets_left -= 1
        self._descriptors_left -= len(module.slots)
        self._layout[0] = module.set_layout
        if result := vk.vkAllocateDescriptorSets(self._device, self._request_pointer, self._set):
            check(result, "allocate a descriptor set")
        handle = self._set[0]
        vk.vkUpdateDescriptorSetWithTemplate(self._device, handle, module.template, descriptors)
        self._written[module, descriptors] = handle
        return self._set

    def reset(self) -> None:
        self._written.clear()
        for pool in self._pools[: self._pools_used]:
            vk.vkResetDescriptorPool(self._device, pool, 0)
        self._pools_used = self._sets_left = 0

    def _next_pool(self) -> None:
        if self._pools_used == len(self._pools):
            kinds = (vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, vk.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER)
            info = vk.VkDescriptorPoolCreateInfo(
                maxSets=_SETS_PER_POOL, pPoolSizes=[(kind, _DESCRIPTORS_PER_POOL) for kind in kinds]
            )
            self._pools.append(self._objects.create("DescriptorPool", info))
        self._request.descriptorPool = self._pools[self._pools_used]
        self._pools_used += 1
        self._sets_left, self._descriptors_left = _SETS_PER_POOL, _DESCRIPTORS_PER_POOL


class Uniforms:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._chunks: list[Buffer] = []
        self._position = self._end = 0
        self._mapped = memoryview(b"")
        self._written: dict[bytes, bytes] = {}

    def write(self, data: bytes) -> bytes:
        """Store one block, and return its descriptor. Equal blocks share a place in the cache."""
        if known := self._written.get(data):
            return known
        size = round_up(len(data), ALIGNMENT)
        if self._position + size > self._end:
            chunk = self._pool.allocate(max(size, _UNIFORM_CHUNK_BYTES))
            self._chunks.append(chunk)
            self._mapped = chunk.block.mapped.data
            self._position, self._end = chunk.offset, chunk.offset + chunk.nbytes
        start = self._position
        self._position += size
        self._mapped[start : start + len(data)] = data
        self._written[data] = DESCRIPTOR.pack(self._chunks[-1].block.address, start, size)
        return self._written[data]

    def reset(self) -> None:
        self._written.clear()
        self._chunks.clear()
        self._position = self._end = 0
