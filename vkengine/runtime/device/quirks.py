"""What Vulkan cannot be asked in a portable way. Only this module may look at the vendor."""

from vkengine.runtime.device.api import Handle, chain, vk
from vkengine.runtime.device.info import DeviceInfo

_TYPICAL_COMPUTE_UNITS = {"discrete": 32, "integrated": 8}


def compute_units(physical: Handle, extensions: frozenset[str], kind: str) -> int:
    """How many workgroups it takes to give every part of the device one."""
    properties = vk.VkPhysicalDeviceProperties2()
    if "VK_NV_shader_sm_builtins" in extensions:
        nvidia = vk.VkPhysicalDeviceShaderSMBuiltinsPropertiesNV()
        vk.vkGetPhysicalDeviceProperties2(physical, chain(properties, nvidia))
        return int(nvidia.shaderSMCount)
    if "VK_AMD_shader_core_properties" in extensions:
        amd = vk.VkPhysicalDeviceShaderCorePropertiesAMD()
        vk.vkGetPhysicalDeviceProperties2(physical, chain(properties, amd))
        arrays = amd.shaderEngineCount * amd.shaderArraysPerEngineCount
        return int(arrays * amd.computeUnitsPerShaderArray)
    return _TYPICAL_COMPUTE_UNITS.get(kind, 4)


def submission_budget(info: DeviceInfo) -> int:
    """The operations that the slowest device of this class does in about half a second.

    Watchdogs reset a GPU after as little as two seconds in one submission.
    """
    if info.kind == "discrete":
        return 2 * 10**12 if "coopmat" in info.features else 3 * 10**11
    return 5 * 10**9 if info.kind == "software" else 5 * 10**10


def most_recorded_dispatches(info: DeviceInfo) -> int:
    """lavapipe maps memory for each descriptor set, and crashes at Linux's 65,530 mappings."""
    return 2**14 if info.kind == "software" else 2**20


def most_loop_turns(info: DeviceInfo) -> int:
    """lavapipe quietly ends an invocation's loops after 65,535 turns in all."""
    return 60_000 if info.kind == "software" else 2**31
