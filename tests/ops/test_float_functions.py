"""Every float function over its whole range, against NumPy in extended precision."""

import numpy as np
import pytest

import vkengine as vke
from array_support import all_pairs, assert_accurate, assert_accurate_everywhere, special_floats
from support import assert_same

ULPS = {
    0: "abs add ceil copysign floor fmod maximum minimum multiply negative nextafter remainder "
    "round sign subtract trunc",
    1: "divide sqrt",
    3: "acosh asinh atanh cosh expm1 hypot log log1p log2 log10 logaddexp",
    5: "acos asin atan atan2 cos exp sin sinh tan tanh",
    8: "erf sigmoid",
}
LIMITS = {name: ulps for ulps, names in ULPS.items() for name in names.split()}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", LIMITS)
def test_accuracy(rng, name, dtype):
    assert_accurate_everywhere(rng, name, dtype, LIMITS[name])


@pytest.mark.parametrize(("dtype", "ulps"), [("float32", 4), ("float64", 32)])
def test_powers_with_large_results(rng, dtype, ulps):
    base = (2 ** rng.uniform(-2, 2, 4000)).astype(dtype)
    exponent = rng.uniform(-0.95, 0.95, 4000) * np.finfo(dtype).maxexp / np.log2(base)
    assert_accurate("pow", [base, exponent.astype(dtype)], ulps)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_floor_divide_agrees_with_remainder(rng, dtype):
    a, b = all_pairs(np.append(special_floats(dtype), [0.1, 0.3, -7.5]).astype(dtype))
    assert_accurate("floor_divide", [a, b], 0)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_logarithms_of_whole_powers_are_whole(dtype):
    counts = np.arange(-30, 31).astype(dtype)
    assert_same(vke.log2(2**counts), counts)
    assert_same(vke.log10(np.array([float(f"1e{n:.0f}") for n in counts], dtype)), counts)


@pytest.mark.parametrize("name", ["exp", "sin", "log", "nextafter"])
def test_every_float16(name):
    every = np.arange(2**16, dtype=np.uint16).view(np.float16)
    operands = [every, np.roll(every, 12345)][: getattr(np, name).nin]
    assert_accurate(name, operands, 0 if name == "nextafter" else 0.51)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "name",
    ["equal", "not_equal", "greater", "greater_equal", "isnan", "isinf", "isfinite", "signbit"],
)
def test_predicates(name, dtype):
    operands = all_pairs(special_floats(dtype))[: getattr(np, name).nin]
    assert_same(getattr(vke, name)(*operands), getattr(np, name)(*operands))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_an_array_less_itself_is_not_assumed_to_be_zero(dtype):
    x = vke.asarray([1, np.inf, np.nan], dtype)
    assert_same(x - x, np.array([0, np.nan, np.nan], dtype))
    assert_same(x / x, np.array([1, np.nan, np.nan], dtype))


@pytest.mark.parametrize("exponent", [-1, -0.5, 0.5, 1, 2, 3, 4])
def test_simple_powers_need_no_logarithm(exponent):
    a = np.float32([4, 0.25, -16, 0, np.inf])
    with vke.profile() as profile:
        actual = vke.asarray(a) ** exponent
    assert [kernel.name for kernel in profile.kernels] in (["elementwise"], ["squeeze"])
    with np.errstate(all="ignore"):
        assert_same(actual, a**exponent)


def test_a_constant_array_is_as_good_an_exponent_as_a_number():
    square = vke.compile(lambda x: x ** np.array(2, np.float32))
    with vke.profile() as profile:
        assert square(np.float32([-3, 5])).tolist() == [9, 25]
    assert [kernel.name for kernel in profile.kernels] == ["elementwise"]
