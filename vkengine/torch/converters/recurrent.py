"""RNN, GRU and LSTM, each layer of which is one recurrence rather than a step for each time."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from vkengine import ops
from vkengine.array.array import Array
from vkengine.core.cells import Activation, Cell, CellKind, Direction
from vkengine.core.errors import UnsupportedError
from vkengine.ops.nn.recurrent import CellWeights, run_cell
from vkengine.torch.converters.registry import converts

# Which of PyTorch's gates each of ours is.
_GATES = {CellKind.RNN: [0], CellKind.GRU: [1, 0, 2], CellKind.LSTM: [0, 3, 1, 2]}


def _layers(
    kind: CellKind,
    functions: Sequence[str],
    x: Array,
    state: Any,
    parameters: Sequence[Array],
    has_biases: bool,
    layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> list[Array]:
    if train and dropout:
        raise UnsupportedError("recurrent layers have no dropout; call the module's eval() first.")
    states = [state] if isinstance(state, Array) else list(state)
    directions, each = 1 + bidirectional, 4 if has_biases else 2
    if len(parameters) != layers * directions * each:
        raise UnsupportedError("an LSTM with projections is not supported.")
    activations = tuple(map(Activation, functions))
    cell = Cell(kind, tuple(Direction(bool(n), activations) for n in range(directions)))
    x, finals = x.swapaxes(0, 1) if batch_first else x, []
    for first in range(0, layers * directions, directions):
        own = [_regated(kind, p) for p in parameters[first * each : (first + directions) * each]]
        of_input, of_state, *biases = (ops.stack(own[n::each]) for n in range(each))
        weights = CellWeights(of_input, of_state, ops.concat(biases, 1) if biases else None)
        initial: list[Array | None] = [part[first : first + directions] for part in states]
        y, *final = run_cell(cell, x, weights, None, initial, None, batch_first=False)
        x = y.swapaxes(1, 2).reshape(*x.shape[:2], directions * y.shape[3])
        finals.append(final)
    return [x.swapaxes(0, 1) if batch_first else x, *map(ops.concat, zip(*finals, strict=True))]


def _regated(kind: CellKind, parameter: Array) -> Array:
    gates = ops.split(parameter, kind.gates)
    return ops.concat([gates[number] for number in _GATES[kind]])


converts("rnn_tanh.input")(partial(_layers, CellKind.RNN, ["tanh"]))
converts("rnn_relu.input")(partial(_layers, CellKind.RNN, ["relu"]))
converts("gru.input")(partial(_layers, CellKind.GRU, ["sigmoid", "tanh"]))
converts("lstm.input")(partial(_layers, CellKind.LSTM, ["sigmoid", "tanh", "tanh"]))
