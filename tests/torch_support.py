"""Helpers for the tests of `torch.compile`. Importing them skips a module without PyTorch."""

import pytest

torch = pytest.importorskip("torch", reason="needs the `export` extra")


def compiled(function, **options):
    return torch.compile(function, backend="vkengine", **{"fullgraph": True, **options})


def assert_close(actual, expected, tolerance=2e-5):
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)
