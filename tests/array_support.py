"""Operands, Hypothesis strategies and comparisons for the tests of array functions."""

import math

import numpy as np
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

import vkengine as vke
from support import random_array
from vkengine.core import dtypes

DTYPES = [dtype.name for dtype in dtypes.ALL]
EXTRA_REFERENCES = {
    "erf": np.vectorize(math.erf, otypes=[np.float64]),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
}


def seeded(examples):
    """Hypothesis settings under which every run tries the same examples."""
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def reference(name):
    return EXTRA_REFERENCES.get(name) or getattr(np, name)


def all_pairs(values):
    return np.repeat(values, len(values)), np.tile(values, len(values))


def awkward_integers(rng, dtype):
    """The limits, small numbers, shift counts, and random numbers of every length."""
    limits = np.iinfo(dtype)
    small = np.array([0, 1, 2, 3, 7, 8, 31, 32, 33, 63, 64, -1, -2, -7]).astype(dtype)
    lengths = random_array(rng, 24, dtype) >> rng.integers(0, limits.bits, 24).astype(dtype)
    return np.concatenate([np.array([limits.min, limits.max], dtype), small, lengths])


def special_floats(dtype):
    limits = np.finfo(dtype)
    values = [0, 0.5, 1, 1 - limits.eps, 1 + limits.eps, 2, 3, 1000, np.pi / 2, np.pi]
    positive = np.array([*values, limits.max, np.inf, np.nan], dtype)
    return np.concatenate([positive, -positive])


def floats_of_every_size(rng, dtype, count=2000):
    """From near the underflow threshold to the largest, and densely where functions bend."""
    limits = np.finfo(dtype)
    sizes = np.concatenate(
        [
            2 ** rng.uniform(max(limits.minexp + 28, -1000), limits.maxexp, count),
            2 ** rng.uniform(-12, 10, count),
            rng.uniform(0, 2, count),
            1 + 2 ** rng.uniform(-20, 0, count) * rng.choice([-1, 1], count),
        ]
    )
    return rng.permutation(sizes * rng.choice([-1, 1], sizes.size)).astype(dtype)


def assert_accurate(name, operands, ulps):
    """A float function is within `ulps` of the true value, with NumPy's NaNs, infinities, zeros."""
    actual = getattr(vke, name)(*operands).numpy()
    dtype, limits = operands[0].dtype, np.finfo(operands[0].dtype)
    assert actual.dtype == dtype
    with np.errstate(all="ignore"):
        exact = reference(name)(*[x.astype(np.longdouble if ulps else dtype) for x in operands])
        rounded = exact.astype(dtype)
        # The two terms of logaddexp can cancel, so its error is relative to the larger.
        size = np.maximum(abs(rounded), 1) if name == "logaddexp" else abs(rounded)
        good = abs(actual - exact) <= ulps * np.spacing(np.minimum(size, limits.max / 1.5))
    good |= (actual == rounded) | (np.isnan(actual) & np.isnan(rounded))
    good |= (abs(rounded) <= limits.tiny) & (abs(actual) <= limits.tiny)  # GPUs flush these.
    if name not in ("maximum", "minimum"):  # IEEE 754 leaves their choice between zeros open.
        good &= (exact != 0) | (np.signbit(actual) == np.signbit(rounded))
    wrong = [column[~good][:5] for column in (*operands, actual, rounded)]
    assert good.all(), f"{name}: operands, result and true value: {wrong}"


def assert_accurate_everywhere(rng, name, dtype, ulps):
    pairs = all_pairs(special_floats(dtype))
    operands = [np.concatenate([x, floats_of_every_size(rng, dtype)]) for x in pairs]
    assert_accurate(name, operands[: getattr(reference(name), "nin", 1)], ulps)


def shapes(min_dims=0, max_dims=4):
    sizes = st.sampled_from([3, 1, 2, 4, 5, 7, 8, 0])
    return st.lists(sizes, min_size=min_dims, max_size=max_dims).map(tuple)


@st.composite
def views(draw, shape, dtype):
    """Equal NumPy and GPU arrays, with the same transposed, stepped and shifted layout."""
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, -1, 2])) for _ in shape]
    stored = [shape[axis] * abs(step) + 1 for axis, step in zip(order, steps, strict=True)]
    host = random_array(np.random.default_rng(draw(st.integers(0, 99))), stored, dtype)
    keys = [(*[slice(1, None)] * len(shape), ...), (*[slice(None, None, n) for n in steps], ...)]
    back = np.argsort(order).tolist()
    return tuple(x[keys[0]][keys[1]].transpose(back) for x in (host, vke.asarray(host)))
