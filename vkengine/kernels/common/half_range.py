"""The Python side of `narrowing.glsl`: values that leave float16's range."""

from collections.abc import Container
from enum import Enum, auto

from vkengine.core import dtypes
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines import shaders

_SMALLEST_NORMAL, _LARGEST = 2.0**-14, 65504.0
# These narrow nothing, and a flag would only cost them another pipeline.
_MOVE_BITS = ("pack_strips", "realign", "select", "squeeze")


class Narrowed(Enum):
    """What a flag is about. It stands in for a check, until it is known which node that names."""

    RESULT = auto()
    TEMPORARY = auto()  # such as the float16 copy of an operand
    IN_REGISTERS = auto()  # an operand that the shader computes itself


def fits_half(value: float) -> bool:
    """Whether float16 holds this number with its full precision."""
    return value == 0 or _SMALLEST_NORMAL <= abs(value) <= _LARGEST


def watch_dispatches(
    builder: KernelBuilder, result: Tensor, wanted: Container[Narrowed], survey: bool
) -> None:
    """Give flags to the dispatches that narrow. A `survey` takes a float32 result for narrowed."""
    for dispatch in builder.dispatches:
        if not isinstance(dispatch.shader, str) or dispatch.shader in _MOVE_BITS:
            continue
        buffers = shaders.builtin(dispatch.shader, builder.info.features).interface.buffers
        written = [x for name, x in dispatch.tensors.items() if buffers[name].writable]
        is_last = any(x.memory is result.memory for x in written)
        narrowed = Narrowed.RESULT if is_last else Narrowed.TEMPORARY
        halves = any(x.dtype == dtypes.FLOAT16 for x in written)
        if narrowed in wanted and (halves or (survey and is_last)):
            dispatch.tensors = dispatch.tensors | {"range_flag": builder.flag(narrowed)}
            if survey:
                dispatch.constants = dispatch.constants | {"WATCHES_SINGLES": True}
        if Narrowed.IN_REGISTERS in wanted and "operand_flag" in buffers:
            flag = builder.flag(Narrowed.IN_REGISTERS)
            dispatch.tensors = dispatch.tensors | {"operand_flag": flag}
