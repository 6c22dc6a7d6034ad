"""An open Vulkan device: the handles and locks that the runtime shares, and how its life ends.

A device closes once nothing refers to it. It fails for good if the driver loses it, or in the
child of a `fork`. At exit it is left idle but open: NVIDIA's driver crashes if objects are
destroyed that late.
"""

import atexit
import gc
import os
import threading
import weakref
from collections.abc import Callable
from functools import partial

from vkengine.core.errors import DeviceError, DeviceLostError
from vkengine.runtime.device import clocks, inspection, quirks
from vkengine.runtime.device.api import Handle, check, query, vk
from vkengine.runtime.device.capabilities import Adapter
from vkengine.runtime.device.instance import FORKED
from vkengine.runtime.device.objects import Objects
from vkengine.runtime.device.pipeline_cache import PipelineCache


class Context:
    def __init__(self, adapter: Adapter) -> None:
        if reason := quirks.refusal(adapter.chip):
            raise DeviceError(reason)
        if _contexts:
            gc.collect()  # Closes dropped devices: drivers allow only a few dozen at once.
        self.adapter = adapter
        self.info = adapter.info
        self.queue_family, self.timestamp_bits = _compute_family(adapter)
        self.inspector = inspection.current
        self.runs_nothing = bool(self.inspector and self.inspector.fragment_places)
        self.has_statistics = self.inspector is not None and adapter.has_statistics
        features, extensions = adapter.requested(self.has_statistics)
        queue_info = vk.VkDeviceQueueCreateInfo(
            queueFamilyIndex=self.queue_family, pQueuePriorities=[1.0]
        )
        device_info = vk.VkDeviceCreateInfo(
            pNext=features.core, pQueueCreateInfos=[queue_info], ppEnabledExtensionNames=extensions
        )
        handle = vk.ffi.new("VkDevice*")
        request = vk.ffi.addressof(device_info)
        check(vk.vkCreateDevice(adapter.physical, request, vk.ffi.NULL, handle), "open the device")
        self.handle = handle[0]
        queue = vk.ffi.new("VkQueue*")
        vk.vkGetDeviceQueue(self.handle, self.queue_family, 0, queue)
        self.queue = queue[0]
        self.objects = Objects(self.handle)
        self.disk_cache = PipelineCache(self.objects, adapter)
        # Covers the pools, command recording and the queue. Only a shortage of memory makes a
        # thread wait while it holds this.
        self.lock = threading.RLock()
        self.compiling = threading.Lock()  # Its own lock: other threads run on meanwhile.
        self.failure: Callable[[], DeviceError] | None = None
        self._exiting = False
        self._closer = weakref.finalize(self, _close, self.handle, self.objects, self.disk_cache)
        self._closer.atexit = False
        if release := clocks.keep_up(adapter):
            weakref.finalize(self, release).atexit = False
        _contexts.add(self)

    def ensure_usable(self) -> None:
        if self.failure is not None:
            raise self.failure()
        if self._exiting and threading.current_thread() is not threading.main_thread():
            raise SystemExit  # Ends a daemon thread quietly, before the driver is unloaded.

    def check(self, result: int, action: str) -> None:
        """`api.check`, for the calls by which a driver reports the loss of a device."""
        try:
            check(result, action)
        except DeviceLostError as error:
            raise self.lose(str(error)) from None

    def lose(self, cause: str) -> DeviceError:
        """Refuse all further use, and return the error that says so."""
        self.failure = partial(
            DeviceLostError,
            f"{self.info.name} was lost, and with it every array and session on it: {cause} "
            "Make them again, on a new Device or on the default one.",
        )
        return self.failure()

    def leave_idle(self) -> None:
        self._exiting = True
        if self.failure is None:
            with self.lock, self.compiling:
                _finish(self.handle, self.disk_cache)

    def disown(self) -> None:
        """Never call the driver again. The threads that may have held the locks are gone."""
        self._closer.detach()
        self.lock = threading.RLock()
        self.failure = partial(DeviceError, FORKED)


def _compute_family(adapter: Adapter) -> tuple[int, int]:
    families = query(
        vk.vkGetPhysicalDeviceQueueFamilyProperties, "VkQueueFamilyProperties", adapter.physical
    )
    for index, family in enumerate(families):
        if family.queueFlags & vk.VK_QUEUE_COMPUTE_BIT:
            return index, family.timestampValidBits
    raise DeviceError(f"{adapter.info.name} has no compute queue.")


def _finish(device: Handle, disk_cache: PipelineCache) -> None:
    if vk.vkDeviceWaitIdle(device) == vk.VK_SUCCESS:
        disk_cache.save()


def _close(device: Handle, objects: Objects, disk_cache: PipelineCache) -> None:
    _finish(device, disk_cache)
    objects.destroy_all()
    vk.vkDestroyDevice(device, vk.ffi.NULL)


def _for_each_context(action: Callable[[Context], None]) -> None:
    for context in list(_contexts):
        action(context)


_contexts: weakref.WeakSet[Context] = weakref.WeakSet()
atexit.register(_for_each_context, Context.leave_idle)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=partial(_for_each_context, Context.disown))
