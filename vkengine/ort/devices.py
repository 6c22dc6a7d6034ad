"""How onnxruntime's API names devices and their memory. All but the CPU mean a Vulkan device."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

from vkengine.ort.errors import InvalidArgument


class OrtMemoryInfoDeviceType(IntEnum):
    """The kinds of device."""

    CPU = 0
    GPU = 1
    FPGA = 2
    NPU = 3


class OrtAllocatorType(IntEnum):
    """It has no effect."""

    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(IntEnum):
    """All but DEFAULT mean the host's memory."""

    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


class OrtDeviceMemoryType(IntEnum):
    """HOST_ACCESSIBLE means the host's memory."""

    DEFAULT = 0
    HOST_ACCESSIBLE = 5


_GPU_NAMES = ("vulkan", "cuda", "gpu", "dml", "webgpu")
_DEVICE_TYPES = {
    **{kind.name.lower(): kind for kind in OrtMemoryInfoDeviceType},
    **dict.fromkeys(_GPU_NAMES, OrtMemoryInfoDeviceType.GPU),
    "cann": OrtMemoryInfoDeviceType.NPU,
}


@dataclass(frozen=True)
class OrtDevice:
    """A device's description, from `OrtDevice.make`. It repeats what it was given.

    >>> import vkengine.ort as ort
    >>> device = ort.OrtDevice.make("cuda", 0)
    >>> device.device_type() == ort.OrtMemoryInfoDeviceType.GPU
    True
    """

    _type: int
    _id: int
    _vendor: int

    @classmethod
    def make(cls, ort_device_name: str, device_id: int, vendor_id: int = -1) -> Self:
        """From a name such as "cpu", "vulkan" or "cuda"."""
        if ort_device_name not in _DEVICE_TYPES:
            raise InvalidArgument(f"{ort_device_name!r} is none of {', '.join(_DEVICE_TYPES)}.")
        return cls(int(_DEVICE_TYPES[ort_device_name]), device_id, max(vendor_id, 0))

    def device_id(self) -> int:
        """Its number among the devices of its type."""
        return self._id

    def device_type(self) -> int:
        """As `OrtMemoryInfoDeviceType` numbers it."""
        return self._type

    def device_vendor_id(self) -> int:
        """The PCI vendor that was given, or 0."""
        return self._vendor

    def device_mem_type(self) -> int:
        """Always the default kind of memory."""
        return int(OrtDeviceMemoryType.DEFAULT)


@dataclass(frozen=True)
class OrtMemoryInfo:
    """Where a value lies: on the host for "Cpu" or pinned memory, and otherwise on Vulkan.

    >>> import vkengine.ort as ort
    >>> arena = ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR
    >>> info = ort.OrtMemoryInfo("Cuda", arena, 0, ort.OrtMemType.DEFAULT)
    >>> ort.OrtValue.ortvalue_from_shape_and_type([2], np.float32, memory_info=info).device_name()
    'vulkan'
    """

    name: str
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType
    device_vendor_id: int = 0
    _type: OrtMemoryInfoDeviceType | None = None  # Without it, the name tells.

    @classmethod
    def create_v2(
        cls,
        name: str,
        device_type: OrtMemoryInfoDeviceType,
        vendor_id: int,
        device_id: int,
        device_mem_type: OrtDeviceMemoryType,
        alignment: int,
        allocator_type: OrtAllocatorType,
    ) -> Self:
        """The form that names the type of device. `alignment` has no effect."""
        mem_type = OrtMemType.CPU if device_mem_type else OrtMemType.DEFAULT
        return cls(name, allocator_type, device_id, mem_type, vendor_id, device_type)

    @property
    def device_mem_type(self) -> OrtDeviceMemoryType:
        """HOST_ACCESSIBLE for a device's memory that lies on the host."""
        is_pinned = self.name.endswith("Pinned") or (self._type and self.mem_type)
        return OrtDeviceMemoryType.HOST_ACCESSIBLE if is_pinned else OrtDeviceMemoryType.DEFAULT


def device_type_of(info: OrtMemoryInfo) -> str:
    """The name that `OrtValue` takes for this place."""
    is_cpu = info.name == "Cpu" if info._type is None else info._type == OrtMemoryInfoDeviceType.CPU
    if is_cpu or info.mem_type or info.device_mem_type:
        return "cpu"
    return "vulkan" if info.name.lower() == "vulkan" else "gpu"
