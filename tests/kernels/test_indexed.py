import numpy as np
import pytest

import vkengine as vke
from support import assert_same, random_array


@pytest.mark.parametrize(
    ("shape", "axis", "dtype"),
    [
        ((50, 384), 0, "float32"),
        ((50, 12), 0, "float16"),
        ((50, 7), 0, "uint8"),
        ((3, 50, 5), 1, "int64"),
        ((6, 50), 1, "float32"),
    ],
)
def test_take(rng, shape, axis, dtype):
    x, indices = random_array(rng, shape, dtype), rng.integers(-50, 50, (3, 7))
    assert_same(vke.take(x, indices, axis), x.take(indices, axis))


def test_indices_out_of_range_read_zero_and_write_nothing():
    whole = vke.asarray(np.arange(1, 13, dtype=np.float32))
    indices = vke.asarray([4, -5, 2**31, 2**32 + 1, -(2**32), -(2**63), 3, -4])
    assert_same(whole[4:8][indices], np.array([0, 0, 0, 0, 0, 0, 8, 5], np.float32))
    whole[4:8][indices] = -1
    assert_same(whole, np.array([1, 2, 3, 4, -1, 6, 7, -1, 9, 10, 11, 12], np.float32))


@pytest.mark.parametrize(("dtype", "width"), [("float32", 8), ("uint8", 3)])
def test_the_last_of_repeated_indices_wins(rng, dtype, width):
    x, values = random_array(rng, (40, width), dtype), random_array(rng, (1500, width), dtype)
    indices = rng.integers(-30, 0, 1500) + 40 * rng.integers(0, 2, 1500)
    result = vke.scatter(x, indices[:, None], values, 0)
    for index, row in zip(indices, values, strict=True):
        x[index] = row
    assert_same(result, x)


@pytest.mark.parametrize(
    ("reduce", "dtype", "count"),
    [("add", "int64", 70_001), ("add", "int64", 33), ("minimum", "int8", 50)],
)
def test_scatter_combines_runs_of_any_length(rng, reduce, dtype, count):
    x, values = random_array(rng, 30, dtype), random_array(rng, count, dtype)
    indices = np.minimum(rng.geometric(0.6, count), 29)
    result = vke.scatter(x, indices, values, reduce=reduce)
    getattr(np, reduce).at(x, indices, values)
    assert_same(result, x)
