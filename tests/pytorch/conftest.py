"""A folder named `torch` would pass for that library wherever it is not installed."""

import tomllib
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]


@pytest.fixture(autouse=True)
def fresh_compiler():
    """Also makes the backend known where the tests run from a checkout that is not installed."""
    torch = pytest.importorskip("torch")
    if "vkengine" not in torch.compiler.list_backends():
        target = PROJECT["entry-points"]["torch_dynamo_backends"]["vkengine"]
        torch._dynamo.register_backend(EntryPoint("vkengine", target, "").load(), "vkengine")
    torch.compiler.reset()
    torch.manual_seed(0)
