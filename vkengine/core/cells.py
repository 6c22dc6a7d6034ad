"""What one step of a recurrent layer computes."""

from enum import IntEnum
from typing import NamedTuple

# In the order that the shader numbers them.
ACTIVATIONS = (
    "sigmoid",
    "tanh",
    "relu",
    "affine",
    "leakyrelu",
    "thresholdedrelu",
    "scaledtanh",
    "hardsigmoid",
    "elu",
    "softsign",
    "softplus",
)


class CellKind(IntEnum):
    RNN = 0
    GRU = 1
    LSTM = 2

    @property
    def gates(self) -> int:
        return (1, 3, 4)[self]


class Activation(NamedTuple):
    function: str
    alpha: float = 0.0
    beta: float = 0.0


class Direction(NamedTuple):
    backward: bool
    activations: tuple[Activation, ...]


class Cell(NamedTuple):
    kind: CellKind
    directions: tuple[Direction, ...]
    limit: float = 0.0  # if positive, bounds what gates are activated on
    coupled: bool = False  # an LSTM forgets as much as it takes in
    resets_first: bool = False  # a GRU gates its state before multiplying by the weights
