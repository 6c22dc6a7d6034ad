"""Models that are bfloat16 throughout, against float32 arithmetic on the same weights."""

import logging

import numpy as np
import onnx
import pytest
from ml_dtypes import bfloat16

import tiny_decoders as tiny
import vkengine as vke
from onnx_text import parse
from support import random_array, relative_error

FLOAT, BFLOAT16 = onnx.TensorProto.FLOAT, onnx.TensorProto.BFLOAT16
ONE_ROUNDING = 2.0**-9  # of a typical element


def gated_model(rng):
    """Its hidden values pass 65504 for inputs near 1, but not for small ones."""
    a, b, c = (random_array(rng, (3, 32, 32)) * [[[40]], [[40]], [[1e-3]]]).astype(bfloat16)
    nodes = "a = MatMul(x, A) b = MatMul(x, B) h = Mul(a, b) y = MatMul(h, C)"
    model = parse(f"(bfloat16[n, 32] x) => (bfloat16[n, 32] y) {{{nodes}}}", A=a, B=b, C=c)
    return model, lambda x: ((x @ a.astype(float)) * (x @ b.astype(float))) @ c.astype(float)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_only_the_result_is_rounded_to_bfloat16(rng, precision):
    model, reference = gated_model(rng)
    x = (random_array(rng, (20, 32)) / 99).astype(bfloat16)
    (y,) = vke.Session(model, precision).run(None, {"x": x})
    assert y.dtype == bfloat16
    assert relative_error(y, reference(x)) < ONE_ROUNDING


@pytest.mark.parametrize("rows", [1, 20])
def test_a_factor_that_overflows_float16_keeps_its_own_type(rng, device, caplog, rows):
    caplog.set_level(logging.WARNING, "vkengine")
    model, reference = gated_model(rng)
    session, x = vke.Session(model, "fp16"), (2 * random_array(rng, (rows, 32))).astype(bfloat16)
    assert relative_error(session.run(None, {"x": x})[0], reference(x)) < 2 * ONE_ROUNDING
    assert "overflows float16" in caplog.text
    with vke.profile() as profile:
        session.run(None, {"x": x})
    on_units = profile.kernels[-1].name.endswith(".bfloat16")
    assert on_units == ("coopmat_bf16" in device.info.features)


def test_weights_that_float16_cannot_hold(rng):
    weights = random_array(rng, (200, 64)).astype(bfloat16)
    weights[-1, -1] = -1e9  # beyond the sample that is looked at first
    model = parse(
        "(bfloat16[n, 200] x) => (bfloat16[n, 64] y) { h = Tanh(x) y = MatMul(h, w) }", w=weights
    )
    x = random_array(rng, (20, 200), bfloat16)
    (y,) = vke.Session(model, "fp16").run(None, {"x": x})
    expected = np.tanh(x.astype(float)) @ weights.astype(float)
    assert relative_error(y, expected) < 2 * ONE_ROUNDING


def rewrite_in_bfloat16(path):
    model = onnx.load(path)
    for tensor in model.graph.initializer:
        if tensor.data_type == FLOAT:
            halves = onnx.numpy_helper.to_array(tensor).astype(bfloat16)
            tensor.CopyFrom(onnx.numpy_helper.from_array(halves, tensor.name))
    for value in (*model.graph.input, *model.graph.output):
        if value.type.tensor_type.elem_type == FLOAT:
            value.type.tensor_type.elem_type = BFLOAT16
    onnx.save(model, path)


@pytest.mark.parametrize(("layout", "precision"), [("optimum", "fp32"), ("genai", "fp16")])
def test_a_language_model(tmp_path, layout, precision):
    weights = {k: x.astype(bfloat16).astype(np.float32) for k, x in tiny.random_weights().items()}
    (path,) = tiny.save(tmp_path, weights, layout).glob("*.onnx")
    rewrite_in_bfloat16(path)
    prompt = [5, 80, 200, 17, 3]
    tokens = vke.LanguageModel(tmp_path, precision).stream_ids(prompt, max_tokens=10)
    assert list(tokens) == tiny.greedy(weights, prompt, 10)
