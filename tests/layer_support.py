"""Models of one ONNX node, to compare with onnxruntime."""

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

import vkengine as vke
from support import assert_same, relative_error


def node_model(operator, inputs, *, fed=1, outputs=1, version=21, ml_version=1, **attributes):
    """A model and its feeds: the first `fed` inputs, with open sizes. The others are weights.

    `operator` may start with a domain and a colon, and an input may be None.
    """
    domain, _, name = operator.rpartition(":")
    names = ["" if x is None else f"x{number}" for number, x in enumerate(inputs)]
    given = {name: np.asarray(x) for name, x in zip(names, inputs, strict=True) if name}
    feeds = {name: given[name] for name in names[:fed] if name}
    results = [f"y{number}" for number in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(name, names, results, domain=domain, **attributes)],
        "test",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), None)
            for name, x in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results],
        [numpy_helper.from_array(x, name) for name, x in given.items() if name not in feeds],
    )
    versions = {"": version, "com.microsoft": 1, "ai.onnx.ml": ml_version}
    opsets = [
        helper.make_opsetid(key, versions.get(key, 1)) for key in ("", domain or "com.microsoft")
    ]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString(), feeds


def reference_session(model):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def assert_close(results, expected, tolerance=1e-5):
    """Floats within a relative L2 error, and all else the same."""
    for actual, wanted in zip(results, expected, strict=True):
        if wanted.dtype.kind != "f":
            assert_same(actual, wanted)
            continue
        assert actual.dtype == wanted.dtype
        assert relative_error(actual, wanted) <= tolerance


def assert_matches_onnxruntime(operator, inputs, **options):
    model, feeds = node_model(operator, inputs, **options)
    assert_close(vke.Session(model).run(None, feeds), reference_session(model).run(None, feeds))
