import numpy as np
import pytest

import vkengine as vke
from support import assert_same, device_without, random_array

LAYOUTS = {
    "short rows": ((7, 5), 1),
    "vector rows with a tail": ((1, 1031), 1),
    "vector rows": ((37, 260), 1),
    "rows in two passes": ((3, 70_001), 1),
    "columns": ((33, 12), 0),
    "odd columns": ((130, 67), 0),
    "columns in two passes": ((9001, 24), 0),
    "middle axis": ((3, 49, 20), 1),
    "axes apart": ((5, 6, 7, 3), (0, 2)),
    "everything": ((301, 499), None),
    "no axes": ((4, 3), ()),
    "length 1": ((6, 1), 1),
    "scalar": ((), None),
}


@pytest.mark.parametrize(("shape", "axis"), LAYOUTS.values(), ids=LAYOUTS)
def test_mean_in_every_layout(rng, shape, axis):
    x = random_array(rng, shape) + 3
    np.testing.assert_allclose(vke.mean(x, axis).numpy(), np.mean(x, axis, float), rtol=1e-6)


@pytest.mark.parametrize("name", [name for name, (_, axis) in LAYOUTS.items() if type(axis) is int])
def test_argmax_finds_the_first_of_many_ties(rng, name):
    shape, axis = LAYOUTS[name]
    x = rng.integers(-shape[axis] // 4 - 2, 0, shape).astype(np.float32)
    assert_same(vke.argmax(x, axis), x.argmax(axis))


@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        ("sum", "int8"),
        ("sum", "uint64"),
        ("prod", "int64"),
        ("max", "int64"),
        ("min", "uint16"),
        ("max", "float16"),
        ("min", "float64"),
        ("argmin", "int64"),
        ("argmax", "uint8"),
    ],
)
def test_exact_over_the_whole_range_of_a_dtype(rng, op, dtype):
    x = random_array(rng, (3, 40_001), dtype)
    x = x | 1 if op == "prod" else x  # Even factors would soon leave only zero.
    assert_same(getattr(vke, op)(x, 1), getattr(np, op)(x, 1))


@pytest.mark.parametrize("op", ["max", "min", "argmax", "argmin"])
def test_nan_wins_and_zeros_tie(op):
    nan, inf = np.nan, np.inf
    rows = [
        [1, inf, nan, -nan, -inf],
        [-0.0, 0, -0.0, 0, 0],
        [-inf] * 5,
        [inf] * 5,
        [-3, -2] * 2 + [-9],
    ]
    x = np.array(rows, np.float32)
    assert_same(getattr(vke, op)(x, 1), getattr(np, op)(x, 1))


def test_float16_accumulates_in_float32():
    x = np.full(100_000, 800, np.float16)
    assert_same(vke.mean(x), np.float16(800))


def test_float64_keeps_its_precision_or_is_refused(rng, device):
    x = random_array(rng, (3, 1001), np.float64)
    if "float64" in device.info.features:
        np.testing.assert_allclose(vke.mean(x, 1).numpy(), x.mean(1), rtol=0, atol=1e-16)
    with pytest.raises(vke.UnsupportedError, match="cannot add float64"):
        vke.sum(vke.asarray(x, device=device_without("float64")))


@pytest.mark.large
def test_beyond_65535_workgroups_and_a_real_binding(rng):
    x = rng.integers(0, 9, (17_000_001, 2)).astype(np.float32)
    assert_same(vke.sum(x, 1), x.sum(1))
    assert_same(vke.count_nonzero(x), np.int64(np.count_nonzero(x)))
