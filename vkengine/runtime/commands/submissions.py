"""The device's queue. Submissions are numbered, and a timeline semaphore counts the finished."""

import time
from collections.abc import Sequence

from vkengine.runtime.device.api import Handle, chain, vk
from vkengine.runtime.device.context import Context

# Waking from a driver wait costs tens of microseconds, which matters only for short work.
_POLL_SECONDS = 0.002
# Python sees Ctrl-C only between calls.
_WAIT_NANOSECONDS = 50_000_000


class Queue:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._poll_seconds = 0.0 if context.info.kind == "software" else _POLL_SECONDS
        timeline = vk.VkSemaphoreTypeCreateInfo(semaphoreType=vk.VK_SEMAPHORE_TYPE_TIMELINE)
        self._semaphore = context.objects.create(
            "Semaphore", vk.VkSemaphoreCreateInfo(pNext=timeline)
        )
        self._signal = vk.VkTimelineSemaphoreSubmitInfo(pSignalSemaphoreValues=[0])
        self._submit = vk.VkSubmitInfo(pSignalSemaphores=[self._semaphore])
        self._submit_pointer = chain(self._submit, self._signal)
        self.submitted = 0

    def submit(self, command_buffers: Sequence[Handle]) -> int:
        """Submit under the device's lock, and return the submission's number."""
        handles = vk.ffi.new("VkCommandBuffer[]", command_buffers)
        self._submit.commandBufferCount = len(command_buffers)
        self._submit.pCommandBuffers = handles
        self._signal.pSignalSemaphoreValues[0] = self.submitted + 1
        submit, no_fence = vk.vkQueueSubmit, vk.ffi.NULL
        self.submitted += 1  # Before the call, because a Ctrl-C during it is raised as it returns.
        result = submit(self._context.queue, 1, self._submit_pointer, no_fence)
        if result < 0:
            self.submitted -= 1
            self._context.check(result, "submit work")
        return self.submitted

    def finished(self) -> int:
        """The number of the last submission that has finished."""
        value = vk.ffi.new("uint64_t*")
        result = vk.vkGetSemaphoreCounterValue(self._context.handle, self._semaphore, value)
        if result < 0:
            self._context.check(result, "ask how far the device is")
        if value[0] > self.submitted:  # A reset may end all waits by signalling the highest value.
            raise self._context.lose("the driver reset it.")
        return int(value[0])

    def wait(self, number: int) -> None:
        self._context.ensure_usable()
        stop_polling = time.perf_counter() + self._poll_seconds
        while time.perf_counter() < stop_polling:
            if self.finished() >= number:
                return
        info = vk.VkSemaphoreWaitInfo(pSemaphores=[self._semaphore], pValues=[number])
        result = vk.VK_TIMEOUT
        while result == vk.VK_TIMEOUT:
            result = vk.vkWaitSemaphores(
                self._context.handle, vk.ffi.addressof(info), _WAIT_NANOSECONDS
            )
            self._context.ensure_usable()
        self._context.check(result, "wait for the device")
        self.finished()  # A wait may also succeed because the device was lost.
