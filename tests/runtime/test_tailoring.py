"""The edits to SPIR-V. The validation layer judges each edited module that is run."""

from unittest import mock

import numpy as np
import pytest

import vkengine as vke
from runtime_support import open_device
from support import assert_same, random_array
from vkengine.core.dtypes import FLOAT32
from vkengine.kernels.common.formula import MAX_OPERATIONS, Formula, Term
from vkengine.runtime.device import quirks
from vkengine.runtime.device.inspection import Inspector, inspecting
from vkengine.runtime.pipelines import shaders, tailoring

FUNCTION_CALL, DECORATE, SWITCH, NO_CONTRACTION = 57, 71, 251, 42


def instructions(code, opcode):
    """The operands of each, by decoding the whole module, as the edits themselves never do."""
    words, position = np.frombuffer(code, np.uint32).tolist(), 5
    while position < len(words):
        length = words[position] >> 16
        if words[position] & 0xFFFF == opcode:
            yield words[position + 1 : position + length]
        position += length
    assert position == len(words)


@pytest.mark.parametrize("name", ["elementwise", "extended", "softmax"])
@pytest.mark.parametrize("length", [1, 11, MAX_OPERATIONS])
def test_only_the_steps_and_operations_in_use_remain(name, length):
    terms = [Term("input", FLOAT32, (0,)), *[Term("exp", FLOAT32, (n,)) for n in range(length)]]
    steps, code = Formula(tuple(terms)).constants()["STEP"], shaders.builtin(name).code
    edited = tailoring.for_formula(code, steps)
    before, after = (len(list(instructions(x, FUNCTION_CALL))) for x in (code, edited))
    assert before - after == MAX_OPERATIONS - length
    assert {case for x in instructions(edited, SWITCH) for case in x[2::2]} == {steps[0] & 127}


@pytest.mark.parametrize(("name", "stays"), [("softmax", False), ("extended", True)])
def test_precise_is_dropped_only_where_the_shader_allows_it(name, stays):
    controls = quirks.FloatControls(keep_infinities=True, drop_precise=True)
    edited = tailoring.with_float_controls(shaders.builtin(name).code, controls)
    assert any(x[1] == NO_CONTRACTION for x in instructions(edited, DECORATE)) == stays


def test_shaders_run_with_the_controls_that_an_untested_gpu_gets():
    usual = quirks.float_controls
    with mock.patch.object(
        quirks, "float_controls", lambda chip: usual(chip._replace(kind="discrete", driver=0))
    ):
        device = open_device()
    x = vke.asarray(np.float32([np.inf, -0.0, 3]), device=device)
    assert_same(x * x, np.float32([np.inf, 0, 9]))


def test_half_products_round_to_nearest(rng):
    a, b = (rng.integers(-40, 41, shape).astype(np.float16) for shape in [(33, 32), (32, 36)])
    exact = a.astype(np.float32) @ b.astype(np.float32)
    assert (exact.astype(np.float16) != exact).any()
    assert_same(vke.asarray(a) @ vke.asarray(b), exact.astype(np.float16))


def test_an_inspector_hears_of_each_new_pipeline(rng):
    reports = []
    with inspecting(Inspector(reports.append)):
        device = open_device()
    x = vke.asarray(random_array(rng, 9), device=device)
    for _ in range(2):
        vke.exp(x)
    assert [(x.shader, x.constants["STEPS"]) for x in reports] == [("elementwise", 1)]
