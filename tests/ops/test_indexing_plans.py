"""How work is cut up for large tensors and awkward strides, which no driver influences."""

import numpy as np
import pytest

import vkengine as vke
from support import assert_same, random_array

VIEWS = {
    "transposed": lambda x: x.transpose(3, 0, 4, 1, 2),
    "reversed": lambda x: x[::-1, :, ::-1, :, ::-1],
    "nothing merges": lambda x: x[1:, ::2, 1:, ::2, 1:],
}


@pytest.mark.parametrize(
    ("shape", "axis"), [((200_003,), 0), ((500, 400), 0), ((500, 400), 1), ((3, 70_000), 0)]
)
def test_reductions_beyond_one_binding(rng, small_bindings, shape, axis):
    x = rng.permutation(np.prod(shape)).reshape(shape).astype(np.float32)
    on_device = vke.asarray(x, device=small_bindings)
    assert_same(vke.argmax(on_device, axis), np.asarray(x.argmax(axis)))
    np.testing.assert_allclose(vke.mean(on_device, axis).numpy(), x.mean(axis, float), rtol=1e-6)


@pytest.mark.parametrize(("shape", "axis"), [((150_001,), 0), ((501, 301), 0), ((501, 301), 1)])
def test_running_sums_beyond_one_binding(rng, small_bindings, shape, axis):
    x = rng.integers(-9, 10, shape).astype(np.float32)
    assert_same(vke.cumulative_sum(vke.asarray(x, device=small_bindings), axis), x.cumsum(axis))


def test_sorting_more_rows_than_fit_one_binding(rng, small_bindings):
    x = random_array(rng, (70, 1100))
    assert_same(vke.argsort(vke.asarray(x, device=small_bindings)), np.argsort(x, stable=True))


@pytest.mark.parametrize(("shape", "axis"), [((3000, 64), 0), ((200_000,), 0), ((40, 5000), 1)])
def test_tables_beyond_one_binding(rng, small_bindings, shape, axis):
    x = random_array(rng, shape)
    indices = rng.permutation(shape[axis])[:2001]
    key = (*[slice(None)] * axis, indices)
    on_device = vke.asarray(x, device=small_bindings)
    assert_same(on_device[key], x[key])
    on_device[key] = x[key] = random_array(rng, x[key].shape)
    assert_same(on_device, x)


def test_counting_beyond_one_binding(small_bindings):
    assert_same(vke.arange(100_003, device=small_bindings), np.arange(100_003))


def test_random_numbers_do_not_depend_on_the_size_of_bindings(small_bindings):
    first, second = (
        vke.random.default_rng(1).normal(size=100_003, device=device).numpy()
        for device in (None, small_bindings)
    )
    assert_same(first, second)


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_sums_of_views(rng, view):
    x = rng.integers(-99, 99, (3, 5, 4, 7, 6)).astype(np.float32)
    for axis in (0, 2, 4, (1, 3), None):
        assert_same(view(vke.asarray(x)).sum(axis), np.asarray(view(x).sum(axis)))


def test_running_sums_of_a_view_in_which_no_axes_merge(rng):
    x = rng.integers(-9, 10, (3, 5, 4, 7, 6)).astype(np.float32)
    key = np.s_[1:, ::2, ::-1, ::2, 1:]
    assert_same(vke.cumulative_sum(vke.asarray(x)[key], 2), x[key].cumsum(2))
