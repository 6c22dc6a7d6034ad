import runpy
import wave
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.large

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "speak.py")


def test_it_writes_a_sentence_worth_of_sound(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [EXAMPLE])
    runpy.run_path(EXAMPLE, run_name="__main__")
    with wave.open("speech.wav") as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16)
        assert 1.5 < len(samples) / file.getframerate() < 5
    assert 500 < samples.std() < 10000
