"""Floats of 4 to 8 bits and integers of 2 and 4, against `ml_dtypes` and ONNX's reference."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

import vkengine as vke
from onnx_text import parse
from support import assert_same, random_array

FLOATS = ["FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ", "FLOAT4E2M1"]


def cast(x, name, **attributes):
    to = getattr(TensorProto, name)
    declared = helper.make_tensor_value_info
    graph = helper.make_graph(
        [helper.make_node("Cast", ["x"], ["y"], to=to, **attributes)],
        "cast",
        [declared("x", helper.np_dtype_to_tensor_dtype(x.dtype), None)],
        [declared("y", to, None)],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 24)])
    (y,) = vke.Session(model).run(None, {"x": x})
    assert y.dtype == helper.tensor_dtype_to_np_dtype(to)
    return y


def around(values):
    """Each of these, and its neighbours on either side."""
    return np.concatenate([np.nextafter(values, -np.inf), values, np.nextafter(values, np.inf)])


def assert_same_codes(actual, expected):
    assert_same(actual.astype(np.float32), expected.astype(np.float32))
    is_number = ~np.isnan(expected.astype(np.float32))
    assert_same(actual[is_number].view(np.uint8), expected[is_number].view(np.uint8))


@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize("name", FLOATS)
def test_floats_round_to_nearest_at_every_tie(name, saturate):
    dtype = helper.tensor_dtype_to_np_dtype(getattr(TensorProto, name))
    # Every value of these types, and every tie between two, is a bfloat16.
    x = (np.arange(2**16, dtype=np.uint32) << 16).view(np.float32)
    x = np.concatenate([around(x[np.isfinite(x)]), np.float32([np.inf, -np.inf, np.nan])])
    expected = onnx.numpy_helper.saturate_cast(x, dtype) if saturate else x.astype(dtype)
    assert_same_codes(cast(x, name, saturate=saturate), expected)


def test_float64_is_rounded_once():
    if "float64" not in vke.default_device().info.features:
        pytest.skip("the device has no float64")
    x = np.float64([1.0625, 1.0625 + 1e-12, 1.1875 - 1e-12, 1e300, -1e-300])
    assert cast(x, "FLOAT8E4M3FN").tolist() == [1, 1.125, 1.125, 448, 0]


@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
def test_powers_of_two(mode):
    powers = np.exp2(np.arange(-130, 128, dtype=np.float32))
    x = around(np.concatenate([powers, 1.5 * powers]))
    fractions, exponents = np.frexp(x.astype(np.float64))  # Fractions run from 0.5 up to 1.
    is_raised = {"up": fractions > 0.5, "down": False, "nearest": fractions >= 0.75}[mode]
    codes = np.clip(exponents - 1 + is_raised + 127, 0, 254).astype(np.uint8)
    assert_same(cast(x, "FLOAT8E8M0", round_mode=mode).view(np.uint8), codes)


def test_powers_of_two_out_of_range():
    x = np.float32([0, 2.0**-128, 3e38, np.inf, np.nan])
    assert cast(x, "FLOAT8E8M0").view(np.uint8).tolist() == [0, 0, 254, 254, 255]
    assert cast(x, "FLOAT8E8M0", saturate=0).view(np.uint8).tolist() == [255] * 5


def test_integers_wrap_and_floats_are_truncated():
    assert cast(np.int64([7, 8, -9, 2**40 + 3]), "INT4").tolist() == [7, -8, 7, 3]
    assert cast(np.array([-1, 7], ml_dtypes.int4), "UINT4").tolist() == [15, 7]
    assert cast(np.float32([-8.9, 7.9, 8, -9, np.nan]), "INT4").tolist() == [-8, 7, 0, 0, 0]


def test_a_type_survives_being_moved():
    model = parse(
        """(float[2, 2] x, int4[4] zero) => (float[2, 2] cast, float[2, 2] quantized) {
            square = Reshape(zero, shape)
            like = Transpose(square)
            small = CastLike(x, like)
            cast = Cast <to = 1> (small)
            scale = Constant <value = float[2, 2] {1, 1, 1, 1}> ()
            codes = QuantizeLinear <block_size = 1> (x, scale, like)
            quantized = Cast <to = 1> (codes)
        }""",
        shape=np.int64([2, 2]),
    )
    feeds = {"x": np.float32([[1, 20], [-20, 3]]), "zero": np.array([0, 1, 2, 3], ml_dtypes.int4)}
    results = vke.Session(model).run(None, feeds)
    assert [y.tolist() for y in results] == [[[1, 0], [0, 3]], [[1, 7], [-8, 6]]]


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_product_of_quantized_floats(rng, precision):
    model = parse(
        """(float[5, 32] x) => (float[5, 16] y) {
            codes = QuantizeLinear(x, scale, zero)
            a = DequantizeLinear(codes, scale, zero)
            b = DequantizeLinear(weights, scale)
            y = MatMul(a, b)
        }""",
        scale=np.array(2**-8, np.float32),
        zero=np.zeros((), ml_dtypes.float8_e4m3fn),
        weights=(100 * random_array(rng, (32, 16))).astype(ml_dtypes.float8_e4m3fn),
    )
    feeds = {"x": random_array(rng, (5, 32))}
    (y,) = vke.Session(model, precision).run(None, feeds)
    np.testing.assert_allclose(y, ReferenceEvaluator(model).run(None, feeds)[0], atol=1e-5)


def test_feeds_have_the_declared_type_and_results_on_the_device_are_wider():
    session = vke.Session(parse("(float8e5m2[2] x) => (float8e5m2[2] y) { y = Identity(x) }"))
    (y,) = session.run(None, {"x": np.array([3, -0.5], ml_dtypes.float8_e5m2)}, on_device=True)
    assert_same(y, np.float32([3, -0.5]))
    for feed in ([0.3, 1.0], np.float32([1, 2]), y):
        with pytest.raises(vke.InputError, match="the model expects float8_e5m2"):
            session.run(None, {"x": feed})


def test_a_loop_that_would_lose_the_type_is_refused():
    model = parse("""(int4[2, 3] x) => (int4[2, 3] y) {
        y = Scan <num_scan_inputs = 1, body = g (int4[3] a) => (int4[3] b) { b = Identity(a) }> (x)
    }""")
    with pytest.raises(vke.UnsupportedError, match="cannot carry or collect int4"):
        vke.Session(model).run(None, {"x": np.zeros((2, 3), ml_dtypes.int4)})
