"""bfloat16 arrays, against `ml_dtypes`, PyTorch, and the same function in float32."""

import pickle

import numpy as np
import pytest
from ml_dtypes import bfloat16

import vkengine as vke
from support import assert_same, device_without, random_array, worst_error

ONE_ROUNDING = 2.0**-8
EVERY_VALUE = np.arange(2**16, dtype=np.uint16).view(bfloat16)


def assert_same_values(actual, expected):
    """Also in the signs of zeros. NumPy's own comparison knows no NaN in bfloat16."""
    actual = np.asarray(actual)
    assert actual.dtype == expected.dtype
    with np.errstate(invalid="ignore"):
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    assert_same(actual, expected)
    assert_same(np.signbit(actual[expected == 0]), np.signbit(expected[expected == 0]))


@pytest.mark.portable
@pytest.mark.parametrize("disabled", ["", "narrow"])
def test_every_value_widens_exactly_and_every_tie_goes_to_even(disabled):
    device = device_without(disabled)
    x = vke.asarray(EVERY_VALUE, device=device)
    assert x.nbytes == 2 * x.size
    assert_same(x.astype(vke.float32).numpy().view(np.uint32), np.arange(2**16, dtype="u4") << 16)
    tails = np.uint32([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF])
    singles = (np.arange(2**16, dtype=np.uint32)[:, None] << 16 | tails).view(np.float32)[:, 1:]
    with np.errstate(all="ignore"):
        expected = singles.astype(bfloat16)
    assert_same_values(vke.asarray(singles, device=device).astype(vke.bfloat16), expected)


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.int64, np.float16])
def test_casts(rng, dtype):
    x = random_array(rng, 37, dtype)
    assert_same_values(vke.asarray(x).astype("bfloat16"), x.astype(np.float32).astype(bfloat16))
    halves = (rng.standard_normal(37) * 30).astype(bfloat16)
    assert_same(vke.asarray(halves).astype(dtype), halves.astype(np.float32).astype(dtype))


def test_float64_is_rounded_once():
    if "float64" not in vke.default_device().info.features:
        pytest.skip("the device has no float64")
    just_above_a_tie = vke.asarray(np.float64([1 + 2**-8 + 2**-40, 1 + 2**-8]))
    assert just_above_a_tie.astype(vke.bfloat16).tolist() == [1 + 2**-7, 1]


@pytest.mark.parametrize(
    ("other", "common"),
    [
        (1.5, "bfloat16"),
        (7, "bfloat16"),
        (vke.bool, "bfloat16"),
        (vke.uint8, "bfloat16"),
        (vke.int16, "float32"),
        (vke.int64, "float32"),
        (vke.float16, "float32"),
        (vke.float64, "float64"),
        (1j, "complex64"),
    ],
)
def test_promotion(other, common):
    assert vke.result_type(vke.bfloat16, other) == np.dtype(common)


def test_questions_about_the_dtype():
    assert vke.isdtype(vke.bfloat16, "real floating")
    assert vke.isdtype(vke.bfloat16, ("bool", vke.bfloat16))
    assert not vke.isdtype(vke.bfloat16, ("integral", vke.float16))
    assert not vke.isdtype(vke.float16, vke.bfloat16)
    limits = vke.finfo(vke.bfloat16)
    assert (limits.bits, limits.eps, limits.max) == (16, 2**-7, (2 - 2**-7) * 2**127)
    assert [vke.can_cast(vke.bfloat16, x) for x in ("f2", "f4", "i8")] == [False, True, False]
    assert [vke.can_cast(x, vke.bfloat16) for x in ("f2", "i1", "i2")] == [False, True, False]
    with pytest.raises(vke.InputError, match="does not take bfloat16"):
        vke.ones(2, dtype=vke.bfloat16) & 1
    with pytest.raises(vke.InputError, match="cannot be stored"):
        vke.ones(2, dtype=vke.int32).__iadd__(vke.ones(2, dtype=vke.bfloat16))


def test_scalars_are_rounded_only_for_comparing():
    x = vke.asarray([0.1, 3e38, 0], vke.bfloat16)
    assert (x == 0.1).tolist() == [True, False, False]
    assert vke.nextafter(x, -1).tolist() == np.nextafter(x.numpy(), bfloat16(-1)).tolist()
    assert vke.random.uniform(size=10_000, dtype=vke.bfloat16).max().item() == 1 - 2**-8


# x is (2, 8, 12, 16), and all of it is exact in either type.
FUNCTIONS = {
    "chain": lambda x: vke.where(x > 0, x, 1e30),
    "log1p": lambda x: vke.log1p(abs(x)),
    "transposed copy": lambda x: vke.concat([x.mT, x.mT[:, ::-1]], axis=1),
    "take": lambda x: x[:, [5, 0, 5], 1:],
    "sum": lambda x: x.sum(axis=(1, 3)),
    "max": lambda x: (-abs(x)).max(axis=2),
    "std": lambda x: x.std(axis=1),
    "cumsum": lambda x: vke.cumsum(x, axis=2),
    "sort": lambda x: vke.sort(x, axis=-1),
    "nanmax": lambda x: vke.nanmax(vke.where(x > 1, vke.nan, x), axis=-1),
    "matmul": lambda x: x @ x.mT,
    "matvec": lambda x: x[0, 0, :1] @ x[1, 1].T,
    "solve": lambda x: vke.linalg.solve(x[0, 0, :3, :3], x[1, 1, :3]),
    "softmax": lambda x: vke.nn.softmax(x, -1),
    "layer_norm": lambda x: vke.nn.layer_norm(x, (16,)),
    "conv2d": lambda x: vke.nn.conv2d(x, x[0, :, :8, :9].reshape(8, 8, 3, 3), padding=1),
    "depthwise": lambda x: vke.nn.conv2d(x, x[0, :, None, :3, :3], groups=8),
    "avg_pool2d": lambda x: vke.nn.avg_pool2d(x, 3, 2),
    "interpolate": lambda x: vke.nn.interpolate(x, size=(7, 19), mode="bilinear"),
    "attention": lambda x: vke.nn.scaled_dot_product_attention(x, x, x, x[0, 0, :, :12]),
    "one query": lambda x: vke.nn.scaled_dot_product_attention(x[:, :, :1], x, x),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_rounds_what_float32_gives(rng, name):
    x = random_array(rng, (2, 8, 12, 16), bfloat16)
    result = FUNCTIONS[name](vke.asarray(x))
    assert result.dtype == bfloat16
    assert worst_error(result, FUNCTIONS[name](vke.asarray(x, vke.float32))) <= ONE_ROUNDING


def test_pytorch_tensors_keep_their_bits(rng):
    torch = pytest.importorskip("torch")
    x = random_array(rng, (3, 5), bfloat16)
    tensor = torch.from_numpy(x.astype(np.float32)).bfloat16()
    assert_same_values(vke.asarray(torch.nn.Parameter(tensor).T), x.T)
    assert_same_values(vke.asarray(tensor[1, 2]), x[1, 2])
    assert_same_values(vke.from_dlpack(tensor), x)
    assert_same(vke.asarray(tensor, vke.float32), x.astype(np.float32))
    for exported in (vke.asarray(x), vke.asarray(x).__dlpack__()):  # with and without a version
        torch.testing.assert_close(torch.from_dlpack(exported), tensor, rtol=0, atol=0)


def test_it_prints_and_pickles():
    x = vke.asarray([1.5, -2], vke.bfloat16)
    assert repr(x).endswith("dtype=bfloat16)")
    assert_same_values(pickle.loads(pickle.dumps(x)), np.array([1.5, -2], bfloat16))


def test_a_custom_kernel_gets_the_bits():
    if "narrow" not in vke.default_device().info.features:
        pytest.skip("the device has no 16-bit buffer access")
    negate = vke.Kernel("""#version 450
        #extension GL_EXT_shader_16bit_storage : require
        layout(local_size_x = 2) in;
        layout(binding = 0) buffer X { uint16_t x[]; };
        void main() { uint i = gl_LocalInvocationID.x; x[i] = uint16_t(uint(x[i]) ^ 0x8000u); }
    """)
    x = vke.asarray([1.5, -2], vke.bfloat16)
    negate(2, x=x)
    assert x.tolist() == [-1.5, 2]
