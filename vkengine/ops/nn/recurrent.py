"""RNN, GRU and LSTM. One matrix product projects the inputs of all steps and both directions."""

from typing import NamedTuple

from vkengine.array.dispatch import apply
from vkengine.array.tracing import full_precision
from vkengine.compiler.primitives.signal import Recurrence
from vkengine.core.cells import Cell, CellKind
from vkengine.core.errors import InputError
from vkengine.ops import Array, arange, expand_dims, flip, moveaxis, stack, where, zeros
from vkengine.ops.nn.sliding import check_float


class CellWeights(NamedTuple):
    input: Array  # (direction, gates * hidden, features)
    recurrent: Array  # (direction, gates * hidden, hidden)
    biases: Array | None  # (direction, 2 * gates * hidden): for the input, then for the state
    peepholes: Array | None = None


def run_cell(
    cell: Cell,
    x: Array,
    weights: CellWeights,
    lengths: Array | None,
    initial: list[Array | None],
    hidden_size: int | None,
    batch_first: bool,
) -> tuple[Array, ...]:
    """The output of every step, and then each part of the final state.

    `x` is (time, batch, features), each initial state (direction, batch, hidden), and the output
    (time, direction, batch, hidden). With `batch_first`, the batch axis leads in all of them.
    """
    check_float(x, cell.kind.name)
    if batch_first:
        x, initial = x.swapaxes(0, 1), [None if a is None else a.swapaxes(0, 1) for a in initial]
    length, batch, features = x.shape
    directions, hidden = len(cell.directions), hidden_size or weights.recurrent.shape[-1]
    rows = cell.kind.gates * hidden
    _check_shapes(
        W=(weights.input, (directions, rows, features)),
        R=(weights.recurrent, (directions, rows, hidden)),
        B=(weights.biases, (directions, 2 * rows)),
        P=(weights.peepholes, (directions, 3 * hidden)),
        sequence_lens=(lengths, (batch,)),
        initial_h=(initial[0], (directions, batch, hidden)),
        initial_c=(initial[-1], (directions, batch, hidden)),
    )
    bias, extra = _biases(cell, weights)
    projected = x @ weights.input.reshape(directions * rows, features).T
    projected = projected if bias is None else projected + bias.ravel()
    steps = projected.reshape(length, batch, directions, rows).swapaxes(1, 2)
    optional = {
        name: a for name, a in {"extra": extra, "lengths": lengths}.items() if a is not None
    }
    with full_precision():  # A state that is fed back over a stream would drift.
        parts = [
            zeros((directions, batch, hidden), x.dtype, device=x.device) if a is None else a
            for a in initial
        ]
        primitive = Recurrence(cell, tuple(optional))
        states = apply(primitive, steps, weights.recurrent, stack(parts, 2), *optional.values())
        finals = [states[-1, :, :, part] for part in range(len(parts))]
    y = _in_time_order(cell, states[1:, :, :, 0])
    if lengths is not None:
        times = arange(length, device=x.device).reshape(length, 1, 1, 1)
        y = where(times < lengths[:, None], y, 0)
        finals = [where(lengths[:, None] > 0, final, 0) for final in finals]
    if batch_first:
        return moveaxis(y, 2, 0), *(final.swapaxes(0, 1) for final in finals)
    return y, *finals


def _check_shapes(**inputs: tuple[Array | None, tuple[int, ...]]) -> None:
    for name, (array, shape) in inputs.items():
        if array is not None and array.shape != shape:
            raise InputError(f"{name} has shape {array.shape}, not {shape}.")


def _biases(cell: Cell, weights: CellWeights) -> tuple[Array | None, Array | None]:
    """All that can be added to the projected input, and the shader's `extra` terms."""
    if weights.biases is None:
        return None, weights.peepholes
    rows = weights.recurrent.shape[1]
    of_input, of_state = weights.biases[:, :rows], weights.biases[:, rows:]
    if cell.kind != CellKind.GRU:
        return of_input + of_state, weights.peepholes
    last_gate = rows - weights.recurrent.shape[2]
    is_added_early = arange(rows, device=of_state.device) < last_gate
    return of_input + where(is_added_early, of_state, 0), of_state[:, last_gate:]


def _in_time_order(cell: Cell, steps: Array) -> Array:
    parts = [
        flip(steps[:, number], 0) if direction.backward else steps[:, number]
        for number, direction in enumerate(cell.directions)
    ]
    return stack(parts, 1) if len(parts) > 1 else expand_dims(parts[0], 1)
