"""`hf://` addresses. A folder stands in for the Hub, except in the first test."""

import pickle
import shutil
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

import vkengine as vke
from onnx_text import parse
from support import assert_same


def test_a_published_model_opens():
    session = vke.Session("hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx")
    assert session.inputs[0].name == "input_ids"
    assert b"hf://Xenova" in pickle.dumps(session)


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The folder of revision `refs/pr/1` of the repository `owner/repo`."""

    def download(repository, name, revision):
        source, target = tmp_path / "hub" / repository / str(revision) / name, tmp_path / name
        if not source.exists():
            error = OSError("404 Client Error")
            error.response = SimpleNamespace(status_code=404)
            raise error
        target.parent.mkdir(parents=True, exist_ok=True)
        return shutil.copy(source, target)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    return tmp_path / "hub/owner/repo/refs/pr/1"


def test_external_data_comes_along(served):
    weights = np.arange(300, dtype=np.float32)
    (served / "onnx").mkdir(parents=True)
    model = parse("(float[300] x) => (float[300] y) { y = Add(x, w) }", w=weights)
    onnx.save(model, served / "onnx/model.onnx", save_as_external_data=True, location="w.data")
    session = vke.Session("hf://owner/repo@refs%2Fpr%2F1/onnx/model.onnx")
    assert_same(session.run(None, {"x": weights})[0], 2 * weights)


@pytest.mark.usefixtures("served")
@pytest.mark.parametrize(
    ("address", "error"),
    [
        ("hf://owner/repo/absent.onnx", FileNotFoundError),
        ("hf://owner/repo", vke.InputError),
        ("hf://owner/repo/../model.onnx", vke.InputError),
    ],
)
def test_a_bad_address_is_named(address, error):
    with pytest.raises(error, match=address):
        vke.Session(address)


def test_a_network_failure_is_no_os_error(monkeypatch):
    def download(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    with pytest.raises(vke.ModelError, match=r"could not download .*no route"):
        vke.Session("hf://owner/repo/model.onnx")
