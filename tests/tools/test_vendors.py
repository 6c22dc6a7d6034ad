"""The budget of `tools/dev.py vendors`, on records such as its workers write."""

import json

import pytest

from tools.vendors.__main__ import BUDGETED_MESA, verdict
from tools.vendors.budget import Outcome
from tools.vendors.chips import CHIPS

FINE = {"GPRs": 40, "Spills": 0, "Scratch": 0, "Threads": 1024}


def pipeline(shader="pool", seconds=0.1, **statistics):
    fields = {"number": 1, "workload": "cnn", "constants": {}}
    return fields | {"shader": shader, "seconds": seconds, "statistics": FINE | statistics}


@pytest.fixture
def outcome(tmp_path):
    def read(*records):
        (path := tmp_path / "records").write_text("\n".join(map(json.dumps, records)))
        (found := Outcome(CHIPS["m1"])).read(path)
        return found

    return read


@pytest.mark.parametrize(
    ("record", "problem"),
    [
        (pipeline(seconds=0.9), None),
        (pipeline(seconds=1.1), "11 times the median"),
        (pipeline(Spills=3), "3 spills"),
        (pipeline(Scratch=16), "16 bytes of scratch"),
        ({"warning": "VUID-1"}, "VUID-1"),
        ({"subgroup_size": 32, "matrix": [8, 8, 8]}, "matrix units are on"),
    ],
)
def test_overruns(outcome, record, problem):
    found = list(outcome(pipeline(), pipeline(), record).overruns(timed=True))
    assert [problem in text for text in found] == ([True] if problem else [])


def test_silence_is_no_success(outcome):
    assert list(outcome().overruns(timed=True)) == ["nothing was compiled"]
    with pytest.raises(LookupError, match="no spills"):
        outcome(pipeline() | {"statistics": {"GPRs": 40}})


def test_a_time_counts_only_if_it_repeats(outcome):
    first = outcome(*[pipeline()] * 3, pipeline("scan", 2.0), pipeline("sort", 2.0))
    first.keep_quicker(outcome(pipeline("scan", 0.2), pipeline("sort", 3.0)))
    assert [x.title for x in first.slow()] == ["#1 cnn sort"]


def test_only_another_mesa_is_excused_and_only_on_request():
    assert verdict([], BUDGETED_MESA, excuse_newer_mesa=False) == 0
    assert verdict(["spills"], BUDGETED_MESA, excuse_newer_mesa=True) == 1
    assert verdict(["spills"], "99.0.0", excuse_newer_mesa=False) == 1
    assert verdict(["spills"], "99.0.0", excuse_newer_mesa=True) == 0
