"""Sessions on several devices and in other processes."""

import dataclasses
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

import vkengine as vke
from onnx_text import parse
from support import assert_same, device_without
from vkengine.ray import Predictor

MODEL = parse("(float[n] x) => (float[n] y) { y = Add(x, one) }", one=np.float32(1))
X = np.float32([1, 2, 3])


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview, onnx.load_from_string])
def test_a_session_pickles_by_its_source(kind, device):
    session = vke.Session(kind(MODEL.SerializeToString()), "fp16", device_without("narrow"))
    again = pickle.loads(pickle.dumps(session))
    assert (again.precision, again.device) == ("fp16", device)
    assert_same(again.run(None, {"x": X})[0], X + 1)


def test_a_relative_path_reopens_in_a_process_with_another_folder(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.chdir(tmp_path)
        onnx.save(MODEL, "model.onnx")
        pickled = pickle.dumps(vke.Session("model.onnx"))
    assert MODEL.graph.SerializeToString() not in pickled
    worker = "import pickle, sys; print(*pickle.load(sys.stdin.buffer).run(None, {'x': [1.0]}))"
    assert subprocess.check_output([sys.executable, "-c", worker], input=pickled) == b"[2.]\n"


def test_two_devices_run_at_once(device):
    sessions = [vke.Session(MODEL, device=each) for each in (device, device_without("narrow"))]

    def count(session, start):
        x = X + start
        for _ in range(20):
            (x,) = session.run(None, {"x": x}, on_device=True)
        return x

    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(count, sessions, [0, 100])
    assert_same(first + second.to_device(device), 2 * X + 140)
    with pytest.raises(vke.InputError, match="device"):
        sessions[0].run(None, {"x": second})


@pytest.fixture
def next_device(device, tmp_path, monkeypatch):
    """On a machine with three like GPUs and a weaker one: a new worker, and its device's index."""
    kinds = ["integrated", "discrete", "discrete", "discrete"]
    infos = [dataclasses.replace(device.info, index=i, kind=kind) for i, kind in enumerate(kinds)]
    opened = []
    monkeypatch.delenv("VKENGINE_DEVICE", raising=False)
    monkeypatch.setenv("VKENGINE_CACHE", str(tmp_path))
    monkeypatch.setattr("vkengine.ray.devices", lambda: infos)
    monkeypatch.setattr("vkengine.ray.Device", lambda index: opened.append(index) or device)
    return lambda: (Predictor(MODEL), opened[-1])


def test_workers_spread_over_the_best_devices_and_fill_gaps(next_device):
    workers = [next_device() for _ in range(4)]
    assert [index for _, index in workers] == [1, 2, 3, 1]
    del workers[2]
    assert next_device()[1] == 3


def test_a_worker_takes_the_gpu_that_ray_assigned(next_device, monkeypatch):
    ray = SimpleNamespace(is_initialized=lambda: True, get_gpu_ids=lambda: ["1"])
    monkeypatch.setitem(sys.modules, "ray", ray)
    assert next_device()[1] == 2


def test_a_predictor_adds_columns_and_refuses_what_is_none():
    model = parse("(float[n] x) => (float[n] y, float[1] sum) { y = Neg(x) sum = ReduceSum(x) }")
    batch = {"x": X, "name": np.array(["a", "b", "c"])}
    result = Predictor(model, outputs=["y"])(batch)
    assert list(result) == ["x", "name", "y"]
    assert_same(result["y"], -X)
    with pytest.raises(vke.InputError, match=r"'sum' has shape \(1,\)"):
        Predictor(model)(batch)
