import numpy as np
import pytest

import vkengine as vke
from support import assert_same, random_array

SPECIAL = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-5, -1e-5]


def descending_order(x):
    """Stable, with NaN first."""
    return x.shape[-1] - 1 - np.argsort(x[..., ::-1], stable=True)[..., ::-1]


@pytest.mark.parametrize("shape", [(1,), (700, 3), (5, 100), (2, 1024), (3, 1025), (2, 21_001)])
def test_stable_at_any_length(rng, shape):
    x = rng.integers(-20, 20, shape).astype(np.float32)
    assert_same(vke.argsort(x), np.argsort(x, stable=True))
    assert_same(vke.argsort(x, descending=True), descending_order(x))


@pytest.mark.parametrize("dtype", ["int8", "uint32", "int64", "float16", "float32", "float64"])
def test_orders_the_whole_range_of_a_dtype(rng, dtype):
    x = random_array(rng, 2500, dtype)
    if x.dtype.kind == "f":
        x[rng.choice(x.size, 80, replace=False)] = SPECIAL * 10
    assert_same(vke.argsort(x), np.argsort(x, stable=True))


@pytest.mark.parametrize(("length", "k"), [(9, 0), (9, 4), (5130, 1), (5130, 50), (5130, 1500)])
def test_top_k(rng, length, k):
    x = rng.integers(-500, 500, (3, length)).astype(np.float32)
    assert_same(vke.top_k(x, k).indices, descending_order(x)[:, :k])


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("length", [0, 1, 64, 301])
def test_searchsorted(rng, length, side):
    pool = np.array([*range(-20, 20), *SPECIAL], np.float32)
    ascending, x = np.sort(rng.choice(pool, length)), rng.choice(pool, (7, 11))
    assert_same(vke.searchsorted(ascending, x, side), np.searchsorted(ascending, x, side))
