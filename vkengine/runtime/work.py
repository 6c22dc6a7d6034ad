"""The plain records that describe work for the GPU.

Kernels only produce these. Barriers, splitting, profiling and replay are written once, for them.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from vkengine.runtime.shaders import Shader
from vkengine.runtime.tensor import Memory, Tensor

# Even a slow GPU does about this many operations in the time it takes to move a byte.
_OPERATIONS_PER_BYTE = 8


@dataclass(slots=True)
class Dispatch:
    """One run of a shader. Tensors, constants and parameters go by their names in the shader."""

    shader: str | Shader
    groups: int | tuple[int, int, int]
    """Built-in shaders take a flat count, of any size: the runtime splits it as needed."""
    tensors: dict[str, Tensor]
    constants: dict[str, Any] = field(default_factory=dict)
    """Each new set of values costs a pipeline. A tuple sets NAME0, NAME1 and so on."""
    params: dict[str, Any] = field(default_factory=dict)
    flops: int = 0
    label: str = ""
    """The model node that this work belongs to, for the profiler."""
    memo: list[Any] = field(default_factory=list)
    """What the runtime has worked out about this dispatch, and about those that `on` makes."""

    def on(self, tensors: dict[str, Tensor]) -> "Dispatch":
        """The same work on tensors that differ only in their memory."""
        shader, groups, flops = self.shader, self.groups, self.flops
        return Dispatch(shader, groups, tensors, self.constants, self.params, flops, "", self.memo)

    @property
    def name(self) -> str:
        return self.shader if isinstance(self.shader, str) else self.shader.name

    @property
    def bytes(self) -> int:
        """The least that must move: each distinct element of each tensor, once."""
        total = 0
        for tensor in self.tensors.values():
            low, high = tensor.layout.extent()
            total += min(high - low, tensor.size) * tensor.dtype.itemsize
        return total


def cost(flops: int, nbytes: int) -> int:
    """A rough measure of running time, in operations."""
    return flops + _OPERATIONS_PER_BYTE * nbytes


class Copy(NamedTuple):
    source: Memory
    target: Memory
    nbytes: int
    source_offset: int = 0
    target_offset: int = 0
