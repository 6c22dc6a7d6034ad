"""RNN, GRU and LSTM. One matrix product projects the inputs of all steps and both directions."""

from typing import Literal, NamedTuple, TypeAlias

from vkengine.array.dispatch import apply
from vkengine.array.tracing import full_precision
from vkengine.compiler.primitives.signal import Recurrence
from vkengine.core.errors import InputError, ModelError, UnsupportedError
from vkengine.kernels.signal.recurrence import FUNCTIONS, Activation, Cell, Direction, Kind
from vkengine.onnx.converters.registry import Floats, converts
from vkengine.ops import Array, arange, expand_dims, flip, moveaxis, stack, where, zeros
from vkengine.ops.nn.sliding import check_float
from vkengine.ops.quantized.linear import centred
from vkengine.ops.quantized.storage import kept_small

Heading: TypeAlias = Literal["forward", "reverse", "bidirectional"]

_BACKWARD = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
_DEFAULT_FUNCTIONS = {
    Kind.RNN: ("tanh",),
    Kind.GRU: ("sigmoid", "tanh"),
    Kind.LSTM: ("sigmoid", "tanh", "tanh"),
}
# The defaults of alpha and then beta, for the functions that take them.
_DEFAULT_PARAMETERS = {
    "affine": (1.0, 0.0),
    "leakyrelu": (0.01,),
    "thresholdedrelu": (1.0,),
    "scaledtanh": (1.0, 1.0),
    "hardsigmoid": (0.2, 0.5),
    "elu": (1.0,),
}


class _Weights(NamedTuple):
    input: Array  # (direction, gates * hidden, features)
    recurrent: Array  # (direction, gates * hidden, hidden)
    biases: Array | None  # (direction, 2 * gates * hidden): for the input, then for the state
    peepholes: Array | None = None


def _cell(
    kind: Kind, heading: Heading, names: tuple[str, ...], alphas: Floats, betas: Floats, clip: float
) -> Cell:
    backward, defaults = _BACKWARD[heading], _DEFAULT_FUNCTIONS[kind]
    given = iter(alphas), iter(betas)
    activations = []
    for name in map(str.lower, names or defaults * len(backward)):
        if name not in FUNCTIONS:
            raise UnsupportedError(f"the activation {name!r} is not supported.")
        activations.append(Activation(name, *map(next, given, _DEFAULT_PARAMETERS.get(name, ()))))
    count = len(defaults)
    if len(activations) < count * len(backward):
        raise ModelError(f"it needs {count} activations for each direction, not {names}.")
    directions = (
        Direction(flag, tuple(activations[number * count :][:count]))
        for number, flag in enumerate(backward)
    )
    return Cell(kind, tuple(directions), clip)


def _run(
    cell: Cell,
    x: Array,
    weights: _Weights,
    lengths: Array | None,
    initial: list[Array | None],
    hidden_size: int | None,
    batch_first: bool,
) -> tuple[Array, ...]:
    """The output of every step, and then each part of the final state."""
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
        parts = [zeros((directions, batch, hidden), x.dtype) if a is None else a for a in initial]
        primitive = Recurrence(cell, tuple(optional))
        states = apply(primitive, steps, weights.recurrent, stack(parts, 2), *optional.values())
        finals = [states[-1, :, :, part] for part in range(len(parts))]
    y = _in_time_order(cell, states[1:, :, :, 0])
    if lengths is not None:
        y = where(arange(length).reshape(length, 1, 1, 1) < lengths[:, None], y, 0)
        finals = [where(lengths[:, None] > 0, final, 0) for final in finals]
    if batch_first:
        return moveaxis(y, 2, 0), *(final.swapaxes(0, 1) for final in finals)
    return y, *finals


def _check_shapes(**inputs: tuple[Array | None, tuple[int, ...]]) -> None:
    for name, (array, shape) in inputs.items():
        if array is not None and array.shape != shape:
            raise InputError(f"{name} has shape {array.shape}, not {shape}.")


def _biases(cell: Cell, weights: _Weights) -> tuple[Array | None, Array | None]:
    """All that can be added to the projected input, and the shader's `extra` terms."""
    if weights.biases is None:
        return None, weights.peepholes
    rows = weights.recurrent.shape[1]
    of_input, of_state = weights.biases[:, :rows], weights.biases[:, rows:]
    if cell.kind != Kind.GRU:
        return of_input + of_state, weights.peepholes
    last_gate = rows - weights.recurrent.shape[2]
    return of_input + where(arange(rows) < last_gate, of_state, 0), of_state[:, last_gate:]


def _in_time_order(cell: Cell, steps: Array) -> Array:
    parts = [
        flip(steps[:, number], 0) if direction.backward else steps[:, number]
        for number, direction in enumerate(cell.directions)
    ]
    return stack(parts, 1) if len(parts) > 1 else expand_dims(parts[0], 1)


@converts("RNN", since=7)
def _(
    x: Array,
    weight: Array,
    recurrent: Array,
    biases: Array | None = None,
    lengths: Array | None = None,
    initial_h: Array | None = None,
    *,
    activation_alpha: Floats = (),
    activation_beta: Floats = (),
    activations: tuple[str, ...] = (),
    clip: float = 0.0,
    direction: Heading = "forward",
    hidden_size: int | None = None,
    layout: bool = False,
) -> tuple[Array, ...]:
    cell = _cell(Kind.RNN, direction, activations, activation_alpha, activation_beta, clip)
    weights = _Weights(weight, recurrent, biases)
    return _run(cell, x, weights, lengths, [initial_h], hidden_size, layout)


@converts("GRU", since=7)
def _(
    x: Array,
    weight: Array,
    recurrent: Array,
    biases: Array | None = None,
    lengths: Array | None = None,
    initial_h: Array | None = None,
    *,
    activation_alpha: Floats = (),
    activation_beta: Floats = (),
    activations: tuple[str, ...] = (),
    clip: float = 0.0,
    direction: Heading = "forward",
    hidden_size: int | None = None,
    layout: bool = False,
    linear_before_reset: bool = False,
) -> tuple[Array, ...]:
    cell = _cell(Kind.GRU, direction, activations, activation_alpha, activation_beta, clip)
    cell = cell._replace(resets_first=not linear_before_reset)
    weights = _Weights(weight, recurrent, biases)
    return _run(cell, x, weights, lengths, [initial_h], hidden_size, layout)


@converts("LSTM", since=7)
def _(
    x: Array,
    weight: Array,
    recurrent: Array,
    biases: Array | None = None,
    lengths: Array | None = None,
    initial_h: Array | None = None,
    initial_c: Array | None = None,
    peepholes: Array | None = None,
    *,
    activation_alpha: Floats = (),
    activation_beta: Floats = (),
    activations: tuple[str, ...] = (),
    clip: float = 0.0,
    direction: Heading = "forward",
    hidden_size: int | None = None,
    input_forget: bool = False,
    layout: bool = False,
) -> tuple[Array, ...]:
    cell = _cell(Kind.LSTM, direction, activations, activation_alpha, activation_beta, clip)
    cell = cell._replace(coupled=bool(input_forget))
    weights = _Weights(weight, recurrent, biases, peepholes)
    return _run(cell, x, weights, lengths, [initial_h, initial_c], hidden_size, layout)


@converts("DynamicQuantizeLSTM", domain="com.microsoft")
def _(
    x: Array,
    weight: Array,
    recurrent: Array,
    biases: Array | None,
    lengths: Array | None,
    initial_h: Array | None,
    initial_c: Array | None,
    peepholes: Array | None,
    weight_scale: Array,
    weight_zero: Array,
    recurrent_scale: Array,
    recurrent_zero: Array,
    *,
    activation_alpha: Floats = (),
    activation_beta: Floats = (),
    activations: tuple[str, ...] = (),
    clip: float = 0.0,
    direction: Heading = "forward",
    hidden_size: int | None = None,
    input_forget: bool = False,
) -> tuple[Array, ...]:
    """The inputs and states stay floats: rounding them to 8 bits would only add error."""

    def restored(codes: Array, scale: Array, zero: Array) -> Array:
        scale, zero = (a.reshape(codes.shape[0], -1, 1) for a in (scale, zero))
        return centred(kept_small(codes.mT.copy()), zero) * scale

    cell = _cell(Kind.LSTM, direction, activations, activation_alpha, activation_beta, clip)
    cell = cell._replace(coupled=bool(input_forget))
    weight = restored(weight, weight_scale, weight_zero)
    weights = _Weights(
        weight, restored(recurrent, recurrent_scale, recurrent_zero), biases, peepholes
    )
    return _run(cell, x, weights, lengths, [initial_h, initial_c], hidden_size, batch_first=False)
