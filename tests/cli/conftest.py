import json
from typing import NamedTuple

import onnx
import pytest

from onnx_text import parse
from vkengine.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def vkengine(tmp_path, monkeypatch, capsys):
    """Runs the command in this process, in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        monkeypatch.setattr("sys.argv", ["vkengine", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        result = Result(ended.value.code or 0, *capsys.readouterr())
        assert result.status == status, result
        return result

    return run


@pytest.fixture
def model(tmp_path):
    """Saves a model in ONNX's text format, and returns its path."""

    def save(text, **weights):
        onnx.save(parse(text, **weights), tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return save
