"""Has the shaders of any primitive report values that leave float16's range."""

from typing import NamedTuple

from vkengine.compiler.ir import Operand, Primitive, Spec
from vkengine.compiler.widening import RangeCheck, Watch
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.half_range import Narrowed, watch_dispatches
from vkengine.runtime.memory.tensor import Tensor


class Watched(NamedTuple):
    """Its checks only say what is narrowed, so that like nodes share one lowering."""

    primitive: Primitive
    narrowed: frozenset[Narrowed]
    survey: bool

    def infer(self, *inputs: Operand) -> Spec:
        return self.primitive.infer(*inputs)

    def lower(self, builder: KernelBuilder, out: Spec, *inputs: Tensor) -> Tensor:
        result = self.primitive.lower(builder, out, *inputs)
        watch_dispatches(builder, result, self.narrowed, self.survey)
        return result


def watched(primitive: Primitive, watch: Watch) -> tuple[Primitive, dict[Narrowed, RangeCheck]]:
    """The primitive to lower, and the node's own check for each that lowering may name."""
    if watch == Watch():
        return primitive, {}
    possible = {
        Narrowed.RESULT: watch.result,
        Narrowed.TEMPORARY: watch.operands | watch.absorbed if watch.operands else watch.absorbed,
        Narrowed.IN_REGISTERS: watch.absorbed,
    }
    checks = {narrowed: check for narrowed, check in possible.items() if check}
    return Watched(primitive, frozenset(checks), watch.survey), checks
