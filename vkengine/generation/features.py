"""Whisper's log-mel spectrogram, on the GPU."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkengine import ops
from vkengine.array.array import Array
from vkengine.array.tracing import full_precision
from vkengine.generation.audio import RATE
from vkengine.ops import fft

_LOWEST_POWER = 1e-10
_DECADES_KEPT = 8
# Slaney's mel scale is linear up to 1 kHz, and logarithmic above.
_KNEE_HERTZ, _KNEE_MELS, _MELS_PER_LOG = 1000.0, 15.0, 27 / np.log(6.4)


def log_mel(samples: Array, bands: int, length: int, hop: int) -> Array:
    """Of a vector of samples, as (1, bands, frames), with a frame of `length` at every `hop`."""
    with full_precision():
        padded = ops.pad(samples, length // 2, "reflect")
        hann = ops.asarray(fft.cosine_window(length, [0.5, -0.5], True), samples.dtype)
        spectra = fft.stft(padded[None, :, None], length, hop, hann)[:, :-1]
        power = ops.square(spectra[..., 0]) + ops.square(spectra[..., 1])
        levels = ops.log10(ops.maximum(power @ _mel_filters(bands, length), _LOWEST_POWER))
        return ((ops.maximum(levels, levels.max() - _DECADES_KEPT) + 4) / 4).mT


def _mel_filters(bands: int, length: int) -> NDArray[Any]:
    """Triangles of equal area, as (frequencies, bands)."""
    highest = _KNEE_MELS + _MELS_PER_LOG * np.log(RATE / 2 / _KNEE_HERTZ)
    mels = np.linspace(0, highest, bands + 2)
    above = np.exp((mels - _KNEE_MELS) / _MELS_PER_LOG)
    corners = _KNEE_HERTZ * np.where(mels < _KNEE_MELS, mels / _KNEE_MELS, above)
    left, centre, right = corners[:-2], corners[1:-1], corners[2:]
    hertz = np.fft.rfftfreq(length, 1 / RATE)[:, None]
    heights = np.minimum((hertz - left) / (centre - left), (right - hertz) / (right - centre))
    return np.asarray(np.maximum(heights, 0) * 2 / (right - left), np.float32)
