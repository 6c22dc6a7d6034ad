"""RNN, GRU and LSTM."""

from typing import Literal, TypeAlias

from vkengine.core.cells import ACTIVATIONS, Activation, Cell, CellKind, Direction
from vkengine.core.errors import ModelError, UnsupportedError
from vkengine.onnx.converters.registry import Floats, converts
from vkengine.ops import Array
from vkengine.ops.nn.recurrent import CellWeights, run_cell
from vkengine.ops.quantized.linear import centred
from vkengine.ops.quantized.storage import kept_small

Heading: TypeAlias = Literal["forward", "reverse", "bidirectional"]

_BACKWARD = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
_DEFAULT_FUNCTIONS = {
    CellKind.RNN: ("tanh",),
    CellKind.GRU: ("sigmoid", "tanh"),
    CellKind.LSTM: ("sigmoid", "tanh", "tanh"),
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


def _cell(
    kind: CellKind,
    heading: Heading,
    names: tuple[str, ...],
    alphas: Floats,
    betas: Floats,
    clip: float,
) -> Cell:
    backward, defaults = _BACKWARD[heading], _DEFAULT_FUNCTIONS[kind]
    given = iter(alphas), iter(betas)
    activations = []
    for name in map(str.lower, names or defaults * len(backward)):
        if name not in ACTIVATIONS:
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


@converts("RNN")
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
    output_sequence: bool = False,  # Before opset 7, it says that the first output is wanted.
) -> tuple[Array, ...]:
    cell = _cell(CellKind.RNN, direction, activations, activation_alpha, activation_beta, clip)
    weights = CellWeights(weight, recurrent, biases)
    return run_cell(cell, x, weights, lengths, [initial_h], hidden_size, layout)


@converts("GRU")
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
    output_sequence: bool = False,  # Before opset 7, it says that the first output is wanted.
) -> tuple[Array, ...]:
    cell = _cell(CellKind.GRU, direction, activations, activation_alpha, activation_beta, clip)
    cell = cell._replace(resets_first=not linear_before_reset)
    weights = CellWeights(weight, recurrent, biases)
    return run_cell(cell, x, weights, lengths, [initial_h], hidden_size, layout)


@converts("LSTM")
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
    output_sequence: bool = False,  # Before opset 7, it says that the first output is wanted.
) -> tuple[Array, ...]:
    cell = _cell(CellKind.LSTM, direction, activations, activation_alpha, activation_beta, clip)
    cell = cell._replace(coupled=bool(input_forget))
    weights = CellWeights(weight, recurrent, biases, peepholes)
    return run_cell(cell, x, weights, lengths, [initial_h, initial_c], hidden_size, layout)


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

    cell = _cell(CellKind.LSTM, direction, activations, activation_alpha, activation_beta, clip)
    cell = cell._replace(coupled=bool(input_forget))
    weight = restored(weight, weight_scale, weight_zero)
    weights = CellWeights(
        weight, restored(recurrent, recurrent_scale, recurrent_zero), biases, peepholes
    )
    return run_cell(
        cell, x, weights, lengths, [initial_h, initial_c], hidden_size, batch_first=False
    )
