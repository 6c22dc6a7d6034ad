"""Recurrent layers. A dispatch serves both directions, and as a rule thousands of time steps."""

from typing import Any, NamedTuple

import numpy as np

from vkengine.core import dtypes
from vkengine.core.cells import ACTIVATIONS, Cell
from vkengine.core.integers import ceil_div, next_power_of_two
from vkengine.core.symbolic import apply, decide
from vkengine.kernels.common.binding_splits import fits, max_binding_bytes
from vkengine.kernels.common.builder import KernelBuilder
from vkengine.kernels.common.strided_iteration import access
from vkengine.kernels.movement.copy import contiguous, copy
from vkengine.kernels.reduction.rows import AMPLE_REGISTERS
from vkengine.runtime.device import quirks
from vkengine.runtime.memory.tensor import Tensor
from vkengine.runtime.pipelines.work import Dispatch, cost

_FUNCTION_SLOTS = 3  # for each direction

# For `recurrence.comp`.
_THREADS = 256
# The most DEPTH, where an LSTM's weights take 16 registers for each, and the most QUADS.
_ROOM, _LEAN_ROOM = (8, 1536), (2, 512)
_MOST_TILES_EACH = 4  # More are loaded anew in each step, by too few workgroups.
_LARGEST_TEAM = 64  # A tile is whole quads of units.
_TOGETHER = (2, 1)  # One sequence's products hide the shuffles of another.
_UNWRITTEN = np.array([0xFFFFFFFF], np.uint32)
# A poll takes about 0.4 µs. Peers that run at the same time are seldom more than a few apart.
_PATIENCE = 100
_MOST_STEPS = 4096  # Small steps take longer than their work suggests, and watchdogs count time.
_LOOP_TURNS_OF_A_TILE = 128  # at most, besides those for each sequence
_BUDGET_SHARE = 4  # The runtime must not cut a grid for the watchdog, as that parts the peers.

# For `recurrent_step.comp`.
_UNITS_PER_GROUP = 8
_GRU_RESET = 3


class _Layer(NamedTuple):
    """What the dispatches of a layer share; see `cells.glsl`."""

    cell: Cell
    x: Tensor
    tensors: dict[str, Tensor]
    constants: dict[str, Any]
    params: dict[str, Any]

    def dispatch(self, shader: str, groups: int, first: int, steps: int) -> Dispatch:
        """For some steps, which a backward direction takes from the end."""
        length, _, batch, _ = self.x.shape
        backwards = [direction.backward for direction in self.cell.directions]
        times = [length - 1 - first if backward else first for backward in backwards]
        signs = [-1 if backward else 1 for backward in backwards]
        inputs = {
            f"x{number}": self.x.slice(0, time, steps, sign).slice(1, number, 1)
            for number, (time, sign) in enumerate(zip(times, signs, strict=True))
        }
        params = self.params | {"first_times": times, "time_steps": signs}
        flops = 2 * steps * batch * self.tensors["weights"].size
        return Dispatch(shader, groups, inputs | self.tensors, dict(self.constants), params, flops)


def recur(
    builder: KernelBuilder,
    cell: Cell,
    x: Tensor,
    weights: Tensor,
    initial: Tensor,
    optional: dict[str, Tensor],
) -> Tensor:
    """The state before the first step and after each, in float32, as errors would add up otherwise.

    `x` is (time, direction, batch, gates * hidden); `cells.glsl` describes the other tensors.
    """
    length, _, batch, _ = x.shape
    hidden = initial.shape[-1]
    tensors = {name: contiguous(builder, t) for name, t in {"weights": weights, **optional}.items()}
    slots = [
        activation
        for direction in (cell.directions[0], cell.directions[-1])
        for activation in (direction.activations * _FUNCTION_SLOTS)[:_FUNCTION_SLOTS]
    ]
    constants = {
        "CELL": cell.kind,
        "ACCESS": access(tensors["weights"].layout.offset, (hidden, 1)),
        "COUPLED": cell.coupled,
        "FUNCTION": tuple(ACTIVATIONS.index(activation.function) for activation in slots),
    }
    params = {
        "hidden": hidden,
        "batch": batch,
        "x_step_stride": x.strides[0],
        "x_batch_stride": x.strides[2],
        "x_stride": x.strides[3],
        "limit": cell.limit,
        "alphas": [activation.alpha for activation in slots],
        "betas": [activation.beta for activation in slots],
    }
    layer = _Layer(cell, x, tensors, constants, params)
    plan = None if cell.resets_first else _plan(builder, layer, initial)
    shape = (length + 1, *initial.shape)
    states = builder.empty(shape, dtypes.FLOAT32, pad_to=1 if plan is None else 4)
    copy(builder, initial, states.slice(0, 0, 1))
    if plan is None:
        _step_by_step(builder, layer, states)
    else:
        _in_loops(builder, layer, states, plan)
    return states


class _Plan(NamedTuple):
    """The names are those of `recurrence.comp`."""

    team: int
    depth: int
    round: int
    peers: int
    share: int
    patience: int
    steps: int  # in one dispatch, at most


def _plan(builder: KernelBuilder, layer: _Layer, initial: Tensor) -> _Plan | None:
    """No more workgroups than run at once. None if a dispatch for each step is better."""
    directions, batch, parts, hidden = initial.shape
    info, quads = builder.info, ceil_div(int(hidden), 4)
    most_depth, shared_quads = _ROOM if info.limits.registers >= AMPLE_REGISTERS else _LEAN_ROOM
    wanted = max(ceil_div(quads, most_depth), _THREADS // (4 * next_power_of_two(quads)))
    if (team := next_power_of_two(wanted)) > _LARGEST_TEAM:
        return None
    depth, tiles = ceil_div(quads, team), ceil_div(4 * quads, _THREADS // team)
    units = max(info.limits.compute_units // directions, 1)
    # A software driver's threads may take turns on one core, and then waiting gains nothing.
    peers, patience = (1, 0) if info.kind == "software" else (min(tiles, units), _PATIENCE)
    if tiles > _MOST_TILES_EACH * peers and info.kind != "software":
        return None
    share = ceil_div(batch, units // peers)
    size = decide(_round_size, share, min(team, shared_quads // (parts * team * depth)))
    turns = ceil_div(share, size) * tiles * (size + 1) * _LOOP_TURNS_OF_A_TILE // 2
    state_bytes = 16 * quads * directions * batch * parts
    step_bytes = apply(max, state_bytes, abs(layer.x.strides[0]) * layer.x.dtype.itemsize)
    work = cost(2 * batch * layer.tensors["weights"].size, 3 * step_bytes)
    steps = apply(
        min,
        _MOST_STEPS,
        quirks.most_loop_turns(info) // turns,
        quirks.submission_budget(info) // _BUDGET_SHARE // work,
        max_binding_bytes(builder) // step_bytes - 1,
    )
    if steps < 1 or not (fits(builder, layer.x) or layer.x.layout.order()[0] == 0):
        return None
    return _Plan(team, depth, size, peers, share, patience, steps)


def _round_size(share: int, most: int) -> int:
    """Few sizes, since each is a pipeline."""
    return min(1 if share == 1 else 4 if share <= 4 else most, most)


def _in_loops(builder: KernelBuilder, layer: _Layer, states: Tensor, plan: _Plan) -> None:
    length, directions, batch, _ = layer.x.shape
    words = Tensor(states.memory, dtypes.UINT32, states.layout)
    copy(builder, builder.table(_UNWRITTEN), words.slice(0, 1, length))
    groups = plan.peers * directions * ceil_div(batch, plan.share)
    for number in range(ceil_div(length, plan.steps)):
        first = number * plan.steps
        steps = apply(min, plan.steps, length - first)
        dispatch = layer.dispatch("recurrence", groups, first, steps)
        dispatch.tensors["states"] = states.slice(0, first, steps + 1)
        dispatch.constants |= {"TEAM": plan.team, "DEPTH": plan.depth, "ROUND": plan.round}
        dispatch.constants["TOGETHER"] = next(n for n in _TOGETHER if plan.round % n == 0)
        dispatch.params |= {
            "steps": steps,
            "directions": directions,
            "peers": plan.peers,
            "share": plan.share,
            "patience": plan.patience,
        }
        builder.emit(dispatch)


def _step_by_step(builder: KernelBuilder, layer: _Layer, states: Tensor) -> None:
    _, directions, batch, _, hidden = states.shape
    units = directions * batch * hidden
    gated = builder.empty(states.shape[1:], dtypes.FLOAT32) if layer.cell.resets_first else None

    def emit(step: int, kind: int, tensors: dict[str, Tensor]) -> None:
        dispatch = layer.dispatch("recurrent_step", ceil_div(units, _UNITS_PER_GROUP), step, 1)
        dispatch.tensors |= {"previous": states.slice(0, step, 1), **tensors}
        dispatch.constants["CELL"], dispatch.params["units"] = kind, units
        builder.emit(dispatch)

    for step in range(layer.x.shape[0]):
        tensors = {"next": states.slice(0, step + 1, 1)}
        if gated is not None:
            emit(step, _GRU_RESET, {"next": gated})
            tensors["gated"] = gated
        emit(step, layer.cell.kind, tensors)
