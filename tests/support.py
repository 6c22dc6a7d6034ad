"""Helpers that tests of every layer share."""

import functools
import os
from unittest import mock

import numpy as np

import vkengine as vke


def random_array(rng, shape, dtype=np.float32):
    """Normal floats, or integers and booleans over their whole range."""
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return np.asarray(rng.standard_normal(shape)).astype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    limits = np.iinfo(dtype)
    return np.asarray(rng.integers(limits.min, limits.max, shape, dtype, endpoint=True))


def relative_error(actual, expected):
    """The L2 norm of the difference over that of `expected`. NaN if either has one."""
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    assert actual.shape == expected.shape
    return np.linalg.norm(actual - expected) / max(np.linalg.norm(expected), 1e-30)


def assert_same(actual, expected):
    """Equal in shape, dtype and every element."""
    np.testing.assert_array_equal(np.asarray(actual), expected, strict=True)


@functools.cache
def device_without(features):
    """The default device opened again with some features, such as "coopmat,narrow", turned off."""
    index = vke.default_device().info.index
    with mock.patch.dict(os.environ, VKENGINE_DISABLE=features):
        return vke.Device(index)


def softmax(x, axis=-1):
    exponentials = np.exp(x.astype(float) - x.max(axis, keepdims=True))
    return exponentials / exponentials.sum(axis, keepdims=True)
