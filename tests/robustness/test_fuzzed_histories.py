"""The quick forms of the fuzzers for sequences of shapes and for state."""

import pytest

from tools import random_graphs, random_state
from vkengine.core.symbolic import hint
from vkengine.executor import state
from vkengine.kernels.common import strided_iteration

SEEDS = range(3)


@pytest.mark.parametrize("seed", SEEDS)
def test_long_sequences_of_shapes_give_numpys_results(seed):
    random_graphs.check(seed, count=12)


def test_sequences_expose_a_dropped_guard(monkeypatch):
    """Without this guard, a vector load is rounded down to its alignment, and stays in bounds."""

    def unguarded(numbers, of):
        return not any(hint(number) % of for number in numbers)

    monkeypatch.setattr(strided_iteration, "are_multiples", unguarded)
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        [random_graphs.check(seed, count=12) for seed in SEEDS]


@pytest.mark.parametrize("seed", SEEDS)
def test_histories_of_appends_and_writes_give_numpys_results(seed):
    random_state.check(seed)


def test_histories_expose_an_append_over_a_result_in_use(monkeypatch):
    real = state.with_room

    def forgetting_longer_results(device, past, axis, length):
        while type(past) is state.Appended and past.growing.parts[-1]() is not past:
            past.growing.parts.pop()
        return real(device, past, axis, length)

    monkeypatch.setattr(state, "with_room", forgetting_longer_results)
    with pytest.raises(AssertionError, match="Arrays are not equal"):
        [random_state.check(seed) for seed in SEEDS]
