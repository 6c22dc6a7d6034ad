"""The benchmark hands its peers no work that the network does not need."""

import numpy as np
import onnx
import onnxruntime
import pytest

for module in ("torch", "transformers"):
    pytest.importorskip(module, reason="needs the `export` extra")

import torch  # noqa: E402

from tools.bench.engines.webgpu import drop_nan_guards  # noqa: E402
from tools.bench.models import MODELS, tensors  # noqa: E402


def test_a_vision_transformer_has_no_mask_when_it_is_exported():
    model = MODELS["vit"].small()
    graph = torch.export.export(model.build(), tensors(model.feeds(batch=2))).graph
    calls = [node for node in graph.nodes if "scaled_dot_product" in str(node.target)]
    assert len(calls) == model.config["num_hidden_layers"]
    assert all(len(call.all_input_nodes) == 3 for call in calls)


def test_only_a_guard_on_the_tested_value_is_dropped():
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 20]>
        guards (float[2] x, float[2] y) => (float[2] guarded, float[2] chosen) {
            x_is_nan = IsNaN(x)
            guarded = Where(x_is_nan, y, x)
            y_is_nan = IsNaN(y)
            chosen = Where(y_is_nan, y, x)
        }""")
    drop_nan_guards(model.graph)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    feeds = {"x": np.float32([np.nan, 1]), "y": np.float32([2, np.nan])}
    np.testing.assert_equal(session.run(None, feeds), [[np.nan, 1], [np.nan, np.nan]])
