"""Networks run just as either of PyTorch's exporters writes them, and agree with onnxruntime."""

import numpy as np
import onnxruntime
import pytest

import vkengine as vke

for module in ("torch", "transformers", "onnxscript"):
    pytest.importorskip(module, reason="needs the `export` extra")

from tools.bench.export import EXPORTERS, export  # noqa: E402
from tools.bench.models import MODELS  # noqa: E402
from tools.bench.outcome import check  # noqa: E402

NETWORKS = [MODELS[name] for name in ("resnet50", "vit", "bert")]
# Batch and sequence length. Neither is the exporter's example, and 37 fills no tile.
SHAPES = [(1, 64), (3, 37)]


@pytest.fixture(
    scope="module",
    params=[
        *(network.small() for network in NETWORKS),
        *(pytest.param(network, marks=pytest.mark.large) for network in NETWORKS),
    ],
    ids=lambda model: model.name,
)
def model(request):
    return request.param


@pytest.fixture(scope="module", params=EXPORTERS)
def path(request, model, tmp_path_factory):
    path = tmp_path_factory.mktemp("exported") / "model.onnx"
    export(model, request.param, path)
    yield path
    path.unlink()  # pytest keeps its folders, and these files add up to gigabytes.


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 5e-6), ("fp16", 3e-3)])
def test_matches_onnxruntime_at_each_shape(model, path, precision, tolerance):
    reference = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    session = vke.Session(path, precision=precision)
    for batch, length in SHAPES:
        feeds = model.feeds(batch, length)
        (expected,) = reference.run(None, feeds)
        (actual,) = session.run(None, feeds)
        assert actual.dtype == np.float32
        check(actual, expected, tolerance)
