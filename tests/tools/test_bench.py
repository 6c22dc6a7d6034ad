"""The benchmark never shows a time for a wrong answer, and outlives a peer that fails."""

import os
import time
from functools import partial
from xml.etree import ElementTree

import numpy as np
import pytest

from tools.bench import chart, tables
from tools.bench.isolation import run_isolated
from tools.bench.outcome import CHUNK, Failed, Measured, WrongOutputError, check
from tools.bench.timing import Workload

ONES = np.ones(2 * CHUNK + 1, np.float32)


def test_error_is_relative_and_survives_half_precision_sums():
    expected = np.full(ONES.shape, 1000, np.float16)
    assert check(expected + 5, expected, tolerance=1e-2) == pytest.approx(5e-3)


@pytest.mark.parametrize(
    ("actual", "reason"),
    [
        (ONES * 1.02, "relative error 2.0e-02, allowed 1e-02"),
        (np.append(ONES[1:], np.nan), "relative error nan"),
        (np.append(ONES[1:], np.inf), "relative error inf"),
        (ONES[None], "shape"),
    ],
)
def test_wrong_outputs_are_refused(actual, reason):
    with pytest.raises(WrongOutputError, match=reason):
        check(actual, ONES, tolerance=1e-2)


def test_an_output_that_is_wrong_only_on_repeats_is_refused():
    first = iter([ONES])
    with pytest.raises(WrongOutputError):
        Workload(lambda: next(first, 2 * ONES)).measure(ONES, tolerance=1e-2, budget=0)


@pytest.mark.parametrize("workers", [1, 3])
def test_each_failure_costs_only_its_own_job(workers):
    jobs = {
        ("crash",): partial(os._exit, 7),
        ("hang",): partial(time.sleep, 600),
        ("raise",): partial(divmod, 1, 0),
        ("wrong",): partial(check, -ONES, ONES, 1e-2),
        ("fine",): partial(pow, 2, 5),
    }
    *failures, last = run_isolated(jobs, limit=3, workers=workers).values()
    assert [failure.kind for failure in failures] == ["crashed", "timed out", "failed", "wrong"]
    assert failures[0].reason == "exit code 7"
    assert last == 32


def test_a_table_shows_the_best_right_peer_and_names_failures():
    ours, wrong = Measured(0.0005, error=1e-3), Failed("wrong", "relative error 1")
    results = {
        "a": {"half": Measured(0.004, 0), "full": Measured(0.002, 0)},
        "b": {"half": wrong, "full": Measured(1.25, 0)},
        "c": {"half": wrong},
    }
    best = {name: tables.fastest(row, ["half", "full"]) for name, row in results.items()}
    rows = [
        {"Model": name, "Absent": "", "Peer": tables.rival_cell(ours, theirs)}
        for name, theirs in best.items()
    ]
    mean = tables.mean_cell([tables.speed_up(ours, theirs) for theirs in best.values()])
    table = tables.Table("Title", "Note.", [*rows, {"Model": "mean", "Peer": mean}])
    assert str(table).splitlines()[4:] == [
        "| Model | Peer |",
        "| --- | ---: |",
        "| a | 2.00 (4.00x) |",
        "| b | 1,250 (2500.00x) |",
        "| c | wrong |",
        "| mean | (100.00x, 2 of 3) |",
    ]
    assert tables.failures(results) == [f"- {name}, half: wrong; relative error 1" for name in "bc"]


def test_the_chart_draws_batch_one_to_scale_and_names_failures():
    row = {
        "vkengine fp16": {"value": 0.001},
        "WebGPU fp16": {"value": 0.008},
        "WebGPU fp32": {"value": 0.004},
        "ncnn": {"kind": "timed out"},
    }
    models = {"Net, 1": row, "Net, 31": {"vkengine fp16": {"value": 9.0}}}
    svg = ElementTree.fromstring(chart.draw({"device": "R&D <GPU>", "models": models}))
    widths = [float(bar.get("width")) for bar in svg.findall("{*}rect")]
    assert widths == [chart.LONGEST_BAR / 4, chart.LONGEST_BAR]
    texts = {text.text for text in svg.findall("{*}text")}
    assert {"Net", "1.00", "4.00", "timed out"} <= texts
    assert not any("PyTorch" in text for text in texts)
    with pytest.raises(ValueError, match="no time for a model at batch 1"):
        chart.draw({"device": "GPU"})
