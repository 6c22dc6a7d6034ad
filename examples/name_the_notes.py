"""Finds the notes of a tune in its spectrogram, with `vkengine.fft`.

It makes up a noisy recording, and analyses it in one compiled function. Nothing is downloaded.
"""

import numpy as np

import vkengine as vke

RATE = 8000
FRAME = 2000  # samples: a quarter of a second, which tells pitches 4 Hz apart
NAMES = ["C", "C#", "D", "D#", "E", "F", "F#", "G", "G#", "A", "A#", "B"]
TUNE = [64, 64, 65, 67, 67, 65, 64, 62, 60]  # in MIDI's numbers, where 69 is the A at 440 Hz


def record(notes: list[int]) -> np.ndarray:
    """Each note lasts a frame, has two overtones, and is no louder than the noise."""
    hertz = 440 * 2 ** ((np.repeat(notes, FRAME) - 69) / 12)
    phase = 2 * np.pi * np.cumsum(hertz) / RATE
    tone = np.sin(phase) + np.sin(2 * phase) / 2 + np.sin(3 * phase) / 4
    return np.float32(tone + np.random.default_rng(0).normal(size=tone.size))


@vke.compile
def loudest_notes(sound: vke.Array) -> vke.Array:
    frames = sound[: sound.size // FRAME * FRAME].reshape(-1, FRAME)
    window = vke.sin(vke.linspace(0, vke.pi, FRAME)) ** 2
    spectrogram = abs(vke.fft.rfft(frames * window))
    hertz = vke.fft.rfftfreq(FRAME, 1 / RATE)[spectrogram.argmax(axis=1)]
    return vke.round(69 + 12 * vke.log2(hertz / 440)).astype(vke.int32)


def main() -> None:
    notes = loudest_notes(vke.asarray(record(TUNE))).tolist()
    print(*(f"{NAMES[note % 12]}{note // 12 - 1}" for note in notes))


if __name__ == "__main__":
    main()
