"""Neural-network layers as functions, with PyTorch's names and arguments."""

from typing import TYPE_CHECKING

from vkengine.ops import nn as _nn
from vkengine.ops.nn import *  # noqa: F403

if not TYPE_CHECKING:
    __all__ = _nn.__all__
