"""A release's pickles still load, and new ones name nothing that is free to move.

6b7894e.pickle holds what `samples` returned at that commit.
"""

import importlib
import io
import pickle
from pathlib import Path

import numpy as np
import pytest

import vkengine as vke
import vkengine.ort as ort
from onnx_text import parse
from public_surface import MODULES
from support import assert_same

MODEL = parse("(float[n] x) => (float[n] y) { y = Mul(x, two) }", two=np.float32(2))
VALUES = np.arange(6).reshape(2, 3)
DTYPES = ["bool", "uint8", "int64", "float16", "float32", "float64"]


def samples(path):
    """Pickles by name. `path` is a file that holds `MODEL`."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    options.add_free_dimension_override_by_name("n", 3)
    providers = [("VulkanExecutionProvider", {"precision": "fp16"})]
    sources = {"bytes": MODEL.SerializeToString(), "proto": MODEL, "path": path}
    objects = {f"array of {dtype}": vke.asarray(VALUES.astype(dtype)).T for dtype in DTYPES}
    for kind, source in sources.items():
        objects[f"session from {kind}"] = vke.Session(source, "fp16")
        objects[f"ort from {kind}"] = ort.InferenceSession(source, options, providers)
    return {name: pickle.dumps(value) for name, value in objects.items()}


class Unpickler(pickle.Unpickler):
    """Notes the globals that a pickle names, and finds a model's file in another folder."""

    def __init__(self, data, folder):
        super().__init__(io.BytesIO(data))
        self.folder, self.named = folder, set()

    def find_class(self, module, name):
        self.named.add((module, name))
        if module.startswith("pathlib"):
            return lambda *parts: self.folder / Path(*parts).name
        return super().find_class(module, name)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    (folder / "double.onnx").write_bytes(MODEL.SerializeToString())
    return folder


@pytest.fixture(scope="module", params=["6b7894e", "today"])
def pickles(request, folder):
    if request.param == "today":
        return samples(folder / "double.onnx")
    return pickle.loads((Path(__file__).parent / f"{request.param}.pickle").read_bytes())


@pytest.mark.parametrize("dtype", DTYPES)
def test_arrays(pickles, dtype):
    array = pickle.loads(pickles[f"array of {dtype}"])
    assert isinstance(array, vke.Array)
    assert_same(array, VALUES.astype(dtype).T)


@pytest.mark.parametrize("source", ["bytes", "proto", "path"])
def test_sessions(pickles, folder, source):
    session = Unpickler(pickles[f"session from {source}"], folder).load()
    assert (type(session), session.precision) == (vke.Session, "fp16")
    assert_same(session.run(None, {"x": np.float32([1, -3])})[0], np.float32([2, -6]))


@pytest.mark.parametrize("source", ["bytes", "proto", "path"])
def test_onnxruntime_sessions(pickles, folder, source):
    loaded = Unpickler(pickles[f"ort from {source}"], folder).load()
    for session in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert session.get_inputs() == [ort.NodeArg("x", "tensor(float)", [3])]
        assert session.get_modelmeta().graph_name == "model"
        assert session.get_session_options().intra_op_num_threads == 2
        assert session.get_provider_options()["VulkanExecutionProvider"] == {"precision": "fp16"}
        assert_same(session.run(None, {"x": np.float32([1, 0, -3])})[0], np.float32([2, 0, -6]))


def test_new_pickles_name_only_public_paths(folder):
    for data in samples(folder / "double.onnx").values():
        unpickler = Unpickler(data, folder)
        unpickler.load()
        ours = [(module, name) for module, name in unpickler.named if module.startswith("vkengine")]
        assert ours
        for module, name in ours:
            assert module in MODULES
            assert name in importlib.import_module(module).__all__
