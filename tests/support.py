"""Helpers that tests of every layer share."""

import contextlib
import dataclasses
import functools
import gc
import os
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import numpy as np

import vkengine as vke
from vkengine.core import dtypes
from vkengine.executor.lowering import lowering_of
from vkengine.runtime import engine


def random_array(rng, shape, dtype=np.float32):
    """Normal floats, or integers and booleans over their whole range."""
    dtype = np.dtype(dtype)
    if dtypes.is_float(dtype):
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


def worst_error(actual, expected):
    """The largest error of one element, over its own magnitude plus the RMS of `expected`."""
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    assert actual.shape == expected.shape
    typical = max(np.linalg.norm(expected) / np.sqrt(max(expected.size, 1)), 1e-30)
    return np.max(np.abs(actual - expected) / (np.abs(expected) + typical), initial=0)


class Tolerance(NamedTuple):
    """Bounds on `relative_error` and `worst_error`. The first alone can hide one bad element."""

    overall: float
    worst: float


# Sums are in float32, so the error of a float16 result is that of rounding it once or twice.
PRODUCT_TOLERANCES = {np.float32: Tolerance(1e-6, 5e-6), np.float16: Tolerance(5e-4, 1e-3)}


def assert_accurate(actual, expected, tolerance):
    actual = np.asarray(actual)
    assert relative_error(actual, expected) < tolerance.overall
    assert worst_error(actual, expected) < tolerance.worst


def assert_same(actual, expected):
    """Equal in shape, dtype and every element."""
    np.testing.assert_array_equal(np.asarray(actual), expected, strict=True)


@contextlib.contextmanager
def counting(device=None):
    """How far each of `device.stats()` rises in the block, to be read once that has ended."""
    device, rise = device or vke.default_device(), SimpleNamespace()
    before = dataclasses.asdict(device.stats())
    yield rise
    for name, value in dataclasses.asdict(device.stats()).items():
        setattr(rise, name, value - before[name])


@functools.cache
def device_without(features):
    """The default device opened again with some features, such as "coopmat,narrow", turned off."""
    index = vke.default_device().info.index
    with mock.patch.dict(os.environ, VKENGINE_DISABLE=features):
        return vke.Device(index)


def device_posing_as(kind=None, **limits):
    """The default device opened again, with a description that gives another kind or other limits.

    Kernels choose their paths from that description alone, so this takes a software driver down
    paths that only a GPU would choose. Keep the work small: its loops still end after 65,535 turns.
    """
    real = vke.default_device().info
    (adapter,) = (each for each in engine.adapters() if each.info.index == real.index)
    adapter.info = dataclasses.replace(
        real, kind=kind or real.kind, limits=dataclasses.replace(real.limits, **limits)
    )
    with mock.patch.object(engine, "adapters", return_value=[adapter]):
        return vke.Device(real.index)


def shed_pipelines():
    """Open the default device afresh once it has many. On lavapipe each takes several megabytes."""
    if vke.default_device().stats().pipelines > 600:
        engine._default = None
        gc.collect()
    # Tests that count downloads or dispatches must not see those of a device's first checks.
    if "coopmat" in (device := vke.default_device()).info.features:
        units = lowering_of(device).builder().matrix_units
        assert units.trusted
        _ = units.arrangement, units.right_columns


def channels_last(x, device=None):
    """An Array with the shape of `x`, whose axis 1 is contiguous in memory."""
    return vke.moveaxis(vke.asarray(np.moveaxis(x, 1, -1).copy(), device=device), -1, 1)


def softmax(x, axis=-1):
    exponentials = np.exp(x.astype(float) - x.max(axis, keepdims=True))
    return exponentials / exponentials.sum(axis, keepdims=True)
