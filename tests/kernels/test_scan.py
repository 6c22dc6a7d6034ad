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
        ((3, 301, 19), 1),
        ((17_000, 17), 0),
    ],
)
def test_sums_in_every_layout(rng, shape, axis):
    x = rng.integers(-9, 10, shape).astype(np.float32)
    assert_same(vke.cumulative_sum(x, axis), x.cumsum(axis))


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
