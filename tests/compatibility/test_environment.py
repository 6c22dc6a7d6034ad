"""Each environment variable that a release documented still has its effect."""

import os
import subprocess
import sys

import numpy as np
import pytest

import vkengine as vke
from onnx_text import parse
from vkengine import toolchain

LOOP = """(float[n] x) => (float[n] y) {
    y = Loop(steps, "", x) <body = body (int64 i, bool go, float[n] a) => (bool more, float[n] b) {
        more = Identity(go) b = Add(a, offsets) }> }"""


@pytest.mark.parametrize("limit", ["NESTING", "NODES", "LOOP_STEPS", "ELEMENTS"])
def test_limits_on_models(monkeypatch, limit):
    model, feeds = parse(LOOP, steps=np.int64(3), offsets=np.float32([1, 2])), {"x": [0.0, 0.0]}
    assert vke.Session(model).run(None, feeds)[0].tolist() == [3, 6]
    monkeypatch.setenv(f"VKENGINE_MAX_{limit}", "0")
    with pytest.raises(vke.ModelError, match=f"VKENGINE_MAX_{limit}"):
        vke.Session(model).run(None, feeds)


def test_device(monkeypatch):
    monkeypatch.setenv("VKENGINE_DEVICE", "abacus")
    with pytest.raises(vke.InputError, match="abacus"):
        vke.Device()


def test_disable(monkeypatch):
    names = {"coopmat", "fp16", "narrow", "subgroups", "float64", "int64"}
    monkeypatch.setenv("VKENGINE_DISABLE", ",".join(names))
    assert not names & vke.Device().info.features


def test_memory_limit(monkeypatch):
    monkeypatch.setenv("VKENGINE_MEMORY_LIMIT", "8M")
    pool = vke.Device().pool
    pool.allocate(1 << 20)
    with pytest.raises(vke.OutOfMemoryError):
        pool.allocate(9 << 20)


def test_debug(monkeypatch):
    monkeypatch.setenv("VKENGINE_DEBUG", "1")
    assert np.isnan(vke.empty(5, device=vke.Device()).numpy()).all()


def in_new_process(**variables):
    command = [sys.executable, "-c", "import vkengine; vkengine.arange(3).numpy()"]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def test_validate(tmp_path):
    without_layers = {"VK_LAYER_PATH": str(tmp_path), "VK_ADD_LAYER_PATH": ""}
    assert in_new_process(VKENGINE_VALIDATE="0", **without_layers).returncode == 0
    assert (
        "VKENGINE_VALIDATE is set" in in_new_process(VKENGINE_VALIDATE="1", **without_layers).stderr
    )


def test_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("VKENGINE_CACHE", str(tmp_path))
    assert toolchain.cache_dir() == tmp_path
