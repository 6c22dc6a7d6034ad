"""ONNX's node cases. `python -m tools.conformance OPERATOR` runs some of them and shows details."""

import tomllib
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import vkengine as vke
from support import shed_pipelines
from tools import conformance
from vkengine.onnx import backend

# Generating the cases is too slow for collection, so each test takes a stretch of them.
SHARDS = 32
GROUPS = tomllib.loads(Path(__file__).with_name("known_failures.toml").read_text())
KNOWN = {
    name: (kind, group)
    for kind, groups in GROUPS.items()
    for group in groups
    if onnx.__version__.startswith(group.get("only_in_onnx", ""))
    for name in group["cases"]
}


@pytest.fixture(scope="module")
def cases():
    return conformance.cases()


def check_as_listed(case):
    kind, group = KNOWN.get(case.name, ("passing", {}))
    match kind:
        case "passing":
            conformance.check(case)
        case "refused":
            with pytest.raises(vke.UnsupportedError):
                backend.prepare(onnx.ModelProto.FromString(case.model))
        case "inexact":
            conformance.check(case._replace(atol=group["within"]))
        case "random":
            ((inputs, outputs),) = case.data_sets
            results = backend.run_model(onnx.ModelProto.FromString(case.model), inputs)
            assert [(x.shape, x.dtype) for x in results] == [(x.shape, x.dtype) for x in outputs]
        case "disputed":
            reference = onnxruntime.InferenceSession(case.model)
            ((inputs, _),) = case.data_sets
            feeds = dict(zip([x.name for x in reference.get_inputs()], inputs, strict=True))
            conformance.check(case._replace(data_sets=[(inputs, reference.run(None, feeds))]))


@pytest.mark.parametrize("shard", range(SHARDS))
def test_node_cases(cases, shard):
    shed_pipelines()
    failures, features = [], vke.default_device().info.features
    for position in np.array_split(range(len(cases)), SHARDS)[shard]:
        case = cases[position]
        try:
            check_as_listed(case)
        except (Exception, pytest.fail.Exception) as error:
            lacks_float64 = "float64" in str(error) and "float64" not in features
            if not (
                isinstance(error, vke.UnsupportedError) and (lacks_float64 or not case.is_plain)
            ):
                failures.append(f"{case.name}: {type(error).__name__}: {error}")
    assert not failures, "\n".join(failures)


def test_the_list_of_excuses_stays_short():
    assert len(KNOWN) <= 60
