"""Softmax and normalisation: kernels that need a statistic of each row."""

import math
from collections.abc import Sequence
from typing import Any

from vkengine.core.dtypes import DType
from vkengine.core.integers import ceil_div, next_power_of_two
from vkengine.kernels.common.batched_matrices import result_frame
from vkengine.kernels.common.binding_splits import split_to_fit
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.formula import Formula
from vkengine.kernels.movement.copy import contiguous
from vkengine.runtime.device.info import Limits
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch

_THREADS = 256
# Enough loads in flight to hide latency, and few enough registers to keep the device full.
_QUADS_HELD = (4, 6, 8)
AMPLE_REGISTERS = 192  # With fewer, kernels must hold less.
MOST_HELD = 4 * _THREADS * _QUADS_HELD[-1]  # elements of a row
_PASSES = 3  # over a row
_FLOPS_PER_ELEMENT = 5


def softmax(
    builder: KernelBuilder,
    x: Tensor,
    axis: int,
    dtype: DType,
    logarithm: bool = False,
    when_masked: float = math.nan,
    epilogue: Formula | None = None,
    extras: Sequence[Tensor] = (),
    result: Tensor | None = None,
) -> Tensor:
    """`when_masked` is the result for a row that is all minus infinity.

    A `result` to write into must be contiguous along `axis`.
    """
    constants, params = {"LOGARITHM": logarithm}, {"when_masked": when_masked}
    return _along_rows(
        builder, "softmax", x, axis, dtype, epilogue, extras, constants, params, result
    )


def normalize(
    builder: KernelBuilder,
    x: Tensor,
    axis: int,
    dtype: DType,
    centred: bool,
    epsilon: float,
    epilogue: Formula | None,
    extras: Sequence[Tensor],
) -> Tensor:
    prefetches = builder.info.limits.registers >= AMPLE_REGISTERS
    constants, params = {"CENTRED": centred, "PREFETCHES": prefetches}, {"epsilon": epsilon}
    return _along_rows(builder, "normalize", x, axis, dtype, epilogue, extras, constants, params)


def _along_rows(
    builder: KernelBuilder,
    shader: str,
    x: Tensor,
    axis: int,
    dtype: DType,
    epilogue: Formula | None,
    extras: Sequence[Tensor],
    constants: dict[str, Any],
    params: dict[str, Any],
    result: Tensor | None = None,
) -> Tensor:
    order = [*[a for a in x.layout.order() if a != axis], axis]
    result = result or builder.empty(x.shape, dtype, order)
    source, *results = [t.broadcast(x.shape).permute(order) for t in (x, result, *extras)]
    if source.strides[-1] != 1:
        source = contiguous(builder, source)
    quads = ceil_div(x.shape[axis], 4)
    lanes, held = _share(quads, builder.info.limits)
    builder.require_loop(_PASSES * quads // lanes, f"{shader} over {x.shape[axis]:,} elements")
    constants |= {"LANES": lanes, "HELD": held, "LONG_ROWS": quads > lanes * held}
    cuts = [[a] * (1 + len(results)) for a in range(x.ndim - 1)]
    for rows, y, *more in split_to_fit(builder, [source, *results], cuts):
        frame, tensors = result_frame(y, epilogue, more, [rows.layout])
        builder.emit(
            Dispatch(
                shader,
                ceil_div(frame.batch * frame.rows, _THREADS // lanes),
                tensors | {"x": rows},
                frame.constants | constants,
                frame.params | params,
                _FLOPS_PER_ELEMENT * y.size,
            )
        )
    return result


def _share(quads: int, limits: Limits) -> tuple[int, int]:
    """The invocations for each row, and the quads that each of them holds."""
    choices = _QUADS_HELD if limits.registers >= AMPLE_REGISTERS else _QUADS_HELD[:1]
    # One subgroup needs no barriers, which is worth the registers.
    most_lanes = limits.subgroup_size if quads <= limits.subgroup_size * choices[-1] else _THREADS
    lanes = min(next_power_of_two(ceil_div(quads, _QUADS_HELD[0])), most_lanes)
    return lanes, next((n for n in choices if quads <= lanes * n), choices[-1])
