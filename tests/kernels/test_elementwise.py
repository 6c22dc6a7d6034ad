"""What differs between drivers. tests/frontend has the full tables of functions and dtypes."""

import numpy as np
import pytest

import vkengine as vke
from array_support import all_pairs, assert_accurate_everywhere, awkward_integers
from support import assert_same, device_without, random_array


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "uint32", "int64", "float16"])
def test_every_width_with_a_broadcast_and_a_ragged_end(rng, dtype):
    a, b = random_array(rng, (5, 7, 13), dtype), random_array(rng, (7, 1), dtype)
    assert_same(vke.add(a, b), a + b)


def test_vector_loads_do_not_cross_rows():
    a = np.arange(24, dtype=np.float32).reshape(4, 6)
    assert_same(vke.add(a, np.float32([1])), a + 1)
    assert_same(vke.add(a, a[0]), a + a[0])


def test_strided_operands_of_mixed_dtypes(rng):
    a, b = random_array(rng, (9, 15), np.uint8), random_array(rng, (14, 18), np.int16)
    assert_same(vke.asarray(a)[::-1, 1:] - vke.asarray(b).T[::2], a[::-1, 1:] - b.T[::2])


def test_a_fused_chain_across_shaders(rng):
    def chain(xp, a, b):
        return xp.where(a > 0, xp.sin(a) * 2, xp.astype(b % 7, xp.float32))

    a, b = random_array(rng, 37), random_array(rng, 37, np.int32)
    actual = vke.compile(lambda a, b: chain(vke, a, b))(a, b)
    np.testing.assert_allclose(actual, chain(np, a, b), rtol=1e-6, strict=True)


@pytest.mark.parametrize(
    ("name", "ulps"),
    {"divide": 1, "sqrt": 1, "exp": 5, "tanh": 5, "pow": 4, "tan": 5, "atan2": 5}.items(),
)
def test_functions_whose_built_ins_are_poor(rng, name, ulps):
    assert_accurate_everywhere(rng, name, np.float32, ulps)


def test_exact_results_are_exact():
    whole = np.arange(1, 4096, dtype=np.float32)
    assert_same(vke.divide(whole * 49, np.full_like(whole, 49)), whole)
    assert_same(vke.sqrt(whole * whole), whole)
    assert_same(vke.tanh(np.float32([-1000, 100])), np.float32([-1, 1]))
    actual = vke.pow(np.float32([-2, -2, 0, -2]), np.float32([2, 3, 0, 0.5]))
    assert_same(actual, np.float32([4, -8, 1, np.nan]))


def test_int64_keeps_all_its_bits(rng):
    assert (vke.asarray(4294967301) - 1).item() == 4294967300
    a, b = all_pairs(awkward_integers(rng, np.int64))
    with np.errstate(all="ignore"):
        assert_same(vke.floor_divide(a, b), a // b)


def test_float16_rounds_to_nearest_even():
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves[:-1] + halves[1:]) / 2
    a = np.concatenate(
        [halves, ties, -ties, np.nextafter(ties, np.inf), np.float32([65520, -np.inf])]
    )
    with np.errstate(over="ignore"):
        assert_same(vke.asarray(a).astype(np.float16), a.astype(np.float16))
    specials = np.float16([np.inf, -np.inf, np.nan, 6e-8])
    assert_same(vke.asarray(specials) + specials, specials + specials)


@pytest.mark.parametrize("disabled", ["", "narrow"])
def test_a_float16_that_is_not_finite_leaves_its_neighbour_alone(disabled):
    x = np.stack(all_pairs(np.float32([0, -1.5, 1e5, np.inf, -np.inf, np.nan])), axis=1)
    with np.errstate(over="ignore"):
        expected = x.astype(np.float16)
    assert_same(vke.asarray(x, device=device_without(disabled)).astype(vke.float16), expected)


def test_float64_is_computed_in_full_or_refused(rng, device):
    if "float64" in device.info.features:
        assert_accurate_everywhere(rng, "pow", np.float64, 16)
        assert_accurate_everywhere(rng, "round", np.float64, 0)
    x = vke.asarray(np.float64([1, 2]), device=device_without("float64,narrow"))
    for attempt in (lambda: x + 1, lambda: x.astype(np.float32), lambda: x > 0):
        with pytest.raises(vke.UnsupportedError, match="float64"):
            attempt()
