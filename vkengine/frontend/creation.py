"""A pickled `Array` of format 1 is a call of this `asarray`."""

from vkengine.array.conversion import asarray

__all__ = ["asarray"]
