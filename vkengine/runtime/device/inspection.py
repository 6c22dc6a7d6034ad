"""How a tool watches the driver's compiler, and stands in for hardware that is not there."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from numpy.typing import NDArray

from vkengine.runtime.device.api import Handle, query, text, vk
from vkengine.runtime.device.info import DeviceInfo
from vkengine.runtime.device.instance import instance

EXTENSION = "VK_KHR_pipeline_executable_properties"
CAPTURE_STATISTICS, CAPTURE_ASSEMBLY = 0x40, 0x80  # VkPipelineCreateFlagBits


class PipelineReport(NamedTuple):
    shader: str
    features: frozenset[str]
    constants: dict[str, Any]
    seconds: float
    """Of processor time, in the thread that called the compiler."""
    statistics: dict[str, float]
    """By the driver's own names. Empty if it gives none."""
    assembly: str


class Inspector(NamedTuple):
    on_pipeline: Callable[[PipelineReport], None]
    """Called for each new pipeline, from the thread that compiled it."""
    wants_assembly: bool = False
    fragment_places: Callable[[DeviceInfo], NDArray[Any]] | None = None
    """For a device that runs nothing: what `locate_elements.comp` would report. Every start-up
    check is then taken to pass."""


current: Inspector | None = None


@contextlib.contextmanager
def inspecting(inspector: Inspector) -> Iterator[None]:
    """Devices that are opened in this block report to `inspector`, and use no pipeline cache."""
    global current
    earlier, current = current, inspector
    try:
        yield
    finally:
        current = earlier


def statistics(device: Handle, pipeline: Handle) -> dict[str, float]:
    found = _ask("Statistics", "STATISTIC", device, _executable(pipeline))
    return {
        text(x.name): (x.value.b32, x.value.i64, x.value.u64, x.value.f64)[x.format] for x in found
    }


def assembly(device: Handle, pipeline: Handle) -> str:
    """Each form of the code that the driver shows, from its IR to its machine code."""
    which = _executable(pipeline)
    forms = _ask("InternalRepresentations", "INTERNAL_REPRESENTATION", device, which)
    buffers = [vk.ffi.new("char[]", form.dataSize + 1) for form in forms]
    for form, buffer in zip(forms, buffers, strict=True):
        form.pData = buffer
    fill = instance().function("vkGetPipelineExecutableInternalRepresentationsKHR")
    fill(device, vk.ffi.addressof(which), vk.ffi.new("uint32_t*", len(forms)), forms)
    return "\n".join(map(text, buffers))


def _executable(pipeline: Handle) -> Any:
    return vk.VkPipelineExecutableInfoKHR(pipeline=pipeline)


def _ask(items: str, structure: str, device: Handle, executable: Any) -> Any:
    return query(
        instance().function(f"vkGetPipelineExecutable{items}KHR"),
        f"VkPipelineExecutable{items.removesuffix('s')}KHR",
        device,
        vk.ffi.addressof(executable),
        sType=getattr(vk, f"VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_{structure}_KHR"),
    )
