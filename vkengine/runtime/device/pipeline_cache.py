"""The driver's compiled pipelines, kept on disk between runs. Losing the file costs only time."""

from vkengine import toolchain
from vkengine.core.cache_files import read_checked, write_checked
from vkengine.runtime.device.api import vk
from vkengine.runtime.device.capabilities import Adapter
from vkengine.runtime.device.objects import Objects


class PipelineCache:
    def __init__(self, objects: Objects, adapter: Adapter) -> None:
        self._device = objects.device
        # Some drivers have one UUID for all their chips, but discard what another chip stored.
        found = adapter.properties
        name = f"{found.vendorID:04x}-{found.deviceID:04x}-{bytes(found.pipelineCacheUUID).hex()}"
        self._path = toolchain.cache_dir() / "pipelines" / f"{name}.bin"
        stored = read_checked(self._path)
        info = vk.VkPipelineCacheCreateInfo()
        info.initialDataSize = self._saved_bytes = len(stored)
        info.pInitialData = vk.ffi.from_buffer(stored)
        self.handle = objects.create("PipelineCache", info)

    def save(self) -> None:
        size = vk.ffi.new("size_t*")
        vk.vkGetPipelineCacheData(self._device, self.handle, size, vk.ffi.NULL)
        if size[0] <= self._saved_bytes:
            return
        data = vk.ffi.new("char[]", size[0])
        if vk.vkGetPipelineCacheData(self._device, self.handle, size, data) == vk.VK_SUCCESS:
            self._saved_bytes = size[0]
            write_checked(self._path, vk.ffi.buffer(data, size[0])[:])
