"""The commands that examine a model: inspect, bench, profile, tune and verify."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from layer_support import node_model
from onnx_text import classifier
from support import random_array
from vkengine.cli import app

LAYER = "(float[batch, 40] x) => (float[batch, 40] y) { product = MatMul(x, w) y = Relu(product) }"
WEIGHTS = np.eye(40, dtype=np.float32)


@pytest.fixture
def layer(model):
    path = model(LAYER, w=WEIGHTS)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights")
    return path


def test_inspect(vkengine, layer, device):
    report = vkengine("inspect", layer, "--json").json
    assert [(x["name"], x["dtype"], x["shape"]) for x in report["inputs"]] == [
        ("x", "float32", ["batch", 40])
    ]
    assert report["operators"] == {"MatMul": 1, "Relu": 1}
    assert (report["parameters"], report["bytes"]) == (1600, layer.stat().st_size + 6400)
    assert f"yes, on {device.name}" in vkengine("inspect", layer).out


def test_inspect_says_what_is_missing(vkengine, model):
    path = model("(float[1] x) => (float[1] y) { y = local.Magic(x) }")
    assert "no: this model needs 1 operator" in vkengine("inspect", path).out


@pytest.mark.parametrize("command", ["inspect", "run", "bench", "profile", "tune", "verify"])
def test_a_file_that_is_no_model(vkengine, command):
    Path("page.onnx").write_text("<html>")
    assert "an HTML page" in vkengine(command, "page.onnx", status=1).err
    assert "absent.onnx: No such file" in vkengine(command, "absent.onnx", status=1).err


@pytest.mark.parametrize(
    ("options", "shape"),
    [([], [1, 128]), (["--shape", "n=5"], [1, 5]), (["--shape", "a=2x3"], [2, 3])],
)
def test_bench_makes_up_inputs_that_agree(vkengine, model, options, shape):
    path = model("(float[m, n] a, float[m, n] b) => (float[m, n] y) { y = Sub(a, b) }")
    report = vkengine("bench", path, *options, "--seconds=0", "--json").json
    assert report["shapes"] == {"a": shape, "b": shape}
    assert report["host"]["runs"] == report["on_device"]["runs"] == 3
    assert "median" in vkengine("bench", path, *options, "--seconds=0").out


def test_profile(vkengine, layer):
    report = vkengine("profile", layer, "--shape", "2,40", "--json", "--trace", "trace.json").json
    assert sum(kernel["flops"] for kernel in report["kernels"]) >= 2 * 2 * 40 * 40
    assert len(json.loads(Path("trace.json").read_text())["traceEvents"]) == len(report["kernels"])
    assert report["kernels"][0]["name"] in vkengine("profile", layer, "--shape", "2,40").out


def test_tune(layer, tmp_path):
    """In a process of its own, so that the winners affect no other test."""
    command = [sys.executable, "-m", "vkengine", "tune", layer, "--shape", "batch=64", "--json"]
    printed = subprocess.check_output(command, env=os.environ | {"VKENGINE_CACHE": str(tmp_path)})
    (result,) = json.loads(printed)["results"]
    assert result["problem"] == "1 x 64x40x40"


@pytest.mark.parametrize("options", [[], ["--against", "fp32"]])
def test_verify_accepts_a_right_result(vkengine, layer, options):
    assert "matches" in vkengine("verify", layer, "--shape", "batch=2", *options).out


@pytest.mark.parametrize("position", [0, 1, 3])
def test_verify_names_the_first_node_that_diverges(vkengine, model, position):
    """onnxruntime draws other random numbers."""
    operators = ["RandomNormalLike" if i == position else "Neg" for i in range(4)]
    nodes = " ".join(f"v{i + 1} = {operator}(v{i})" for i, operator in enumerate(operators))
    path = model(f"(float[9] v0) => (float[9] same, float[9] v4) {{ same = Neg(v0) {nodes} }}")
    report = vkengine("verify", path, "--json", status=1).json
    assert report["errors"]["same"] == 0
    assert report["first_diverging_node"] == {"name": f"v{position + 1}", "op": "RandomNormalLike"}


def test_verify_says_when_onnxruntime_has_rounded(vkengine, rng):
    inputs = [
        random_array(rng, (3, 64)),
        random_array(rng, (40, 2, 16), np.uint8),
        random_array(rng, 80),
    ]
    options = {"K": 64, "N": 40, "block_size": 32, "accuracy_level": 4}
    content, feeds = node_model("com.microsoft:MatMulNBits", inputs, **options)
    onnx.save(
        onnx.load_from_string(content), "q4.onnx", save_as_external_data=True, location="data"
    )
    np.save("x.npy", feeds["x0"])
    result = vkengine("verify", "q4.onnx", "-i", "x.npy", status=1)
    assert "The difference comes from onnxruntime, which this model's accuracy_level" in result.out
    report = vkengine("verify", "q4.onnx", "-i", "x.npy", "--json", status=1).json
    assert report["errors_without_accuracy_level"]["y0"] < 1e-6 < report["errors"]["y0"]
    assert report["first_diverging_node"] is None


def test_verify_ignores_the_unused_rows_of_a_sliding_cache(vkengine, rng):
    heads = [random_array(rng, shape) for shape in [(1, 1, 8)] * 3 + [(1, 1, 6, 8)] * 2]
    options = {"num_heads": 1, "kv_num_heads": 1, "local_window_size": 4, "sliding_window_cache": 1}
    inputs = [*heads, np.int32([1]), np.int32(2)]
    content, feeds = node_model("com.microsoft:GroupQueryAttention", inputs, outputs=3, **options)
    Path("window.onnx").write_bytes(content)
    np.save("x.npy", feeds["x0"])
    assert list(vkengine("verify", "window.onnx", "-i", "x.npy", "--json").json["errors"]) == ["y0"]


def test_a_classifier_with_strings_and_dicts(vkengine):
    onnx.save(classifier(), "labels.onnx")
    np.save("x.npy", np.float32([[2, 1], [0, 3]]))
    assert "matches" in vkengine("verify", "labels.onnx").out
    vkengine("run", "labels.onnx", "-i", "x.npy", "-o", "out.npz")
    with np.load("out.npz") as saved:
        assert saved["label"].tolist() == ["cat", "dog"]
        assert saved["scores"].tolist() == [[2, 1], [0, 3]]


def test_verify_finds_where_half_precision_is_too_coarse(vkengine, model):
    path = model(
        "(float[2, 40] x) => (float[2, 40] y) { a = Neg(x) b = MatMul(a, w) y = Neg(b) }",
        w=WEIGHTS / 3,
    )
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights")
    np.save("x.npy", np.ones((2, 40), np.float32))
    result = vkengine("verify", path, "-i", "x.npy", "--against=fp32", "--tolerance=1e-5", status=1)
    assert "diverges is MatMul (node 'b')" in result.out


def test_help_has_examples_for_every_command(vkengine):
    for command in app.registered_commands:
        assert (
            f"vkengine {command.name}" in vkengine(command.name, "--help").out.split("Examples")[1]
        )
