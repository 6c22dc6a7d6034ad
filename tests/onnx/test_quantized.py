import gc

import ml_dtypes
import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import vkengine as vke
from layer_support import assert_close, assert_matches_onnxruntime, node_model, reference_session
from onnx_text import parse
from support import assert_same, random_array, relative_error

MS = "com.microsoft:"


def scales(rng, shape=()):
    return np.asarray(rng.uniform(0.01, 0.03, shape), np.float32)


def run(operator, inputs, **options):
    model, feeds = node_model(operator, inputs, **options)
    return vke.Session(model).run(None, feeds)[0]


@pytest.mark.portable
@pytest.mark.parametrize(
    ("a_shape", "b_shape", "a_zero_shape", "b_zero_shape"),
    [
        ((2, 131, 68), (68, 200), (), (200,)),
        ((37, 45), (3, 45, 7), (37,), (3, 1, 7)),
        ((2, 1, 5, 33), (3, 33, 9), (2, 1, 5, 1), ()),
        ((45,), (45, 7), (), ()),
        ((3, 0), (0, 2), (), ()),
    ],
)
def test_matmul_integer_is_exact(rng, a_shape, b_shape, a_zero_shape, b_zero_shape):
    a, a_zero = (random_array(rng, shape, np.uint8) for shape in (a_shape, a_zero_shape))
    b, b_zero = (random_array(rng, shape, np.int8) for shape in (b_shape, b_zero_shape))
    by_row = a_zero[:, None] if a_zero.ndim == 1 else a_zero
    expected = (a.astype(np.int32) - by_row) @ (b.astype(np.int32) - b_zero)
    assert_same(run("MatMulInteger", [a, b, a_zero, b_zero]), expected)


@pytest.mark.portable
def test_matmul_integer_with_sums_beyond_float32(rng):
    a, b = (rng.integers(200, 256, shape, np.uint8) for shape in [(2, 20001), (20001, 3)])
    assert_same(run("MatMulInteger", [a, b]), a.astype(np.int32) @ b.astype(np.int32))


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(("channels", "group"), [(6, 6), (70, 2)])
def test_conv_integer_is_exact(rng, channels, group, precision):
    x = rng.integers(200, 256, (2, channels, 7, 6), np.uint8)
    weight = rng.integers(200, 256, (6, channels // group, 3, 3), np.uint8)
    options = {"group": group, "pads": [1, 0, 2, 1], "strides": [2, 1], "dilations": [1, 2]}
    model, feeds = node_model("ConvInteger", [x, weight, np.uint8(3), np.uint8(5)], **options)
    expected = reference_session(model).run(None, feeds)
    assert_close(vke.Session(model, precision).run(None, feeds), expected)


@pytest.mark.parametrize("channels", [3, 40])
def test_qlinear_conv_with_parameters_for_each_filter(rng, channels):
    x, weight = (random_array(rng, (5, channels, *size), np.uint8) for size in [(5, 4), (3, 3)])
    filters = [weight, scales(rng, 5), rng.integers(120, 136, 5, np.uint8)]
    bias = rng.integers(-9999, 9999, 5, np.int32)
    inputs = [x, scales(rng), np.uint8(130), *filters, np.float32(0.7), np.uint8(99), bias]
    model, feeds = node_model("QLinearConv", inputs, pads=[1] * 4)
    assert_close(vke.Session(model).run(None, feeds), ReferenceEvaluator(model).run(None, feeds))


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, np.int8])
def test_weights_in_blocks_stay_small(rng, dtype):
    limits, layers = ml_dtypes.iinfo(dtype), 96
    weights, nodes, expanded = {}, [], []
    for n in range(layers):
        codes, zero = (rng.integers(limits.min, limits.max + 1, (size, 128)) for size in (128, 2))
        scale = scales(rng, zero.shape) * 10 / (limits.max - limits.min)  # a gain of about 1
        weights |= {f"c{n}": codes.astype(dtype), f"s{n}": scale, f"z{n}": zero.astype(dtype)}
        nodes += [f"w{n} = DequantizeLinear <axis = 0, block_size = 64> (c{n}, s{n}, z{n})"]
        nodes += [f"x{n + 1} = MatMul(x{n}, w{n})"]
        expanded.append((codes - zero.repeat(64, 0)) * scale.repeat(64, 0))
    outputs = ", ".join(f"float[1, 128] x{n + 1}" for n in range(layers))
    text = f"(float[1, 128] x0) => ({outputs}) {{ {' '.join(nodes)} }}"
    session = vke.Session(parse(text, **weights))
    x = random_array(rng, (1, 128))
    gc.collect()
    before = session.device.stats().bytes_in_use
    results = session.run(None, {"x0": x})
    # Each layer is judged on the input that it really had, so rounding errors do not compound.
    for given, weight, result in zip([x, *results[:-1]], expanded, results, strict=True):
        assert relative_error(result, given @ weight) < 1e-6
    # The margin is for the few layers that are expanded at a time.
    bits_for_each = 8 * (session.device.stats().bytes_in_use - before) / (layers * codes.size)
    assert bits_for_each < limits.bits + 3.5


def test_a_last_block_that_is_not_whole(rng):
    x, scale = random_array(rng, (3, 37)), scales(rng, (3, 3))
    inputs = [x, scale, random_array(rng, (3, 3), np.int8)]
    assert_matches_onnxruntime("QuantizeLinear", inputs, block_size=16)
    inputs[0] = random_array(rng, x.shape, np.int8)
    assert_matches_onnxruntime("DequantizeLinear", inputs, block_size=16)


def test_dynamic_quantization_of_zeros():
    assert_matches_onnxruntime("DynamicQuantizeLinear", [np.zeros(5, np.float32)], outputs=3)


@pytest.mark.portable
@pytest.mark.parametrize("vectors", [1, 3, 19])
@pytest.mark.parametrize(
    ("bits", "block_size", "depth", "zeros"),
    [
        (4, 32, 1056, None),
        (4, 16, 41, np.uint8),
        (4, 64, 128, np.float32),
        (8, 32, 96, np.uint8),
        (2, 32, 64, None),
    ],
)
def test_matmul_n_bits(rng, vectors, bits, block_size, depth, zeros):
    rows, blocks = 13, -(-depth // block_size)
    zero_count = -(-blocks * bits // 8) if zeros == np.uint8 else blocks
    inputs = [
        random_array(rng, (1, vectors, depth)),
        random_array(rng, (rows, blocks, block_size * bits // 8), np.uint8),
        scales(rng, rows * blocks),
        zeros and random_array(rng, rows * zero_count, zeros),
        None,
        random_array(rng, rows),
    ]
    options = {"K": depth, "N": rows, "bits": bits, "block_size": block_size}
    assert_matches_onnxruntime(MS + "MatMulNBits", inputs, **options)


def test_matmul_n_bits_with_columns_regrouped(rng):
    codes, groups = random_array(rng, (5, 2, 8), np.uint8), rng.integers(2, size=32, dtype=np.int32)
    inputs = [random_array(rng, (2, 32)), codes, scales(rng, 10), None, groups]
    assert_matches_onnxruntime(MS + "MatMulNBits", inputs, K=32, N=5, bits=4, block_size=16)


@pytest.mark.parametrize("packed", [False, True])
def test_gather_block_quantized(rng, packed):
    table = rng.integers(-8, 8, (7, 32)).astype(ml_dtypes.int4)
    table = random_array(rng, (7, 16), np.uint8) if packed else table
    inputs = [table, np.int64([[6, 0], [-2, 3]]), scales(rng, (7, 2))]
    assert_matches_onnxruntime(MS + "GatherBlockQuantized", inputs, fed=0, block_size=16)


def test_products_with_float_results(rng):
    a, b = random_array(rng, (5, 9), np.uint8), random_array(rng, (9, 4), np.uint8)
    b_scale, b_zero, bias = scales(rng, 4), random_array(rng, 4, np.uint8), random_array(rng, 4)
    inputs = [a, b, scales(rng), b_scale, np.uint8(7), b_zero, bias]
    assert_matches_onnxruntime(MS + "MatMulIntegerToFloat", inputs)
    inputs = [random_array(rng, (5, 9)), b, b_scale, b_zero, bias]
    assert_matches_onnxruntime(MS + "DynamicQuantizeMatMul", inputs)
    inputs = [a, scales(rng), np.uint8(7), b.T, b_scale, b_zero, np.int32([900, -700, 5, 0])]
    assert_matches_onnxruntime(MS + "QGemm", inputs, transB=1, alpha=0.5)


@pytest.mark.parametrize(
    ("operator", "operands", "options"),
    [
        ("QLinearAdd", 2, {}),
        ("QLinearMul", 2, {}),
        ("QLinearConcat", 2, {"axis": 1}),
        ("QLinearSigmoid", 1, {}),
        ("QLinearSoftmax", 1, {"axis": 1, "opset": 13}),
        ("QLinearLeakyRelu", 1, {"alpha": 0.3}),
        ("QLinearGlobalAveragePool", 1, {"channels_last": 1}),
        ("QLinearAveragePool", 1, {"kernel_shape": [2, 2], "pads": [1, 0, 0, 1]}),
    ],
)
def test_operators_between_codes(rng, operator, operands, options):
    inputs = []
    for _ in range(operands):
        inputs += [random_array(rng, (1, 3, 4, 5), np.uint8), scales(rng), np.uint8(120)]
    result = [np.float32(1 / 64), np.uint8(110)]
    inputs = result + inputs if operator == "QLinearConcat" else inputs + result
    assert_matches_onnxruntime(MS + operator, inputs, **options)


def test_where_between_codes(rng):
    inputs = [random_array(rng, (4, 1), bool)]
    for shape in [(4, 5), (5,)]:
        inputs += [random_array(rng, shape, np.uint8), scales(rng), np.uint8(120)]
    assert_matches_onnxruntime(MS + "QLinearWhere", [*inputs, np.float32(1 / 64), np.uint8(110)])


def test_attention_with_a_quantized_projection(rng):
    x, weight = random_array(rng, (2, 5, 16), np.uint8), random_array(rng, (16, 48), np.uint8)
    inputs = [x, weight, random_array(rng, 48), scales(rng), scales(rng, 48) / 8, np.int32([5, 3])]
    inputs += [np.uint8(120), rng.integers(120, 136, 48, np.uint8)]
    assert_matches_onnxruntime(MS + "QAttention", inputs, num_heads=2)


def test_quantized_embeddings(rng):
    ids, segments, mask = (rng.integers(0, most, (2, 5), np.int32) for most in (9, 2, 2))
    tables = [random_array(rng, shape, np.uint8) for shape in [(9, 8), (7, 8), (2, 8), 8, 8]]
    inputs = [ids, segments, *tables, np.sort(mask)[:, ::-1], *scales(rng, 5)]
    inputs += [*random_array(rng, 5, np.uint8)]
    assert_matches_onnxruntime(MS + "QEmbedLayerNormalization", inputs, fed=2, outputs=2)
