"""Which of a device's memory types serves each purpose."""

from enum import Enum, IntFlag, auto
from typing import NamedTuple

from vkengine.runtime.device.api import chain, vk
from vkengine.runtime.device.capabilities import Adapter

# Without resizable BAR the host sees only 256 MiB of a GPU's memory: too little to keep data in.
_ROOMY_HEAP_BYTES = 1 << 30


class Purpose(Enum):
    DEVICE = auto()
    UPLOAD = auto()
    DOWNLOAD = auto()
    UNIFORM = auto()
    TABLE = auto()

    @property
    def is_for_host(self) -> bool:
        return self not in (Purpose.DEVICE, Purpose.TABLE)


class Property(IntFlag):
    """VkMemoryPropertyFlagBits. Types with any others, such as protected ones, are never used."""

    LOCAL = 1
    VISIBLE = 2
    COHERENT = 4
    CACHED = 8
    WRITABLE = VISIBLE | COHERENT


_KNOWN_PROPERTIES = 15


class MemoryType(NamedTuple):
    number: int
    properties: Property
    heap_bytes: int
    spare_bytes: int
    """What the driver's budget for this process leaves of the heap, or all of it without one."""


def memory_types(adapter: Adapter) -> list[MemoryType]:
    answer = vk.VkPhysicalDeviceMemoryProperties2()
    budget = vk.VkPhysicalDeviceMemoryBudgetPropertiesEXT()
    question = chain(answer, *[budget] * adapter.has_memory_budget)
    vk.vkGetPhysicalDeviceMemoryProperties2(adapter.physical, question)
    memory, found = answer.memoryProperties, []
    for number in range(memory.memoryTypeCount):
        flags, heap = memory.memoryTypes[number].propertyFlags, memory.memoryTypes[number].heapIndex
        size = memory.memoryHeaps[heap].size
        spare = (budget.heapBudget[heap] or size) - budget.heapUsage[heap]
        if flags <= _KNOWN_PROPERTIES:
            found.append(MemoryType(number, Property(flags), size, spare))
    return found


def ranked(
    types: list[MemoryType], purpose: Purpose, nbytes: int, is_unified: bool, is_short: bool
) -> list[MemoryType]:
    """The types to try for an allocation, best first.

    `is_unified` says that the GPU has no memory but the host's. `is_short` says that nothing more
    can be freed: only then do arrays leave a discrete GPU, or exceed the budget.
    """

    def is_usable(kind: MemoryType) -> bool:
        if purpose is Purpose.DOWNLOAD:
            return Property.VISIBLE in kind.properties
        if purpose.is_for_host:
            return Property.WRITABLE in kind.properties
        is_local, fits = Property.LOCAL in kind.properties, nbytes <= kind.spare_bytes
        if is_short:  # Beyond its budget a GPU pages or refuses, but the host may kill a process.
            return is_local or fits
        return fits and (is_local or is_unified)

    def merits(kind: MemoryType) -> tuple[bool, ...]:
        has, fits = kind.properties.__contains__, nbytes <= kind.spare_bytes
        is_roomy = kind.heap_bytes >= _ROOMY_HEAP_BYTES
        match purpose:
            case Purpose.UPLOAD:  # The host writes a GPU's memory faster than that fetches...
                return fits, has(Property.LOCAL) and is_roomy
            case Purpose.DOWNLOAD:  # ...but reads it hundreds of times slower than cached memory.
                return has(Property.CACHED), has(Property.COHERENT), fits
            case Purpose.UNIFORM:
                return fits, has(Property.LOCAL)
        return fits, has(Property.LOCAL), is_unified and is_roomy and has(Property.WRITABLE)

    usable = [kind for kind in types if nbytes <= kind.heap_bytes and is_usable(kind)]
    return sorted(usable, key=merits, reverse=True)  # Among equals, drivers list the best first.
