import numpy as np
import pytest

import vkengine as vke
from support import assert_same, random_array


@pytest.mark.parametrize(
    ("bounds", "dtype"),
    [
        ((5,), np.int64),
        ((3, 3), np.int64),
        ((10, -3, -4), np.int64),
        ((2**53 + 1, 2**53 + 8, 3), np.int64),
        ((0.5, 3, 0.25), np.float32),
    ],
)
def test_arange(bounds, dtype):
    assert_same(vke.arange(*bounds), np.arange(*bounds, dtype=dtype))


def test_take_along_axis_broadcasts(rng):
    x, indices = random_array(rng, (1, 6, 5)), rng.integers(-6, 6, (3, 2, 1))
    assert_same(vke.take_along_axis(x, indices, 1), np.take_along_axis(x, indices, 1))


@pytest.mark.parametrize(
    ("reduce", "dtype"),
    [("add", "float32"), ("add", "float16"), ("add", "bool"), ("multiply", "int32"),
     ("maximum", "float64")],
)  # fmt: skip
def test_scatter_along_each_line(rng, reduce, dtype):
    x, values = (rng.integers(-3, 4, (rows, 5)).astype(dtype) for rows in (6, 9))
    indices = rng.integers(-6, 6, (9, 5))
    actual = vke.scatter(x, indices, values, 0, reduce=reduce)
    getattr(np, reduce).at(x, (indices, np.arange(5)), values)
    assert_same(actual, x)


@pytest.mark.parametrize("shape", [(0,), (3, 0), (5001,), (4, 3, 5)])
def test_nonzero(rng, shape):
    x = rng.choice(np.array([0, -0.0, 2, np.nan], np.float32), shape)
    for pair in zip(vke.nonzero(x), np.nonzero(x), strict=True):
        assert_same(*pair)


def test_sort_and_top_k_across_rows(rng):
    x = random_array(rng, (9, 4))
    assert_same(vke.sort(x, 0, descending=True), np.sort(x, 0)[::-1])
    assert_same(vke.top_k(x, 3, 0, largest=False).values, np.sort(x, 0)[:3])


def test_searchsorted_with_a_sorter_and_a_number(rng):
    x = rng.permutation(20).astype(np.uint8)
    assert_same(vke.searchsorted(x, 7, "right", np.argsort(x)), np.int64(8))
    assert_same(vke.searchsorted(np.sort(x), 300), np.int64(20))


@pytest.mark.parametrize("members", [[], [-3, -1], [[4, 0], [np.nan, 4]]])
def test_isin(members):
    x, members = np.array([0, 4, -1, np.nan, 9], np.float32), np.array(members, np.float32)
    assert_same(vke.isin(x, members), np.isin(x, members))


def test_unique_follows_the_data_in_one_compiled_function(rng):
    def unique(module, x):
        return [*module.unique_all(x), *module.unique_counts(x)]

    compiled = vke.compile(lambda x: unique(vke, x))
    for shape in [(4, 9), (2, 3), (1, 1), (0, 2)]:
        x = rng.choice(np.array([1, 2, 5, -7, np.nan], np.float32), shape)
        for pair in zip(compiled(x), unique(np, x), strict=True):
            assert_same(*pair)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: vke.arange(0, 5, 0), "a step other than 0"),
        (lambda x: vke.take(x, [6]), "index 6 is out of range for an axis of size 6"),
        (lambda x: vke.take(x, x), "indices must be integers, not float32"),
        (lambda x: vke.take_along_axis(x, [0]), "need as many axes"),
        (lambda x: vke.scatter(x, [[0]], 1, reduce="sum"), "reduce must be one of"),
        (lambda x: vke.scatter(x[:1], [[0], [1]], 1), "exceed shape"),
        (lambda x: vke.nonzero(x[0, 0]), "at least one axis"),
        (lambda x: vke.top_k(x, 4), "cannot take 4 elements from an axis of size 3"),
        (lambda x: vke.searchsorted(x, 1), "searches a vector"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(vke.InputError, match=message):
        call(vke.zeros((2, 3)))
