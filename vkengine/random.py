"""Seeded random numbers, made on the GPU."""

from vkengine.frontend.random import *  # noqa: F403
from vkengine.frontend.random import __all__ as __all__
