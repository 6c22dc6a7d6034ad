"""Asks a physical device what it can do."""

import os
from typing import Any

from vkengine.core.errors import InputError
from vkengine.runtime.device import inspection, quirks
from vkengine.runtime.device.api import Handle, chain, query, text, vk
from vkengine.runtime.device.info import FEATURES, DeviceInfo, Limits
from vkengine.runtime.device.instance import instance

_VULKAN_1_2 = 1 << 22 | 2 << 12
_VULKAN_1_3 = 1 << 22 | 3 << 12
_KINDS = ("other", "integrated", "discrete", "virtual", "software")  # by VkPhysicalDeviceType
_MATRICES = "VK_KHR_cooperative_matrix"
_MATRICES_NEED = {"coopmat", "fp16", "narrow", "subgroups"}
_BFLOAT16 = "VK_KHR_shader_bfloat16"
# That extension is newer than the bindings. Its features and its component type have this number.
_BFLOAT16_NUMBER = 1000141000
_DOT_PRODUCTS = "VK_KHR_shader_integer_dot_product"
_SIZE_CONTROL = "VK_EXT_subgroup_size_control"
_PORTABILITY = "VK_KHR_portability_subset"
_MEMORY_BUDGET = "VK_EXT_memory_budget"


class _Features:
    """The feature structs that vkengine reads from a device, and sets when it opens one."""

    def __init__(self) -> None:
        self.core = vk.VkPhysicalDeviceFeatures2()
        self.v11 = vk.VkPhysicalDeviceVulkan11Features()
        self.v12 = vk.VkPhysicalDeviceVulkan12Features()
        self.sizes = vk.VkPhysicalDeviceSubgroupSizeControlFeatures()
        self.matrices = vk.VkPhysicalDeviceCooperativeMatrixFeaturesKHR()
        self.dots = vk.VkPhysicalDeviceShaderIntegerDotProductFeatures()
        # Like this struct, it has three flags: the type, dot products, and cooperative matrices.
        self.bfloat16 = vk.VkPhysicalDeviceVulkanMemoryModelFeatures(sType=_BFLOAT16_NUMBER)
        self.statistics = vk.VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR(
            pipelineExecutableInfo=True
        )

    def switches(self) -> dict[str, list[tuple[Any, str]]]:
        """The Vulkan features that each of ours stands for."""
        return {
            "narrow": [
                (self.v11, "storageBuffer16BitAccess"),
                (self.v12, "storageBuffer8BitAccess"),
            ],
            "fp16": [(self.v12, "shaderFloat16")],
            "int64": [(self.core.features, "shaderInt64")],
            "float64": [(self.core.features, "shaderFloat64")],
            "subgroups": [
                (self.sizes, "subgroupSizeControl"),
                (self.sizes, "computeFullSubgroups"),
            ],
            "coopmat": [
                (self.matrices, "cooperativeMatrix"),
                (self.v12, "vulkanMemoryModel"),
                # Once the memory model is on, GLSL's ordinary atomics need this too.
                (self.v12, "vulkanMemoryModelDeviceScope"),
            ],
            "coopmat_bf16": [
                (self.bfloat16, "vulkanMemoryModel"),
                (self.bfloat16, "vulkanMemoryModelAvailabilityVisibilityChains"),
                (self.core.features, "shaderInt16"),
            ],
            "coopmat_int8": [(self.v12, "shaderInt8")],
            "int8_dot": [(self.dots, "shaderIntegerDotProduct")],
        }

    def linked(
        self, sizes: bool, matrices: bool, dots: bool, bfloat16: bool, statistics: bool = False
    ) -> Any:
        optional = [self.sizes] * sizes + [self.matrices] * matrices + [self.dots] * dots
        optional += [self.bfloat16] * bfloat16 + [self.statistics] * statistics
        return chain(self.core, self.v11, self.v12, *optional)


class Adapter:
    """A physical device: its public description, and the details needed to open it."""

    def __init__(self, index: int, physical: Handle) -> None:
        self.physical = physical
        listed = query(
            vk.vkEnumerateDeviceExtensionProperties, "VkExtensionProperties", physical, vk.ffi.NULL
        )
        self._extensions = frozenset(text(extension.extensionName) for extension in listed)
        self.has_memory_budget = _MEMORY_BUDGET in self._extensions
        self.has_statistics = inspection.EXTENSION in self._extensions
        self._core = vk.VkPhysicalDeviceProperties2()
        self._v11 = vk.VkPhysicalDeviceVulkan11Properties()
        self._v12 = vk.VkPhysicalDeviceVulkan12Properties()
        self._sizes = vk.VkPhysicalDeviceSubgroupSizeControlProperties()
        self._has_size_control = (
            _SIZE_CONTROL in self._extensions or _api_version(physical) >= _VULKAN_1_3
        )
        optional = [self._sizes] * self._has_size_control
        vk.vkGetPhysicalDeviceProperties2(
            physical, chain(self._core, self._v11, self._v12, *optional)
        )
        self.properties = self._core.properties
        self.uuid = bytes(self._v11.deviceUUID)
        # Asking for a size limits the subgroups in a workgroup, so it is done only if sizes vary.
        self.can_fix_subgroup_size = bool(
            self._sizes.requiredSubgroupSizeStages & vk.VK_SHADER_STAGE_COMPUTE_BIT
            and self._sizes.minSubgroupSize < self._sizes.maxSubgroupSize
        )
        self.chip = self._identify()
        self.float_controls = quirks.float_controls(self.chip)
        self.info = self._describe(index)

    def requested(self, statistics: bool) -> tuple[_Features, list[str]]:
        """The features and extensions to enable when opening the device."""
        wanted = _Features()
        wanted.v12.timelineSemaphore = wanted.v12.uniformBufferStandardLayout = True
        for name, switches in wanted.switches().items():
            for struct, field in switches:
                setattr(struct, field, name in self.info.features)
        sizes, matrices, dots, bfloat16 = (
            name in self.info.features
            for name in ("subgroups", "coopmat", "int8_dot", "coopmat_bf16")
        )
        wanted.linked(sizes, matrices, dots, bfloat16, statistics)
        useful = {_PORTABILITY, _SIZE_CONTROL, _DOT_PRODUCTS, _MEMORY_BUDGET}
        if statistics:
            useful.add(inspection.EXTENSION)
        if "coopmat" in self.info.features:
            useful.add(_MATRICES)
        if bfloat16:
            useful.add(_BFLOAT16)
        return wanted, sorted(useful & self._extensions)

    def _identify(self) -> quirks.Chip:
        nvidia = vk.VkPhysicalDeviceShaderSMBuiltinsPropertiesNV()
        amd = vk.VkPhysicalDeviceShaderCorePropertiesAMD()
        dots = vk.VkPhysicalDeviceShaderIntegerDotProductProperties()
        by_extension = {
            "VK_NV_shader_sm_builtins": nvidia,
            "VK_AMD_shader_core_properties": amd,
            _DOT_PRODUCTS: dots,
        }
        offered = [struct for name, struct in by_extension.items() if name in self._extensions]
        head = vk.VkPhysicalDeviceProperties2()
        vk.vkGetPhysicalDeviceProperties2(self.physical, chain(head, *offered))
        amd_arrays = amd.shaderEngineCount * amd.shaderArraysPerEngineCount
        sizes = self._sizes.minSubgroupSize, self._sizes.maxSubgroupSize
        return quirks.Chip(
            vendor=self.properties.vendorID,
            driver=self._v12.driverID,
            driver_version=text(self._v12.driverInfo),
            name=text(self.properties.deviceName),
            kind=_KINDS[self.properties.deviceType],
            subgroup_size=self._v11.subgroupSize,
            subgroup_range=sizes if self.can_fix_subgroup_size else None,
            compute_units=nvidia.shaderSMCount or amd_arrays * amd.computeUnitsPerShaderArray,
            has_dot_products=bool(dots.integerDotProduct4x8BitPackedSignedAccelerated),
            has_mixed_dot_products=bool(
                dots.integerDotProduct4x8BitPackedMixedSignednessAccelerated
            ),
            can_keep_infinities=bool(self._v12.shaderSignedZeroInfNanPreserveFloat32),
            can_round_halves_to_even=bool(self._v12.shaderRoundingModeRTEFloat16),
            can_keep_half_subnormals=bool(self._v12.shaderDenormPreserveFloat16),
        )

    def _describe(self, index: int) -> DeviceInfo:
        chip, features = self.chip, self._features() - _disabled_features()
        if not quirks.has_steady_subgroups(chip):
            features.discard("subgroups")
        has_matrices = features >= _MATRICES_NEED and quirks.matrices_pay(chip)
        shape = (
            max(self._matrix_shapes("FLOAT16", "FLOAT32"), default=None) if has_matrices else None
        )
        if shape is None:
            features.discard("coopmat")
        has_bfloat16 = features >= {"coopmat", "coopmat_bf16"}
        if not has_bfloat16 or shape not in self._matrix_shapes("BFLOAT16", "FLOAT32"):
            features.discard("coopmat_bf16")
        has_int8 = features >= {"coopmat", "coopmat_int8"}
        int8_shapes = self._matrix_shapes("SINT8", "SINT32", depths=(8, 16, 32)) if has_int8 else []
        if not int8_shapes:
            features.discard("coopmat_int8")
        limits, subgroup_size = self.properties.limits, quirks.subgroup_size(chip)
        most_in_subgroups = limits.maxComputeWorkGroupInvocations
        if self.can_fix_subgroup_size:
            most_in_subgroups = subgroup_size * self._sizes.maxComputeWorkgroupSubgroups
        return DeviceInfo(
            index=index,
            name=chip.name,
            kind=chip.kind,
            driver=f"{text(self._v12.driverName)} {chip.driver_version}".strip(),
            features=frozenset(features),
            limits=Limits(
                allocation_bytes=self._v11.maxMemoryAllocationSize,
                binding_bytes=limits.maxStorageBufferRange,
                binding_alignment=limits.minStorageBufferOffsetAlignment,
                bindings=limits.maxPerStageDescriptorStorageBuffers,
                push_constant_bytes=limits.maxPushConstantsSize,
                groups=tuple(limits.maxComputeWorkGroupCount),
                invocations=min(limits.maxComputeWorkGroupInvocations, most_in_subgroups),
                shared_bytes=limits.maxComputeSharedMemorySize,
                subgroup_size=subgroup_size,
                compute_units=quirks.compute_units(chip),
                matrix_shape=shape,
                int8_matrix_shape=max(int8_shapes, default=None),
                has_half_sums=shape is not None
                and shape in self._matrix_shapes("FLOAT16", "FLOAT16"),
                registers=quirks.registers(chip),
                fast_int8_dot="int8_dot" in features and chip.has_dot_products,
                fast_half_pairs=features >= {"fp16", "narrow"} and quirks.half_pairs_pay(chip),
            ),
        )

    def _features(self) -> set[str]:
        offered = _Features()
        linked = offered.linked(
            self._has_size_control,
            _MATRICES in self._extensions,
            _DOT_PRODUCTS in self._extensions,
            _BFLOAT16 in self._extensions,
        )
        vk.vkGetPhysicalDeviceFeatures2(self.physical, linked)
        features = {
            name
            for name, switches in offered.switches().items()
            if all(getattr(struct, field) for struct, field in switches)
        }
        needed = vk.VK_SUBGROUP_FEATURE_ARITHMETIC_BIT | vk.VK_SUBGROUP_FEATURE_SHUFFLE_BIT
        if self._v11.subgroupSupportedOperations & needed != needed:
            features.discard("subgroups")
        return features

    def _matrix_shapes(
        self, operands: str, sums: str, depths: tuple[int, ...] = (8, 16)
    ) -> list[tuple[int, int, int]]:
        """The products of these component types that tiles can be made of."""
        products = query(
            instance().function("vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"),
            "VkCooperativeMatrixPropertiesKHR",
            self.physical,
            sType=vk.VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR,
        )
        return [
            (product.MSize, product.NSize, product.KSize)
            for product in products
            if product.AType == product.BType == _component_type(operands)
            and product.CType == product.ResultType == _component_type(sums)
            and product.scope == vk.VK_SCOPE_SUBGROUP_KHR
            and not product.saturatingAccumulation
            and {product.MSize, product.NSize} <= {8, 16}
            and product.KSize in depths
        ]


def _component_type(name: str) -> int:
    return _BFLOAT16_NUMBER if name == "BFLOAT16" else getattr(vk, f"VK_COMPONENT_TYPE_{name}_KHR")


def _api_version(physical: Handle) -> int:
    properties = vk.ffi.new("VkPhysicalDeviceProperties*")
    vk.vkGetPhysicalDeviceProperties(physical, properties)
    return int(properties.apiVersion)


def _disabled_features() -> set[str]:
    names = set(os.environ.get("VKENGINE_DISABLE", "").replace(",", " ").split())
    if unknown := names - FEATURES.keys():
        raise InputError(
            f"VKENGINE_DISABLE names {', '.join(sorted(unknown))}; "
            f"the features are {', '.join(FEATURES)}."
        )
    return names


def adapters() -> list[Adapter]:
    """Every device with Vulkan 1.2 or newer."""
    usable = [p for p in instance().physical_devices if _api_version(p) >= _VULKAN_1_2]
    return [Adapter(index, physical) for index, physical in enumerate(usable)]
