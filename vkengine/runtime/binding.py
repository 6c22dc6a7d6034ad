"""Resolves a dispatch's names and tensors to the bytes that Vulkan takes."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from vkengine.core.errors import UnsupportedError
from vkengine.runtime.hazards import Access
from vkengine.runtime.info import DeviceInfo
from vkengine.runtime.pipelines import DESCRIPTOR, Pipeline, Pipelines
from vkengine.runtime.pool import ALIGNMENT, Buffer
from vkengine.runtime.work import Dispatch, cost

# Shaders load up to four 8-byte elements at once, so bindings begin and end on such a boundary.
_WIDEST_LOAD = 32


class Encoding:
    """All of a dispatch that stays the same wherever its memory lies, since that is aligned.

    Each tensor is bound from an aligned start, and the shader is told where its element 0 lies.
    """

    def __init__(
        self, info: DeviceInfo, dispatch: Dispatch, pipeline: Pipeline, spare: Buffer
    ) -> None:
        module = pipeline.module
        self.pipeline = pipeline
        # Slots that get no tensor keep these. Readers and writers get different parts of `spare`.
        self.descriptors = [
            DESCRIPTOR.pack(spare.block.address, spare.offset + ALIGNMENT * writable, ALIGNMENT)
            for writable in module.writable.values()
        ]
        self.ranges: list[tuple[int, int, int, bool]] = []  # position, start, length, writable
        offsets = [0] * (max(module.writable) + 1)
        alignment = max(info.limits.binding_alignment, _WIDEST_LOAD)
        for name, tensor in dispatch.tensors.items():
            slot, width = module.interface.buffers[name].slot, tensor.dtype.itemsize
            low, high = tensor.layout.extent()
            start, end = low * width // alignment * alignment, high * width
            if isinstance(dispatch.shader, str) or low == high:  # A custom kernel may use length().
                end = max(end + -end % _WIDEST_LOAD, start + _WIDEST_LOAD)
            if end - start > info.limits.binding_bytes:
                raise UnsupportedError(
                    f"{dispatch.name} needs {end - start:,} bytes of a tensor of shape "
                    f"{tensor.shape} at once; {info.name} can bind {info.limits.binding_bytes:,}."
                )
            offsets[slot] = tensor.layout.offset - start // width
            self.ranges.append(
                (module.slots.index(slot), start, end - start, module.writable[slot])
            )
        self.cost = cost(dispatch.flops, sum([length for _, _, length, _ in self.ranges]))
        self._params = {"first_group": 0, "offsets": offsets, **dispatch.params}
        self.uniforms = [block.pack(self._params) for block in module.interface.uniforms.values()]
        self._push_block = module.interface.push_constants
        self._pushed = self._push_block.pack(self._params) if self._push_block else b""

    def pushed(self, first_group: int) -> bytes:
        """The push constants of the part that starts at `first_group`."""
        if first_group and self._push_block:
            return self._push_block.pack(self._params | {"first_group": first_group})
        return self._pushed


class Bound(NamedTuple):
    dispatch: Dispatch
    encoding: Encoding
    descriptors: bytes
    accesses: list[Access]
    cost: int


def bind(
    info: DeviceInfo, pipelines: Pipelines, dispatches: Sequence[Dispatch], spare: Buffer
) -> list[Bound]:
    if new := [dispatch for dispatch in dispatches if not dispatch.memo]:
        for dispatch, pipeline in zip(new, pipelines.get(new), strict=True):
            try:
                dispatch.memo[:] = dispatch.memo or [Encoding(info, dispatch, pipeline, spare)]
            except (struct.error, OverflowError):
                raise UnsupportedError(
                    f"{dispatch.name} takes numbers of 32 bits, not {dispatch.params}."
                ) from None
    return [_bind(dispatch, dispatch.memo[0]) for dispatch in dispatches]


def _bind(dispatch: Dispatch, encoding: Encoding) -> Bound:
    descriptors = encoding.descriptors.copy()
    accesses = []
    for tensor, (position, start, length, writable) in zip(
        dispatch.tensors.values(), encoding.ranges, strict=True
    ):
        block, start = tensor.memory.block, tensor.memory.offset + start
        descriptors[position] = DESCRIPTOR.pack(block.address, start, length)
        accesses.append((block.number, start, start + length, writable))
    return Bound(dispatch, encoding, b"".join(descriptors), accesses, encoding.cost)
