"""Whole models, as onnxruntime's tools quantize them."""

import gc
import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

import vkengine as vke
from onnx_text import parse
from support import assert_same, random_array, relative_error

CNN = """(float[N, 3, 9, 9] x) => (float[N, 5] y) <float low = {-0.5}, float high = {0.75}> {
    a0 = Conv <pads = [1, 1, 1, 1]> (x, w0, b0)
    a1 = Relu(a0)
    a2 = MaxPool <kernel_shape = [2, 2]> (a1)
    a3 = Conv <pads = [1, 1, 1, 1], group = 16> (a2, w1, b1)
    a4 = Clip(a3, low, high)
    a5 = Conv <pads = [1, 1, 1, 1]> (a4, w2, b2)
    a6 = Add(a5, a2)
    a7 = Relu(a6)
    a8 = GlobalAveragePool(a7)
    a9 = Flatten(a8)
    y = Gemm <transB = 1> (a9, w3, b3)
}"""
CNN_WEIGHTS = {"w0": (16, 3, 3, 3), "w1": (16, 1, 3, 3), "w2": (16, 16, 3, 3), "w3": (5, 16)}

# As exported before opset 17, with the norm and the activation spelled out.
TRANSFORMER = """(float[N, 24, 32] x, float[N, 1, 1, 24] mask) => (float[N, 24, 32] y)
<int64[4] heads = {0, 0, 2, 16}, int64[3] flat = {0, 0, 32}, float quarter = {0.25},
 float root = {1.4142135}, float one = {1}, float two = {2}, float half = {0.5},
 float epsilon = {0.00001}> {
    q0 = MatMul(x, w0) q1 = Add(q0, b0) q2 = Reshape(q1, heads)
    q = Transpose <perm = [0, 2, 1, 3]> (q2)
    k0 = MatMul(x, w1) k1 = Add(k0, b1) k2 = Reshape(k1, heads)
    k = Transpose <perm = [0, 2, 3, 1]> (k2)
    v0 = MatMul(x, w2) v1 = Add(v0, b2) v2 = Reshape(v1, heads)
    v = Transpose <perm = [0, 2, 1, 3]> (v2)
    s0 = MatMul(q, k) s1 = Mul(s0, quarter) s2 = Add(s1, mask) s = Softmax(s2)
    c0 = MatMul(s, v) c1 = Transpose <perm = [0, 2, 1, 3]> (c0) c = Reshape(c1, flat)
    r = Add(c, x) m = ReduceMean <axes = [-1]> (r) d = Sub(r, m) p = Pow(d, two)
    n0 = ReduceMean <axes = [-1]> (p) n1 = Add(n0, epsilon) n2 = Sqrt(n1) n = Div(d, n2)
    f0 = MatMul(n, w3) f = Add(f0, b3)
    g0 = Div(f, root) g1 = Erf(g0) g2 = Add(g1, one) g3 = Mul(f, g2) y = Mul(g3, half)
}"""
TRANSFORMER_WEIGHTS = dict.fromkeys(["w0", "w1", "w2", "w3"], (32, 32))

FORMS = {
    "dynamic": {"weight_type": QuantType.QUInt8},
    "QDQ": {"quant_format": QuantFormat.QDQ, "per_channel": True},
    "QOperator": {
        "quant_format": QuantFormat.QOperator,
        "activation_type": QuantType.QUInt8,
        "weight_type": QuantType.QUInt8,
    },
}


def float_model(kind):
    rng, weights = np.random.default_rng(0), {}
    for name, shape in (CNN_WEIGHTS if kind == "CNN" else TRANSFORMER_WEIGHTS).items():
        weights[name] = random_array(rng, shape) / np.float32(np.prod(shape[1:]) ** 0.5)
        weights[name.replace("w", "b")] = random_array(rng, shape[0]) / 4
    model = parse(CNN if kind == "CNN" else TRANSFORMER, opset=13, **weights)
    del model.opset_import[1:]
    for number, node in enumerate(model.graph.node):
        node.name = f"node{number}"
    return model


def feeds_for(kind, rng, batch):
    if kind == "CNN":
        return {"x": random_array(rng, (batch, 3, 9, 9))}
    hidden = np.arange(24) >= rng.integers(12, 24, (batch, 1, 1, 1))
    return {"x": random_array(rng, (batch, 24, 32)), "mask": hidden * np.float32(-30)}


class Samples(quantization.CalibrationDataReader):
    def __init__(self, *feeds):
        self.remaining = iter(feeds)

    def get_next(self):
        return next(self.remaining, None)


def reference(model, feeds):
    """Without onnxruntime's own fusions, whose products saturate on some CPUs."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)[0]


# The usual run takes each form once, since a software driver is slow to compile all their kernels.
USUAL = [("CNN", "QDQ"), ("transformer", "dynamic"), ("transformer", "QOperator")]
EVERY_FILE = pytest.mark.parametrize(
    ("kind", "form"),
    [
        pytest.param(*case, marks=() if case in USUAL else pytest.mark.large)
        for case in itertools.product(["CNN", "transformer"], FORMS)
    ],
)


@pytest.fixture
def quantized(kind, form, tmp_path):
    path = tmp_path / "model.onnx"
    if form == "dynamic":
        quantization.quantize_dynamic(float_model(kind), path, **FORMS["dynamic"])
    else:
        samples = Samples(feeds_for(kind, np.random.default_rng(1), 64))
        quantization.quantize_static(float_model(kind), path, samples, **FORMS[form])
    return onnx.load(path)


def profiled(model, precision, feeds):
    session = vke.Session(model, precision)
    session.run(None, feeds)
    with vke.profile() as profile:
        (result,) = session.run(None, feeds)
    return result, [kernel.name for kernel in profile.kernels]


@EVERY_FILE
def test_fp32_rounds_as_onnxruntime_does(rng, kind, quantized):
    feeds = feeds_for(kind, rng, 3)
    result, kernels = profiled(quantized, "fp32", feeds)
    expected = reference(quantized, feeds)
    # A tie may round either way, but skipping the rounding would be as far off as the float model.
    noise = relative_error(expected, reference(float_model(kind), feeds))
    assert relative_error(result, expected) < noise / 10
    assert sum(name.startswith("integer_") for name in kernels) >= 2


@EVERY_FILE
def test_fp16_is_as_close_to_the_float_model_and_as_well_fused(rng, kind, quantized):
    feeds = feeds_for(kind, rng, 16)
    result, kernels = profiled(quantized, "fp16", feeds)
    exact = reference(float_model(kind), feeds)
    assert relative_error(result, exact) < relative_error(reference(quantized, feeds), exact)
    # A clamp needs a kernel of its own on an input, or after a mean or attention.
    assert len(kernels) <= len(profiled(float_model(kind), "fp16", feeds)[1]) + 2


def chain(rng, layers, dtype, weight_shape, operator, last="y = Identity(x{layers})"):
    """Layers in QDQ form with a scale and a zero point for each column, and their weights."""
    weights = {"s": np.float32(1 / 32), "z": np.uint8(130)}
    nodes, axis = [], int(operator == "MatMul")
    for n in range(layers):
        codes = random_array(rng, weight_shape, dtype)
        columns = weight_shape[axis]
        zeros = np.zeros(columns) if dtype == np.int8 else rng.integers(120, 136, columns)
        scales = rng.uniform(0.9, 1.1, columns) / 74 / (codes.size / columns) ** 0.5
        weights |= {f"c{n}": codes, f"s{n}": np.float32(scales), f"z{n}": zeros.astype(dtype)}
        nodes += [
            f"w{n} = DequantizeLinear <axis = {axis}> (c{n}, s{n}, z{n})",
            f"q{n} = QuantizeLinear(x{n}, s, z) d{n} = DequantizeLinear(q{n}, s, z)",
            f"x{n + 1} = {operator}(d{n}, w{n})",
        ]
    result = "uint8" if "Quantize" in last else "float"
    body = " ".join([*nodes, last.format(layers=layers)])
    return parse(f"(float[] x0) => ({result}[] y) {{ {body} }}", **weights)


def test_codes_and_lone_products_stay_exact_in_fp16(rng):
    feeds = {"x0": random_array(rng, (5, 32))}
    for layers, last in [(3, "y = QuantizeLinear(x3, s, z)"), (1, "y = Identity(x1)")]:
        model = chain(rng, layers, np.uint8, (32, 32), "MatMul", last)
        half, single = (vke.Session(model, p).run(None, feeds)[0] for p in ("fp16", "fp32"))
        assert_same(half, single)
        assert relative_error(half, reference(model, feeds)) < 1e-3


@pytest.mark.parametrize(
    ("operator", "precision", "dtype", "bytes_each"),
    [
        ("MatMul", "fp16", np.int8, 1),
        ("MatMul", "fp16", np.uint8, 1),
        ("MatMul", "fp32", np.uint8, 1),
        ("Conv", "fp32", np.int8, 1),
        ("Conv", "fp16", np.uint8, 2),
    ],
)
def test_weights_stay_small(rng, device, operator, precision, dtype, bytes_each):
    layers, pixels = 12, (1, 1) if operator == "Conv" else ()
    shape, weight_shape = (19, 192, *pixels), (192, 192, *pixels)
    model = chain(rng, layers, dtype, weight_shape, operator)
    feeds = {"x0": random_array(rng, shape) / 2}
    gc.collect()
    before = device.stats().bytes_in_use
    session = vke.Session(model, precision)
    (result,) = session.run(None, feeds)
    gc.collect()
    assert device.stats().bytes_in_use - before < (bytes_each + 0.7) * layers * 192**2
    for node in model.graph.node if precision == "fp16" else []:  # Nothing here is clamped.
        if "QuantizeLinear" in node.op_type or node.input[0].startswith("q"):
            node.op_type = "Identity"
            del node.input[1:]
    assert relative_error(result, reference(model, feeds)) < 5e-3


@pytest.mark.parametrize(("dtype", "zero"), [(np.int8, -128), (np.uint16, 9000)])
def test_fp16_keeps_the_range_of_codes_but_not_their_steps(rng, dtype, zero):
    limits, weights = np.iinfo(dtype), random_array(rng, (32, 32), np.float16) / 4
    scale = np.float16(1.5 / (limits.max - limits.min))
    text = """(float16[N, 32] x) => (float16[N, 32] y) {
        a = MatMul(x, w) b = QuantizeLinear(a, s, z) c = Transpose(b) d = DequantizeLinear(c, s, z)
        e = Transpose(d) y = MatMul(e, w)
    }"""
    x = random_array(rng, (19, 32), np.float16)
    (y,) = vke.Session(parse(text, w=weights, s=scale, z=dtype(zero)), "fp16").run(None, {"x": x})
    low, high = (float(scale) * (code - zero) for code in (limits.min, limits.max))
    assert relative_error(y, np.clip(x.astype(float) @ weights, low, high) @ weights) < 6e-4


def test_a_pair_of_conversions_gives_only_values_that_codes_have():
    text = """(float[N] x) => (float[N] y) {
        q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z)
    }"""
    x = np.float32([np.nan, -np.inf, np.inf, 0.25, 0.75, -0.25, 1e30])
    (y,) = vke.Session(parse(text, s=np.float32(0.5), z=np.int8(3))).run(None, {"x": x})
    assert_same(y, np.float32([-65.5, -65.5, 62, 0, 1, 0, 62]))


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_only_the_rows_taken_from_a_table_are_dequantized(rng, precision):
    codes, scales = random_array(rng, (4096, 64), np.int8), np.float32(rng.uniform(1, 2, 4096))
    text = """(int64[N] ids) => (float[N, 64] y) {
        table = DequantizeLinear <axis = 0> (codes, scales)
        y = Gather(table, ids)
    }"""
    session = vke.Session(parse(text, codes=codes, scales=scales), precision)
    feeds = {"ids": np.int64([4095, 7, -2])}
    session.run(None, feeds)
    with vke.profile() as profile:
        assert_same(session.run(None, feeds)[0], (codes * scales[:, None])[feeds["ids"]])
    assert sum(kernel.flops for kernel in profile.kernels) < codes.size
