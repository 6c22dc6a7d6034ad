"""Layouts against NumPy's views of the positions themselves."""

import itertools
from math import prod

import numpy as np

from vkengine.core.layout import Layout, collapse


def positions(shape, strides, offset=0):
    return np.asarray(offset + np.tensordot(np.array(strides, int), np.indices(shape), 1))


def random_views(rng, count=400):
    for _ in range(count):
        shape = tuple(rng.integers(1, 6, rng.integers(1, 5)).tolist())
        layout, view = Layout.dense(shape), np.arange(prod(shape)).reshape(shape)
        for action in rng.integers(0, 5, rng.integers(4)):
            if action < 2:
                axes = rng.permutation(view.ndim).tolist()
                layout, view = layout.permute(axes), view.transpose(axes)
            elif action < 4:
                axis = int(rng.integers(view.ndim))
                key = slice(rng.choice([None, 1]), None, rng.choice([1, 1, 2, -1, -2]))
                taken = range(view.shape[axis])[key]
                layout = layout.slice(axis, taken.start, len(taken), taken.step)
                view = view[(slice(None),) * axis + (key,)]
            else:
                shape = (2, *(3 if size == 1 else size for size in view.shape))
                layout, view = layout.broadcast(shape), np.broadcast_to(view, shape)
        yield layout, view


def random_factors(rng, size):
    factors = []
    for _ in range(rng.integers(4)):
        factors.append(int(rng.choice([n for n in range(1, size + 1) if size % n == 0])))
        size //= factors[-1]
    return (*factors, size)


def test_views_address_what_numpy_does(rng):
    for layout, view in random_views(rng):
        np.testing.assert_array_equal(positions(*layout), view, strict=True)
        assert layout.is_contiguous == view.flags.c_contiguous
        low, high = layout.extent()
        assert (low, high) == ((view.min(), view.max() + 1) if view.size else (low, low))


def test_reshaping_takes_a_copy_exactly_when_numpy_does(rng):
    for layout, view in random_views(rng):
        if view.size:
            expected = view.reshape(random_factors(rng, view.size))
            reshaped = layout.reshape(expected.shape)
            assert (reshaped is not None) == np.shares_memory(view, expected)
            assert reshaped is None or np.array_equal(positions(*reshaped), expected)


def test_collapsing_keeps_the_walk(rng):
    for layout, view in random_views(rng):
        sizes, (ours, dense) = collapse(view.shape, [layout.strides, Layout.dense(view.shape)[1]])
        assert np.array_equal(positions(sizes, ours, layout.offset).ravel(), view.ravel())
        assert np.array_equal(positions(sizes, dense).ravel(), np.arange(view.size))
        assert len(sizes) == 1 or not view.flags.c_contiguous or not view.size


def test_dense_layouts_keep_their_order_and_padding():
    for order in itertools.permutations(range(3)):
        layout = Layout.dense((2, 3, 5), order, pad_to=4)
        assert layout.order() == order
        assert len(np.unique(positions(*layout))) == 30
        assert all(stride % 4 == 0 for stride in layout.strides if stride != 1)
