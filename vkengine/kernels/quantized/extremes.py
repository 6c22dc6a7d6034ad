"""The range of a tensor, in one pass, for quantizing it while a model runs."""

from vkengine.core.integers import ceil_div
from vkengine.core.symbolic import apply
from vkengine.kernels.common.binding_splits import split_to_fit
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.formula import Formula, Term
from vkengine.kernels.common.strided_iteration import access
from vkengine.kernels.elementwise.evaluate import evaluate
from vkengine.kernels.movement.copy import dense_copy, reshape
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

_ELEMENTS_PER_TURN = 256 * 4 * 4  # of one workgroup
_GROUPS_PER_UNIT = 8  # More would only queue for the same two atomics.


def extremes(builder: KernelBuilder, x: Tensor, y: Tensor) -> None:
    """Write to `y`, which is two float32, how far the floats of `x` reach below and above zero."""
    zero = Formula((Term("scalar", y.dtype, (0,)), Term("abs", y.dtype, (0,))), (0.0,))
    evaluate(builder, zero, [], y)
    if 0 in x.shape:
        return
    most_groups = _GROUPS_PER_UNIT * builder.info.limits.compute_units
    flat = reshape(builder, x.permute(x.layout.order()), (x.size,))
    if flat.strides[0] != 1:
        flat = dense_copy(builder, flat)
    for (part,) in split_to_fit(builder, [flat]):
        groups = apply(min, ceil_div(part.size, _ELEMENTS_PER_TURN), most_groups)
        constants = {"X_ACCESS": access(part.layout.offset, (1,))}
        params = {"count": part.size, "groups": groups}
        builder.emit(Dispatch("extremes", groups, {"y": y, "x": part}, constants, params))
