import numpy as np
import pytest

import vkengine as vke
from support import assert_same, random_array


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((1,), 0),
        ((5, 7), 1),
        ((3, 2048), 1),
        ((2, 70_001), 1),
        ((301, 19), 0),
        ((3, 17_000, 17), 1),
    ],
)
def test_sums_in_every_layout(rng, shape, axis):
    x = rng.integers(-9, 10, shape).astype(np.float32)
    assert_same(vke.cumulative_sum(x, axis), x.cumsum(axis))


def test_a_view_in_which_no_axes_merge(rng):
    x = rng.integers(-9, 10, (3, 5, 4, 7, 6)).astype(np.float32)
    key = np.s_[1:, ::2, ::-1, ::2, 1:]
    assert_same(vke.cumulative_sum(vke.asarray(x)[key], 2), x[key].cumsum(2))


def test_integers_are_exact(rng):
    x = random_array(rng, 5001, np.int16) | 1
    assert_same(vke.cumulative_prod(x), x.cumprod())


def test_float16_accumulates_in_float32():
    expected = np.arange(1, 5001).astype(np.float16)
    assert_same(vke.cumulative_sum(np.ones(5000, np.float16)), expected)


def test_infinity_reaches_only_later_elements():
    x = np.ones(5000, np.float32)
    x[2500] = np.inf
    assert_same(vke.cumulative_sum(x), x.cumsum())


@pytest.mark.parametrize(("shape", "axis"), [((150_001,), 0), ((501, 301), 0), ((501, 301), 1)])
def test_beyond_one_binding(rng, small_bindings, shape, axis):
    x = rng.integers(-9, 10, shape).astype(np.float32)
    assert_same(vke.cumulative_sum(vke.asarray(x, device=small_bindings), axis), x.cumsum(axis))
