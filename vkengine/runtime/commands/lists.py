"""Turns dispatches and copies into one Vulkan command buffer, with the barriers they need."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from vkengine.runtime.commands.binding import Bound, TableEntry
from vkengine.runtime.commands.descriptors import DescriptorSets, Uniforms
from vkengine.runtime.commands.hazards import Hazards
from vkengine.runtime.device.api import Handle, check, vk
from vkengine.runtime.device.context import Context
from vkengine.runtime.memory.pool import Pool
from vkengine.runtime.pipelines.creation import DESCRIPTOR, Pipeline
from vkengine.runtime.pipelines.work import Copy, cost

# Of a dispatch: its first group, its grid and its cost.
Part: TypeAlias = tuple[int, tuple[int, int, int] | TableEntry, int]

_descriptor = DESCRIPTOR.pack
_COMPUTE_BIND_POINT = 1  # VK_PIPELINE_BIND_POINT_COMPUTE
_COMPUTE_STAGE = 32  # VK_SHADER_STAGE_COMPUTE_BIT


class Barrier:
    """A global memory barrier. Per-buffer ones are no cheaper on any driver."""

    def __init__(self, stages: int, writes: int, later_stages: int, later_accesses: int) -> None:
        self._memory = vk.VkMemoryBarrier(srcAccessMask=writes, dstAccessMask=later_accesses)
        memory, null = vk.ffi.addressof(self._memory), vk.ffi.NULL
        self._arguments = stages, later_stages, 0, 1, memory, 0, null, 0, null

    def arguments(self, commands: Handle) -> tuple[Any, ...]:
        """Those of `vkCmdPipelineBarrier`."""
        return commands, *self._arguments


class Barriers(NamedTuple):
    between_shaders: Barrier
    between_anything: Barrier
    before_host_reads: Barrier
    before_table_reads: Barrier

    @staticmethod
    def make() -> "Barriers":
        compute = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT
        both = compute | vk.VK_PIPELINE_STAGE_TRANSFER_BIT
        shader_writes = vk.VK_ACCESS_SHADER_WRITE_BIT
        shader_accesses = shader_writes | vk.VK_ACCESS_SHADER_READ_BIT
        writes = shader_writes | vk.VK_ACCESS_TRANSFER_WRITE_BIT
        accesses = writes | shader_accesses | vk.VK_ACCESS_TRANSFER_READ_BIT
        table_reads = accesses | vk.VK_ACCESS_UNIFORM_READ_BIT
        table_reads |= vk.VK_ACCESS_INDIRECT_COMMAND_READ_BIT
        return Barriers(
            Barrier(compute, shader_writes, compute, shader_accesses),
            Barrier(both, writes, both, accesses),
            Barrier(both, writes, vk.VK_PIPELINE_STAGE_HOST_BIT, vk.VK_ACCESS_HOST_READ_BIT),
            Barrier(both, writes, both | vk.VK_PIPELINE_STAGE_DRAW_INDIRECT_BIT, table_reads),
        )


class CommandList:
    """A command buffer and the resources it refers to. It is reset and used again."""

    def __init__(self, context: Context, pool: Handle, uniforms: Pool, barriers: Barriers) -> None:
        info = vk.VkCommandBufferAllocateInfo(commandPool=pool, commandBufferCount=1)
        handle = vk.ffi.new("VkCommandBuffer*")
        result = vk.vkAllocateCommandBuffers(context.handle, vk.ffi.addressof(info), handle)
        check(result, "allocate a command buffer")
        self.handle = handle[0]
        self._barriers = barriers
        self._sets = DescriptorSets(context)
        self._uniforms = Uniforms(uniforms)
        self._begin_info = vk.VkCommandBufferBeginInfo()
        self._region = vk.ffi.new("VkBufferCopy*")
        self._null = vk.ffi.NULL
        self._is_open = self._has_descriptors = False

    def begin(self, replayed: bool, reads_table: bool = False) -> None:
        """Start empty. A `replayed` list holds only dispatches, and may be queued many times."""
        if self._is_open:  # An exception cut its last use short.
            vk.vkResetCommandBuffer(self.handle, 0)
        self._is_open = True
        if self._has_descriptors:  # Many lists hold only copies.
            self._sets.reset()
            self._uniforms.reset()
            self._has_descriptors = False
        self._hazards = Hazards()
        self._barrier = self._barriers.between_anything.arguments(self.handle)
        self._pipeline: Pipeline | None = None
        self.host_reads = False
        self.cost = self.dispatches = 0
        self._begin_info.flags = (
            vk.VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT
            if replayed
            else vk.VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT
        )
        result = vk.vkBeginCommandBuffer(self.handle, vk.ffi.addressof(self._begin_info))
        check(result, "begin a command buffer")
        self.barrier(reads_table)  # Whatever was submitted earlier is unknown here.
        if replayed:
            self._barrier = self._barriers.between_shaders.arguments(self.handle)

    def end(self) -> None:
        if not self._is_open:
            return
        if self.host_reads:
            vk.vkCmdPipelineBarrier(*self._barriers.before_host_reads.arguments(self.handle))
        end = vk.vkEndCommandBuffer
        self._is_open = False  # Python raises Ctrl-C only around calls, so not between these lines.
        check(end(self.handle), "end a command buffer")

    def barrier(self, before_table_reads: bool = False) -> None:
        if before_table_reads:
            vk.vkCmdPipelineBarrier(*self._barriers.before_table_reads.arguments(self.handle))
        else:
            vk.vkCmdPipelineBarrier(*self._barrier)

    def copy(self, copy: Copy) -> None:
        source, target, nbytes = copy.source, copy.target, copy.nbytes
        read = source.offset + copy.source_offset
        write = target.offset + copy.target_offset
        accesses = [
            (source.block.number, read, read + nbytes, False),
            (target.block.number, write, write + nbytes, True),
        ]
        if self._hazards.needs_barrier(accesses):
            self.barrier()
        self.copy_each([copy])

    def copy_each(self, copies: Sequence[Copy]) -> None:
        """Copies that overlap nothing which comes between the barriers before and after them."""
        commands, region, record, moved = self.handle, self._region, vk.vkCmdCopyBuffer, 0
        for source, target, nbytes, source_offset, target_offset in copies:
            if nbytes:
                region[0] = source.offset + source_offset, target.offset + target_offset, nbytes
                record(commands, source.block.handle, target.block.handle, 1, region)
                self.host_reads |= target.block.is_for_host
                moved += nbytes
        self.cost += cost(0, 2 * moved)

    def dispatch(self, bound: Bound, part: Part, barrier: bool | None) -> None:
        """Record a part of a dispatch. If `barrier` is None, its byte ranges decide."""
        first_group, grid, work = part
        self._has_descriptors = True
        commands, encoding, memories = self.handle, bound.encoding, bound.memories
        variant = encoding.variant
        module, pipeline, descriptors = variant.module, variant.pipeline, variant.descriptors.copy()
        for number, start, length, _, place in encoding.ranges:
            memory = memories[number]
            descriptors[place] = _descriptor(memory.block.address, memory.offset + start, length)
        uniforms = encoding.uniforms
        if first_group:
            uniforms = (encoding.launch_from(first_group), *uniforms[1:])
        for block in uniforms:
            if type(block) is bytes:
                descriptors.append(self._uniforms.write(block))
            else:
                assert type(block) is TableEntry
                table, (start, length) = memories[-1], block
                descriptors.append(_descriptor(table.block.address, table.offset + start, length))
        sets = self._sets.write(module, b"".join(descriptors))
        if barrier is None:
            barrier = self._hazards.needs_barrier(bound.accesses())
        if barrier or first_group:
            vk.vkCmdPipelineBarrier(*self._barrier)
        if pipeline is not self._pipeline:
            assert pipeline is not None
            vk.vkCmdBindPipeline(commands, _COMPUTE_BIND_POINT, pipeline.handle)
            self._pipeline = pipeline
        layout = module.layout
        vk.vkCmdBindDescriptorSets(commands, _COMPUTE_BIND_POINT, layout, 0, 1, sets, 0, self._null)
        if pushed := encoding.pushed:
            vk.vkCmdPushConstants(commands, layout, _COMPUTE_STAGE, 0, len(pushed), pushed)
        if type(grid) is TableEntry:
            table = memories[-1]
            vk.vkCmdDispatchIndirect(commands, table.block.handle, table.offset + grid.start)
        else:
            vk.vkCmdDispatch(commands, *grid)
        self.cost += work
        self.dispatches += 1
