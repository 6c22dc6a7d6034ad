"""Small models written in ONNX's text format, and ways to check what a Session does with them."""

import numpy as np
import onnx
import onnxruntime

import vkengine as vke


def parse(text, opset=21, **weights):
    """A model from `(inputs) => (outputs) { nodes }`, which local functions may follow."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>'
    model = onnx.parser.parse_model(f"{header} model {text}")
    for name, array in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return model


def classifier(last="label = Identity(name)"):
    """Its labels are strings, and its scores, which equal its input, come as dicts."""
    labels = 'classlabels_strings = ["cat", "dog"]'
    model = parse(
        f"""(float[n, 2] x) => (string[n] label, seq(map(string, float[])) scores) {{
            name, rows = ai.onnx.ml.LinearClassifier
                <coefficients = [1.0, 0.0, 0.0, 1.0], intercepts = [0.0, 0.0], {labels}> (x)
            scores = ai.onnx.ml.ZipMap <{labels}> (rows)
            {last}
        }}"""
    )
    model.opset_import.add(domain="ai.onnx.ml", version=1)
    return model


def run(model, **feeds):
    return vke.Session(model).run(None, feeds)


def assert_like_onnxruntime(model, *all_feeds):
    """One session gives onnxruntime's results for each set of feeds in turn."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    reference = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    session = vke.Session(model)
    for feeds in all_feeds:
        _assert_close(session.run(None, feeds), reference.run(None, feeds))


def _assert_close(actual, expected):
    if isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            _assert_close(*pair)
    elif expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)
