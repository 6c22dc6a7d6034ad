import runpy
from pathlib import Path

import pytest

from tools.model_files import from_wheel

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "classify_photo.py")


@pytest.mark.portable
def test_it_sees_a_cat(capsys, device, monkeypatch):
    # "Chelsea", by Stefan van der Walt, CC0.
    photo = from_wheel("scikit-image==0.25.2", "skimage/data/chelsea.png")
    monkeypatch.setattr("sys.argv", [EXAMPLE, str(photo)])
    runpy.run_path(EXAMPLE, run_name="__main__")
    heading, *guesses = capsys.readouterr().out.splitlines()
    assert device.name in heading
    assert all("cat" in guess for guess in guesses)
    assert sum(float(guess.split("%")[0]) for guess in guesses) > 80
