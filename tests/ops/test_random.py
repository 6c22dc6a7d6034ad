import math

import numpy as np
import pytest

import vkengine as vke
from support import assert_same

COUNT = 200_000


def assert_distributed(samples, cumulative):
    """Kolmogorov and Smirnov's test, at a level of about one in a thousand."""
    ranks = np.arange(samples.size) / samples.size
    assert np.abs(cumulative(np.sort(samples)) - ranks).max() < 2 / math.sqrt(samples.size)


def test_uniform():
    samples = vke.random.default_rng(1).uniform(-2, 6, COUNT).numpy()
    assert_distributed(samples, lambda x: (x + 2) / 8)


def test_normal_with_independent_neighbours():
    samples = vke.random.default_rng(2).normal(3, 0.5, COUNT).numpy()
    assert_distributed(samples, np.vectorize(lambda x: (1 + math.erf((x - 3) * math.sqrt(2))) / 2))
    assert np.abs(np.corrcoef(samples.reshape(-1, 8).T) - np.eye(8)).max() < 0.03


def test_float16_never_rounds_up_to_one():
    samples = vke.random.default_rng(3).uniform(size=COUNT, dtype=np.float16).numpy()
    assert (samples.dtype, samples.min(), samples.max()) == (np.float16, 0, 1 - 2**-11)


def test_bounds_may_be_arrays():
    samples = vke.random.default_rng(4).uniform([0, 10], [1, 11], (50, 2)).numpy()
    assert_same(np.floor(samples), np.tile(np.float32([0, 10]), (50, 1)))


def test_a_compiled_function_draws_what_the_plain_one_does():
    def noisy(x):
        return x + vke.random.integers(1000, size=x.shape), vke.random.integers(1000, size=9)

    def results(function):
        vke.random.seed(5)
        calls = [function(vke.zeros(length, np.int64)) for length in (6, 6, 11)]
        return [x.numpy().tolist() for call in calls for x in call]

    plain, compiled = results(noisy), vke.compile(noisy)
    assert len(set(map(tuple, plain))) == 6
    assert results(compiled) == plain
    assert results(compiled) == plain


def test_a_seed_inside_a_compiled_function_gives_the_same_numbers_on_every_call():
    def draw():
        return vke.random.default_rng(6).uniform(size=5)

    compiled = vke.compile(draw)
    for _ in range(2):
        assert_same(compiled(), draw().numpy())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: vke.random.default_rng(-1), "a seed is None or an integer"),
        (lambda: vke.random.integers(3, 3), "cannot draw int64 from 3 up to 3"),
        (lambda: vke.random.integers(257, dtype=np.uint8), "cannot draw uint8"),
        (lambda: vke.random.normal(dtype=np.int32), "make floats"),
        (lambda: vke.random.uniform(size=-1), "negative size"),
        (lambda: vke.random.uniform(np.zeros(3), 1, size=2), "broadcast"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(vke.InputError, match=message):
        call()
