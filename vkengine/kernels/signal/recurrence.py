"""Recurrent layers: one dispatch for each time step, which serves both directions."""

from vkengine.core import dtypes
from vkengine.core.cells import ACTIVATIONS, Cell
from vkengine.core.integers import ceil_div
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.strided_iteration import access
from vkengine.kernels.movement.copy import contiguous, copy
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

_UNITS_PER_GROUP = 8
_FUNCTION_SLOTS = 3  # for each direction
_GRU_RESET = 3


def recur(
    builder: KernelBuilder,
    cell: Cell,
    x: Tensor,
    weights: Tensor,
    initial: Tensor,
    optional: dict[str, Tensor],
) -> Tensor:
    """The state before the first step and after each, in float32, as errors would add up otherwise.

    `x` is (time, direction, batch, gates * hidden); the shader describes the other tensors.
    """
    length, directions, batch, _ = x.shape
    hidden = initial.shape[-1]
    states = builder.empty((length + 1, *initial.shape), dtypes.FLOAT32)
    copy(builder, initial, states.slice(0, 0, 1))
    shared = {name: contiguous(builder, t) for name, t in {"weights": weights, **optional}.items()}
    gated = builder.empty(initial.shape, dtypes.FLOAT32) if cell.resets_first else None
    slots = [
        activation
        for direction in (cell.directions[0], cell.directions[-1])
        for activation in (direction.activations * _FUNCTION_SLOTS)[:_FUNCTION_SLOTS]
    ]
    constants = {
        "ACCESS": access(shared["weights"].layout.offset, (hidden, 1)),
        "COUPLED": cell.coupled,
        "FUNCTION": tuple(ACTIVATIONS.index(activation.function) for activation in slots),
    }
    units = directions * batch * hidden
    params = {
        "hidden": hidden,
        "batch": batch,
        "units": units,
        "x_batch_stride": x.strides[2],
        "x_stride": x.strides[3],
        "limit": cell.limit,
        "alphas": [activation.alpha for activation in slots],
        "betas": [activation.beta for activation in slots],
    }

    def emit(kind: int, tensors: dict[str, Tensor], times: list[int]) -> None:
        groups, flops = ceil_div(units, _UNITS_PER_GROUP), 2 * batch * weights.size
        step_constants, step_params = {"CELL": kind, **constants}, {"times": times, **params}
        builder.emit(Dispatch("recurrence", groups, tensors, step_constants, step_params, flops))

    for step in range(length):
        times = [length - 1 - step if backward else step for backward, _ in cell.directions]
        tensors = {f"x{d}": x.slice(0, time, 1).slice(1, d, 1) for d, time in enumerate(times)}
        tensors |= {"previous": states.slice(0, step, 1), **shared}
        if gated is not None:
            emit(_GRU_RESET, {"next": gated, **tensors}, times)
            tensors["gated"] = gated
        emit(cell.kind, {"next": states.slice(0, step + 1, 1), **tensors}, times)
    return states
