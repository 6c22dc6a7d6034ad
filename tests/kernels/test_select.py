import numpy as np
import pytest

import vkengine as vke
from array_support import DTYPES
from support import assert_same, device_without, random_array


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_moves_bit_for_bit(rng, dtype):
    condition = random_array(rng, 1031, bool)
    width = np.dtype(dtype).itemsize
    a, b = rng.integers(0, 2 if dtype == "bool" else 256, (2, 1031 * width), np.uint8).view(dtype)
    with vke.profile() as profile:
        actual = vke.where(condition, a, b).numpy()
    assert [kernel.name for kernel in profile.kernels] == ["select"]
    assert actual.dtype == dtype
    assert actual.tobytes() == np.where(condition, a, b).tobytes()


@pytest.mark.parametrize(
    "shapes",
    [
        [(2, 1), (1, 3), ()],
        [(5, 1, 7), (3, 1), (5, 3, 7)],
        [(4, 6), (1,), (4, 6)],
        [(), (3, 8), (8,)],
        [(0, 3), (3,), (1, 1)],
        [(2, 1) * 5, (1, 2) * 5, (1,)],
    ],
    ids=str,
)
def test_broadcasting(rng, shapes):
    operands = list(map(random_array, [rng] * 3, shapes, [bool, np.float16, np.float16]))
    assert_same(vke.where(*operands), np.where(*operands))


def test_scalar_branches():
    condition, row = np.array([[True], [False]]), np.float32([[1, 2, 3]])
    assert_same(vke.where(condition, row, np.nan), np.float32([[1, 2, 3], [np.nan] * 3]))
    assert_same(vke.where(condition, 2**40 + 1, -1), np.array([[2**40 + 1], [-1]]))


def test_operands_that_need_converting():
    condition, a, b = (
        np.float32([0, -0.0, np.nan, 2]),
        np.int8([-1, -2, -3, -4]),
        np.uint8(range(4)),
    )
    assert_same(vke.where(condition, a, b), np.where(condition, a, b))


def test_strided_operands(rng):
    condition, a = random_array(rng, (9, 14), bool), random_array(rng, (15, 9), np.uint8)
    x = vke.asarray(a)
    actual = vke.where(vke.asarray(condition)[:, ::-1], x[1:].T, x[:-1, 3])
    assert_same(actual, np.where(condition[:, ::-1], a[1:].T, a[:-1, 3]))


def test_float64_needs_no_float64_arithmetic(rng):
    condition, a = random_array(rng, 9, bool), random_array(rng, 9, np.float64)
    x = vke.asarray(a, device=device_without("float64,narrow"))
    assert_same(vke.where(condition, x, 0.1), np.where(condition, a, 0.1))


def test_more_workgroups_than_one_dispatch_holds(rng):
    size = 65_536 * 1024 + 5
    condition = np.resize(random_array(rng, 1021, bool), size)
    assert np.array_equal(vke.where(condition, False, True).numpy(), ~condition)


def test_more_than_one_binding_holds(rng):
    size = 2**24 + 3
    condition, a = np.resize(random_array(rng, 1021, bool), size), np.arange(size)
    assert np.array_equal(vke.where(condition, a, -1).numpy(), np.where(condition, a, -1))
