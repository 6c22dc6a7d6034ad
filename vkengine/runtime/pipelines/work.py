"""The plain records that describe work for the GPU.

Kernels only produce these. Barriers, splitting, profiling and replay are written once, for them.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from vkengine.runtime.memory.tensor import Memory, Tensor
from vkengine.runtime.pipelines.shaders import Shader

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

    @property
    def name(self) -> str:
        return self.shader if isinstance(self.shader, str) else self.shader.name


def cost(flops: int, nbytes: int) -> int:
    """A rough measure of running time, in operations."""
    return flops + _OPERATIONS_PER_BYTE * nbytes


class Copy(NamedTuple):
    source: Memory
    target: Memory
    nbytes: int
    source_offset: int = 0
    target_offset: int = 0
