"""The Array type, and how it meets Python, NumPy and the array API."""

import copy
import operator
import pickle

import numpy as np
import pytest

import vkengine as vke
from support import assert_same, device_without, random_array

STANDARD = """
abs acos acosh add all any arange argmax argmin argsort asarray asin asinh astype atan atan2 atanh
bitwise_and bitwise_invert bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor bool
broadcast_arrays broadcast_to can_cast ceil clip concat conj copysign cos cosh count_nonzero
cumulative_prod cumulative_sum diff divide e empty empty_like equal exp expand_dims expm1 eye finfo
flip float32 float64 floor floor_divide from_dlpack full full_like greater greater_equal hypot iinfo
imag inf int8 int16 int32 int64 isdtype isfinite isinf isnan less less_equal linspace log log1p log2
log10 logaddexp logical_and logical_not logical_or logical_xor matmul matrix_transpose max maximum
mean meshgrid min minimum moveaxis multiply nan negative newaxis nextafter nonzero not_equal ones
ones_like permute_dims pi positive pow prod real reciprocal remainder repeat reshape result_type
roll round searchsorted sign signbit sin sinh sort sqrt square squeeze stack std subtract sum take
take_along_axis tan tanh tensordot tile tril triu trunc uint8 uint16 uint32 uint64 unique_all
unique_counts unique_inverse unique_values unstack var vecdot where zeros zeros_like
"""


def test_the_namespace_has_the_standards_names():
    assert vke.ones(1).__array_namespace__(api_version=vke.__array_api_version__) is vke
    assert set(STANDARD.split()) - set(vke.__all__) == set()
    floats = vke.__array_namespace_info__().dtypes(
        device=device_without("float64,narrow"), kind="real floating"
    )
    assert list(floats) == ["float16", "float32"]


def test_only_a_float64_array_gives_float64(device):
    integers, doubles = vke.asarray([1, 2]), np.float64([1, 2])
    assert vke.asarray([1.5]).dtype == vke.zeros(1).dtype == vke.float32
    assert (integers / 2).dtype == (integers * np.float64(2)).dtype == vke.float32
    assert vke.asarray(doubles).dtype == vke.float64
    if "float64" in device.info.features:
        assert (integers + doubles).dtype == vke.float64
    else:
        with pytest.raises(vke.UnsupportedError, match="float64"):
            integers + doubles
    assert vke.result_type(vke.int64, vke.float16) == vke.result_type(integers, 1.0) == vke.float32
    assert vke.result_type(vke.uint8, vke.int8, 1) == vke.int16


def test_questions_about_dtypes():
    assert (vke.finfo(vke.ones(1)).bits, vke.iinfo(vke.int8).min) == (32, -128)
    assert [vke.can_cast(vke.uint8, to) for to in (vke.int8, vke.int16)] == [False, True]
    assert [vke.isdtype(vke.uint8, kind) for kind in ("integral", "bool")] == [True, False]
    with pytest.raises(vke.InputError, match="takes a float"):
        vke.finfo(vke.int8)


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"]
)
def test_operators_in_all_three_forms(name):
    a, b = np.int32([13, 2, 7, 0]), np.int32([3, 5, 1, 4])
    plain, in_place = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")
    x = vke.asarray(a)
    for operands in ((x, b), (a, vke.asarray(b)), (a.tolist(), vke.asarray(b, vke.int64))):
        result = plain(*operands)
        assert isinstance(result, vke.Array)
        assert result.tolist() == plain(a, b).tolist()
    assert in_place(x, b) is x
    assert_same(x, plain(a, b))


def shift(x):
    x[1:] += x[:-1]


def symmetrise(x):
    x -= x.T


def through_a_view(x):
    row = x[::-1][0]
    row *= x[:, -1]


def square_matrix(x):
    x @= x


@pytest.mark.parametrize("wrap", [lambda f: f, vke.compile], ids=["eager", "compiled"])
@pytest.mark.parametrize("update", [shift, symmetrise, through_a_view, square_matrix])
def test_in_place_operators_under_overlap(rng, update, wrap):
    a = rng.integers(-9, 9, (67, 67)).astype(np.float32)
    x = vke.asarray(a)
    update(a)
    wrap(update)(x)
    assert_same(x, a)


def test_in_place_operators_keep_dtype_and_shape():
    x, host = vke.asarray([1, 2], vke.int8), np.ones(2)
    x += np.int32([1, 256])
    assert_same(x, np.int8([2, 2]))
    for target, other, message in [
        (x, 0.5, "float32 cannot be stored in an array of int8"),
        (x, np.ones((3, 1), np.int8), r"shape \(3, 2\) cannot be stored"),
        (vke.broadcast_to(x, (2, 2)), 1, "broadcast view"),
        (host, x, "cannot be stored in a NumPy array"),
    ]:
        with pytest.raises(vke.InputError, match=message):
            target += other


def test_numpy_ufuncs_run_on_the_gpu_or_raise():
    x, out = vke.asarray([1.0, -4.0]), vke.zeros(2)
    results = [np.absolute(x), np.float32(2) * x, np.ones(2, np.float32) < x, np.sum(x), np.max(x)]
    assert all(isinstance(result, vke.Array) for result in results)
    assert [result.tolist() for result in results] == [[1, 4], [2, -8], [False, False], -3, 1]
    assert np.var(x, ddof=1).item() == 12.5
    assert np.add(x, 1, out=out) is out
    assert out.tolist() == [2, -3]
    for attempt in (np.cbrt, np.add.reduce, lambda x: np.add(x, 1, where=True)):
        with pytest.raises(vke.InputError, match="does not run on the GPU"):
            attempt(x)


def test_python_conversions():
    x = vke.asarray([[1.5, 0], [2, 3], [4, 5]])
    assert (float(x[0, 0]), int(x[0, 0]), bool(x[0, 1]), f"{x[0, 0]:.2f}") == (
        1.5,
        1,
        False,
        "1.50",
    )
    assert (len(x), [row.tolist() for row in x]) == (3, x.tolist())
    assert (3 in x, 6 in x, x == None) == (True, False, False)  # noqa: E711
    assert "abc"[vke.asarray(2)] == "c"
    for attempt in (lambda: bool(x), lambda: len(x[0, 0]), lambda: list(x[0, 0])):
        with pytest.raises(vke.InputError):
            attempt()


def test_a_traced_value_explains_why_python_cannot_have_it():
    with pytest.raises(vke.InputError, match=r"Use vkengine.where instead of `if`"):
        vke.compile(lambda x: x if x.sum() > 0 else -x)(vke.ones(3))


@pytest.mark.parametrize(
    "duplicate",
    [
        copy.copy,
        copy.deepcopy,
        lambda x: pickle.loads(pickle.dumps(x)),
        lambda x: vke.from_dlpack(np.from_dlpack(x)),
        lambda x: x.to_device(device_without("float64,narrow")),
        vke.Array.flatten,
        operator.pos,
    ],
)
def test_duplicates_are_independent(rng, duplicate):
    a = random_array(rng, 5)
    x = vke.asarray(a)
    other = duplicate(x)
    x[...] = 0
    assert_same(other, a)


def test_repr():
    assert repr(vke.asarray([1.5, 2])) == "Array([1.5, 2. ], dtype=float32)"
    assert repr(vke.zeros((0, 3))) == "Array([], shape=(0, 3), dtype=float32)"
    large = vke.asarray(np.arange(2000, dtype=np.int32))
    expected = "Array([   0,    1,    2, ..., 1997, 1998, 1999], shape=(2000,), dtype=int32)"
    seen = vke.compile(lambda x: (repr(x), repr(large)))(large)
    assert seen == ("Array(traced, shape=(2000,), dtype=int32)", expected)


def test_clip_takes_bounds_beyond_the_dtype():
    x = vke.asarray([0, 100, 255], vke.uint8)
    assert x.clip(-5, 200).tolist() == [0, 100, 200]
    assert x.clip(-5, 999).tolist() == x.clip().tolist() == [0, 100, 255]


def test_float16_equals_the_number_it_was_made_from():
    assert (vke.asarray([0.1, 0.2], vke.float16) == 0.1).tolist() == [True, False]
