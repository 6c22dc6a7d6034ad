"""Compute pipelines, created in parallel and cached by shader, constants and dtypes."""

import os
import struct
import time
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from vkengine.core import dtypes
from vkengine.core.errors import CompilerError
from vkengine.runtime.device import inspection
from vkengine.runtime.device.api import Handle, check, vk
from vkengine.runtime.device.context import Context
from vkengine.runtime.parallel import call_each
from vkengine.runtime.pipelines import shaders, tailoring
from vkengine.runtime.pipelines.shaders import Shader
from vkengine.runtime.pipelines.work import Dispatch

DESCRIPTOR = struct.Struct("<3Q")  # VkDescriptorBufferInfo: buffer, offset, range
_REQUIRE_FULL_SUBGROUPS = 2  # a VkPipelineShaderStageCreateFlagBits that the bindings lack


class Module:
    """A shader on one device, with what all its pipelines share."""

    def __init__(self, context: Context, shader: Shader) -> None:
        create = context.objects.create
        self.shader = shader
        self.interface = interface = shader.interface
        self.writable: dict[int, bool] = {}
        for slot, writable in interface.buffers.values():
            self.writable[slot] = self.writable.get(slot, False) or writable
        kinds = dict.fromkeys(self.writable, vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER)
        kinds |= dict.fromkeys(sorted(interface.uniforms), vk.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER)
        self.slots = list(kinds)
        self.uniforms = [interface.uniforms[slot] for slot in sorted(interface.uniforms)]

        stage = vk.VK_SHADER_STAGE_COMPUTE_BIT
        bindings = [(slot, kind, 1, stage) for slot, kind in kinds.items()]
        set_info = vk.VkDescriptorSetLayoutCreateInfo(pBindings=bindings)
        self.set_layout = create("DescriptorSetLayout", set_info)
        pushed = [(stage, 0, interface.push_constants.size)] if interface.push_constants else []
        layout_info = vk.VkPipelineLayoutCreateInfo(
            pSetLayouts=[self.set_layout], pPushConstantRanges=pushed
        )
        self.layout = create("PipelineLayout", layout_info)
        # A template fills a whole set from packed bytes: one descriptor per slot, in order.
        entries = [
            (slot, 0, 1, kind, position * DESCRIPTOR.size, DESCRIPTOR.size)
            for position, (slot, kind) in enumerate(kinds.items())
        ]
        template_info = vk.VkDescriptorUpdateTemplateCreateInfo(
            pDescriptorUpdateEntries=entries, descriptorSetLayout=self.set_layout
        )
        self.template = create("DescriptorUpdateTemplate", template_info)


class Pipeline(NamedTuple):
    handle: Handle
    module: Module


class Pipelines:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._modules: dict[str | Shader, Module] = {}
        self._pipelines: dict[Hashable, Pipeline] = {}

    def __len__(self) -> int:
        return len(self._pipelines)

    def get(self, dispatches: Sequence[Dispatch]) -> list[Pipeline]:
        """The pipeline of each dispatch."""
        keys = [
            (d.shader, *d.constants.items(), *d.tensors, *[t.dtype for t in d.tensors.values()])
            for d in dispatches
        ]
        try:
            return [self._pipelines[key] for key in keys]
        except KeyError:
            self._create_missing(dict(zip(keys, dispatches, strict=True)))
        return [self._pipelines[key] for key in keys]

    def module(self, shader: str | Shader) -> Module:
        with self._context.lock:
            self._context.ensure_usable()
            if shader not in self._modules:
                chosen = shaders.resolve(shader, self._context.info.features)
                self._modules[shader] = Module(self._context, chosen)
            return self._modules[shader]

    def _create_missing(self, wanted: dict[Hashable, Dispatch]) -> None:
        modules = {key: self.module(dispatch.shader) for key, dispatch in wanted.items()}

        def build(key: Hashable) -> None:
            self._pipelines[key] = self._create(modules[key], wanted[key])

        with self._context.compiling:
            self._context.ensure_usable()
            missing = [key for key in wanted if key not in self._pipelines]
            if len(missing) == 1:
                build(missing[0])
            else:
                with ThreadPoolExecutor(os.cpu_count()) as threads:
                    call_each(threads, build, missing)

    def _code(self, module: Module, dispatch: Dispatch) -> bytes:
        code = module.shader.code
        if isinstance(dispatch.shader, str):
            code = tailoring.with_float_controls(code, self._context.adapter.float_controls)
            if "STEP0" in module.interface.constants:
                code = tailoring.for_formula(code, dispatch.constants.get("STEP", ()))
        return code

    def _create(self, module: Module, dispatch: Dispatch) -> Pipeline:
        code, values = self._code(module, dispatch), dict(self._constant_values(module, dispatch))
        # Each pipeline has a VkShaderModule of its own. MoltenVK could not share one among threads.
        objects = self._context.objects
        info = vk.VkShaderModuleCreateInfo(codeSize=len(code), pCode=code)
        slot = objects.slot("ShaderModule")
        try:
            handle = objects.create("ShaderModule", info, slot)
            return Pipeline(self._compile_and_report(module, handle, values), module)
        finally:
            objects.destroy(slot)

    def _compile_and_report(self, module: Module, code: Handle, values: dict[str, Any]) -> Handle:
        context, shader = self._context, module.shader
        if (inspector := context.inspector) is None:
            return self._compile(module, code, values, context.disk_cache.handle)
        flags = (
            inspection.CAPTURE_STATISTICS | inspection.CAPTURE_ASSEMBLY * inspector.wants_assembly
        )
        started = time.thread_time()
        handle = self._compile(module, code, values, vk.ffi.NULL, flags * context.has_statistics)
        seconds, statistics, assembly = time.thread_time() - started, {}, ""
        if context.has_statistics:
            statistics = inspection.statistics(context.handle, handle)
            assembly = (
                inspection.assembly(context.handle, handle) if inspector.wants_assembly else ""
            )
        inspector.on_pipeline(
            inspection.PipelineReport(
                shader.name, shader.features, values, seconds, statistics, assembly
            )
        )
        return handle

    def _compile(
        self, module: Module, code: Handle, values: dict[str, Any], cache: Handle, flags: int = 0
    ) -> Handle:
        entries, data = [], b""
        for name, value in values.items():
            constant = module.interface.constants[name]
            packed = struct.pack(f"<{constant.format}", value)
            entries.append((constant.id, len(data), len(packed)))
            data += packed
        specialization = vk.VkSpecializationInfo(pMapEntries=entries, dataSize=len(data))
        specialization.pData = vk.ffi.from_buffer(data)
        stage = vk.VkPipelineShaderStageCreateInfo(
            stage=vk.VK_SHADER_STAGE_COMPUTE_BIT,
            module=code,
            pName="main",
            pSpecializationInfo=specialization,
        )
        fixed_size = vk.VkPipelineShaderStageRequiredSubgroupSizeCreateInfo(
            requiredSubgroupSize=self._context.info.limits.subgroup_size
        )
        if "subgroups" in module.shader.features:
            stage.flags = _REQUIRE_FULL_SUBGROUPS
            if self._context.adapter.can_fix_subgroup_size:
                stage.pNext = vk.ffi.addressof(fixed_size)
        info = vk.VkComputePipelineCreateInfo(flags=flags, stage=stage, layout=module.layout)
        handle = self._context.objects.slot("Pipeline")
        result = vk.vkCreateComputePipelines(
            self._context.handle, cache, 1, vk.ffi.addressof(info), vk.ffi.NULL, handle
        )
        check(result, f"compile shader '{module.shader.name}'", CompilerError)
        return handle[0]

    def _constant_values(self, module: Module, dispatch: Dispatch) -> Iterator[tuple[str, Any]]:
        """The dispatch's own constants, and those that the runtime fills in where declared."""
        for name, value in dispatch.constants.items():
            if isinstance(value, tuple):
                yield from ((f"{name}{index}", item) for index, item in enumerate(value))
            else:
                yield name, value
        if isinstance(dispatch.shader, str):
            for name, tensor in dispatch.tensors.items():
                yield f"{name}_type", dtypes.shader_code(tensor.dtype)
            facts = {
                "SUBGROUP_SIZE": self._context.info.limits.subgroup_size,
                "PACKS_TO_NEAREST": self._context.adapter.float_controls.packs_to_nearest,
            }
            yield from (fact for fact in facts.items() if fact[0] in module.interface.constants)
