"""Neural-network layers as functions, with PyTorch's names and arguments."""
# ruff: noqa: F403

from typing import TYPE_CHECKING

from vkengine.frontend.nn import activations, layers, pooling, sampling, transposed
from vkengine.frontend.nn.activations import *
from vkengine.frontend.nn.layers import *
from vkengine.frontend.nn.pooling import *
from vkengine.frontend.nn.sampling import *
from vkengine.frontend.nn.transposed import *

if not TYPE_CHECKING:  # Type checkers follow the imports above, but cannot evaluate this.
    __all__ = []
    for _module in (activations, layers, pooling, sampling, transposed):
        __all__ += _module.__all__
