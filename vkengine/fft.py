"""Fast Fourier transforms of any length: the array API standard's `fft`."""

from vkengine.ops.spectra import *  # noqa: F403
from vkengine.ops.spectra import __all__ as __all__
