"""The quick forms of `tools/fuzz.py`."""

import numpy as np
import pytest

import vkengine as vke
from tools import damaged_models, random_graphs
from vkengine.compiler import passes
from vkengine.compiler.primitives.elementwise import Elementwise
from vkengine.executor import linking
from vkengine.kernels.common.formula import Formula


@pytest.mark.parametrize("seed", range(11))
def test_random_programs_give_numpys_results(seed):
    random_graphs.check(seed)


# Programs that leave float16's range, and programs with fully masked rows.
@pytest.mark.parametrize(
    ("seed", "data"),
    [(6, "scaled"), (15, "scaled"), (22, "scaled"), (5, "special"), (11, "special")],
)
def test_random_programs_hold_on_extreme_data(seed, data):
    random_graphs.check(seed, data)


def test_scaled_data_exposes_unwatched_narrowing(monkeypatch):
    monkeypatch.setattr(linking, "watched", lambda primitive, _: (primitive, {}))
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        random_graphs.check(6, "scaled")


def test_random_programs_expose_a_wrong_pass(monkeypatch):
    def nudge_scalars(graph):
        for node in graph.nodes():
            if isinstance(node.primitive, Elementwise) and node.dtype == np.float32:
                terms, scalars = node.primitive.formula
                node.primitive = Elementwise(Formula(terms, tuple(x + 0.001 for x in scalars)))

    def check_all():
        for seed in range(11):
            random_graphs.check(seed)

    monkeypatch.setattr(passes, "_PASSES", (nudge_scalars, *passes._PASSES))
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        check_all()


@pytest.mark.parametrize("number", range(len(damaged_models.SPECIMENS)))
def test_the_undamaged_models_run(number):
    specimen = damaged_models.SPECIMENS[number]
    assert vke.Session(specimen.model()).run(None, specimen.feeds())[0].size


@pytest.mark.parametrize("first", range(0, 300, 100))
def test_damaged_models_raise_only_our_own_errors(first):
    for seed in range(first, first + 100):
        damaged_models.check(seed)
