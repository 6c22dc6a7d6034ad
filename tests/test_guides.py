"""Runs the Python in the guides. Each block stands alone, and asserts what it claims."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.parametrize("guide", ["arrays.md", "images.md", "indexing.md", "kernels.md"])
def test_the_code_runs(guide, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (DOCS / guide).read_text(encoding="utf-8")
    blocks = list(re.finditer(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL))
    assert blocks
    for block in blocks:
        padding = "\n" * text.count("\n", 0, block.start(1))  # Tracebacks then show the right line.
        exec(compile(padding + block[1], DOCS / guide, "exec"), {})
