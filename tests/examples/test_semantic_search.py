import runpy
from pathlib import Path

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "semantic_search.py")


def test_it_names_the_device_and_finds_the_answers(capsys, device, monkeypatch):
    monkeypatch.setattr("sys.argv", [EXAMPLE])
    runpy.run_path(EXAMPLE, run_name="__main__")
    heading, _, about_bread, _, about_gpus = capsys.readouterr().out.splitlines()
    assert device.info.name in heading
    assert "dough" in about_bread
    assert "graphics card" in about_gpus
