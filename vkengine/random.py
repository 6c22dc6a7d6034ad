"""Seeded random numbers, made on the GPU."""

from vkengine.ops.random import *  # noqa: F403
from vkengine.ops.random import __all__ as __all__
