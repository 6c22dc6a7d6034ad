"""An open Vulkan device: the handles and the lock that the rest of the runtime shares."""

import threading

from vkengine.core.errors import DeviceError
from vkengine.runtime.api import create, query, vk
from vkengine.runtime.capabilities import Adapter


class Context:
    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter
        self.info = adapter.info
        self.queue_family, self.timestamp_bits = _compute_family(adapter)
        features, extensions = adapter.requested()
        queue_info = vk.VkDeviceQueueCreateInfo(
            queueFamilyIndex=self.queue_family, pQueuePriorities=[1.0]
        )
        device_info = vk.VkDeviceCreateInfo(
            pNext=features.core, pQueueCreateInfos=[queue_info], ppEnabledExtensionNames=extensions
        )
        self.handle = create("Device", adapter.physical, device_info)
        queue = vk.ffi.new("VkQueue*")
        vk.vkGetDeviceQueue(self.handle, self.queue_family, 0, queue)
        self.queue = queue[0]
        # Covers the pools, command recording and the queue. It is not held while waiting.
        self.lock = threading.RLock()


def _compute_family(adapter: Adapter) -> tuple[int, int]:
    families = query(
        vk.vkGetPhysicalDeviceQueueFamilyProperties, "VkQueueFamilyProperties", adapter.physical
    )
    for index, family in enumerate(families):
        if family.queueFlags & vk.VK_QUEUE_COMPUTE_BIT:
            return index, family.timestampValidBits
    raise DeviceError(f"{adapter.info.name} has no compute queue.")
