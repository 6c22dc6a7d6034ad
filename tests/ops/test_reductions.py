import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import vkengine as vke
from support import assert_same, random_array


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.data(), st.sampled_from(["sum", "max", "any", "all", "count_nonzero"]), st.booleans())
def test_any_axes_of_any_view(data, op, keepdims):
    shape = data.draw(hnp.array_shapes(min_dims=0, max_dims=4, min_side=op == "max", max_side=6))
    x = data.draw(hnp.arrays(np.int32, shape, elements=st.integers(-2, 2)))
    key = (*[data.draw(st.sampled_from([np.s_[:], np.s_[::-1], np.s_[::2]])) for _ in shape], ...)
    axis = data.draw(st.none() | hnp.valid_tuple_axes(len(shape)))
    expected = getattr(np, op)(x[key].T, axis, keepdims=keepdims)
    actual = getattr(vke, op)(vke.asarray(x)[key].transpose(), axis, keepdims=keepdims)
    assert_same(actual, np.asarray(expected))


def test_result_dtypes():
    x = np.array([200, 100, 3], np.uint8)
    assert_same(vke.sum(x), np.uint64(303))
    assert_same(vke.sum(x, dtype=np.uint8), np.uint8(47))
    assert_same(vke.mean(x), np.float32(101))
    assert_same(vke.cumulative_sum(x, dtype=np.uint8), np.array([200, 44, 47], np.uint8))
    assert_same(vke.cumulative_sum(x > 50, include_initial=True), np.array([0, 1, 2, 2]))


def test_flat_positions(rng):
    x = random_array(rng, (5, 7))
    assert_same(vke.argmin(vke.asarray(x).T, keepdims=True), np.argmin(x.T, keepdims=True))


def test_no_elements():
    x = vke.zeros((3, 0))
    assert_same(vke.prod(x, 1), np.ones(3, np.float32))
    assert np.isnan(vke.mean(x).numpy())
    assert vke.max(x, 0).shape == (0,)
    with pytest.raises(vke.InputError, match=r"argmax: .*\(3, 0\) has no elements along axis 1"):
        vke.argmax(x, 1)


@pytest.mark.parametrize("correction", [0, 1])
def test_variance_far_from_zero(rng, correction):
    x = random_array(rng, (4, 1001)) + 1000
    expected = np.var(x, 1, float, ddof=correction)
    np.testing.assert_allclose(vke.var(x, 1, correction=correction).numpy(), expected, rtol=1e-5)


def test_float16_squares_do_not_overflow():
    assert_same(vke.std(np.array([-800, 800], np.float16)), np.float16(800))


@pytest.mark.parametrize(
    "options", [{}, {"n": 2, "axis": 0}, {"n": 9}, {"prepend": 1, "append": [[7], [8], [9]]}]
)
def test_diff(rng, options):
    x = rng.integers(-99, 99, (3, 5))
    assert_same(vke.diff(x, **options), np.diff(x, **options))


def test_a_running_total_of_a_matrix_needs_an_axis():
    with pytest.raises(vke.InputError, match="needs an axis"):
        vke.cumulative_sum(np.ones((2, 2)))
