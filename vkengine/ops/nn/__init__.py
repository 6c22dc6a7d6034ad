"""Neural-network layers as functions, with PyTorch's names and arguments."""
# ruff: noqa: F403

from typing import TYPE_CHECKING

from vkengine.ops.nn import (
    activations,
    attention,
    layers,
    normalization,
    pooling,
    sampling,
    shuffles,
    transposed,
)
from vkengine.ops.nn.activations import *
from vkengine.ops.nn.attention import *
from vkengine.ops.nn.layers import *
from vkengine.ops.nn.normalization import *
from vkengine.ops.nn.pooling import *
from vkengine.ops.nn.sampling import *
from vkengine.ops.nn.shuffles import *
from vkengine.ops.nn.transposed import *

if not TYPE_CHECKING:  # Type checkers follow the imports above, but cannot evaluate this.
    __all__ = []
    for _module in (
        activations, attention, layers, normalization, pooling, sampling, shuffles, transposed,
    ):  # fmt: skip
        __all__ += _module.__all__
