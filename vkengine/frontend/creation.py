"""An `Array` that commit 6b7894e pickled is a call of this `asarray`."""

from vkengine.array.conversion import asarray

__all__ = ["asarray"]
