"""Keeps track of a device's Vulkan objects, so that closing it can destroy them all."""

from typing import Any, TypeAlias

from vkengine.runtime.device.api import Handle, check, vk

Slot: TypeAlias = Any  # a pointer to a handle, which is null until the driver has made the object


class Objects:
    """Kinds are named as in `Vk<kind>`."""

    def __init__(self, device: Handle) -> None:
        self.device = device
        self._kinds: dict[Slot, str] = {}

    def __len__(self) -> int:
        return len(self._kinds)

    def slot(self, kind: str) -> Slot:
        """A place for a new handle. It is known before the call, so Ctrl-C cannot lose it."""
        slot = vk.ffi.new(f"Vk{kind}*")
        self._kinds[slot] = kind
        return slot

    def create(self, kind: str, info: Any, slot: Slot | None = None) -> Handle:
        slot = slot or self.slot(kind)
        function = getattr(vk, f"vkCreate{kind}")
        if (result := function(self.device, vk.ffi.addressof(info), vk.ffi.NULL, slot)) < 0:
            del self._kinds[slot]
            check(result, f"create a Vk{kind}")
        return slot[0]

    def destroy(self, slot: Slot) -> None:
        """Does nothing the second time."""
        if kind := self._kinds.get(slot):
            function = getattr(vk, "vkFreeMemory" if kind == "DeviceMemory" else f"vkDestroy{kind}")
            del self._kinds[slot]
            if slot[0]:
                function(self.device, slot[0], vk.ffi.NULL)

    def destroy_all(self) -> None:
        for slot in reversed(list(self._kinds)):
            self.destroy(slot)
