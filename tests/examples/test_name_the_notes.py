import runpy
from pathlib import Path

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "name_the_notes.py")


def test_it_hears_the_tune(capsys):
    runpy.run_path(EXAMPLE, run_name="__main__")
    assert capsys.readouterr().out == "E4 E4 F4 G4 G4 F4 E4 D4 C4\n"
