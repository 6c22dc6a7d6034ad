import re
from pathlib import Path

import pytest

import vkengine as vke

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "module", [vke, vke.nn, vke.fft, vke.image, vke.linalg, vke.random], ids=lambda m: m.__name__
)
def test_every_public_name_is_on_the_page(module):
    public = {name for name in module.__all__ if not name.startswith("__")}
    assert public - set(re.findall(r"`(?:vke\.)?(\w+)", PAGE)) == set()
