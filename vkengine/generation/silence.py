"""Tells silence and steady noise from speech. Left to itself, Whisper finds words in both."""

import numpy as np
from numpy.typing import NDArray

from vkengine.generation.audio import RATE, Samples

_SILENCE = 2e-4  # a few steps of 16-bit audio
_LONGEST_LEAD_IN, _LEAD_IN = RATE, RATE // 4
# Over frames this long, hiss and hum vary in level by a tenth or so, and syllables severalfold.
_FRAME, _STEADY_RATIO = RATE // 20, 1.5


def is_silent(samples: Samples) -> bool:
    return not _audible(samples).any()


def quiet_start(samples: Samples) -> int:
    """How much silence to pass over. Whisper places a window's first words in its first second."""
    audible = _audible(samples)
    first = int(audible.argmax())
    if not audible[first]:
        return len(samples)
    return first - _LEAD_IN if first > _LONGEST_LEAD_IN else 0


def is_steady(samples: Samples) -> bool:
    """Whether the level hardly varies. Differencing first keeps a hum from hiding a voice."""
    changes = np.diff(samples)
    frames = changes[: len(changes) // _FRAME * _FRAME].reshape(-1, _FRAME)
    levels = frames.std(axis=1)
    return not len(levels) or bool(levels.max() <= _STEADY_RATIO * np.percentile(levels, 10))


def _audible(samples: Samples) -> NDArray[np.bool]:
    return np.abs(samples) > _SILENCE
