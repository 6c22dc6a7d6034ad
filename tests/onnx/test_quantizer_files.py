"""Files from onnxruntime's quantizers that hold its own operators."""

import onnx
import pytest
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer

import vkengine as vke
from layer_support import assert_close, node_model, reference_session
from onnx_text import parse
from support import random_array


def assert_matches(model, feeds, operator):
    assert operator in [node.op_type for node in model.graph.node]
    expected = reference_session(model.SerializeToString()).run(None, feeds)
    assert_close(vke.Session(model).run(None, feeds), expected)


@pytest.mark.parametrize(("kind", "shape"), [(0, (37, 5)), (1, (64, 9))])
def test_bitsandbytes_weights(rng, kind, shape):
    model = parse(
        "(float[2, 3, k] x) => (float[] y) { y = MatMul(x, w) }", w=random_array(rng, shape)
    )
    quantizer = MatMulBnb4Quantizer(model, kind, 32)
    quantizer.process()
    assert_matches(quantizer.model.model, {"x": random_array(rng, (2, 3, shape[0]))}, "MatMulBnb4")


def test_attention_that_was_quantized_dynamically(rng, tmp_path):
    inputs = [random_array(rng, shape) for shape in [(2, 5, 8), (8, 24), 24]]
    model, feeds = node_model("com.microsoft:Attention", inputs, num_heads=2)
    model = onnx.load_from_string(model)
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("y0", 1, None))
    quantize_dynamic(model, tmp_path / "int8.onnx")
    assert_matches(onnx.load(tmp_path / "int8.onnx"), feeds, "QAttention")
