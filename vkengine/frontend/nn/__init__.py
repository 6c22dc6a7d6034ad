"""Neural-network layers as functions, with PyTorch's names and arguments."""
# ruff: noqa: F403

from typing import TYPE_CHECKING

from vkengine.frontend.nn import activations, layers, pooling, sampling
from vkengine.frontend.nn.activations import *
from vkengine.frontend.nn.layers import *
from vkengine.frontend.nn.pooling import *
from vkengine.frontend.nn.sampling import *

if not TYPE_CHECKING:  # Type checkers follow the imports above, but cannot evaluate this.
    __all__ = [*activations.__all__, *layers.__all__, *pooling.__all__, *sampling.__all__]
