"""`install()` and `vkengine exec`, on programs that know only onnxruntime."""

import os
import subprocess
import sys

import onnx
import pytest

import vkengine as vke
import vkengine.ort
from onnx_text import parse

APP = """
import multiprocessing, sys
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

session = onnxruntime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])

def work(x):
    try:
        session.run(None, {"x": [[x]]})
    except InvalidArgument:
        options = session.get_provider_options()["VulkanExecutionProvider"]
        return options["precision"], session.run(None, {"x": [x]})[0].item()

if __name__ == "__main__":
    print(sys.argv[1:], work(1.0))
    for method in set(sys.argv) & {"fork", "spawn"}:
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.map(work, [2.0, 3.0]))
    sys.exit(3)
"""


@pytest.fixture
def python(tmp_path):
    onnx.save(parse("(float[n] x) => (float[n] y) { y = Neg(x) }"), tmp_path / "model.onnx")
    (tmp_path / "app.py").write_text(APP)

    def python(*arguments):
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)

    return python


@pytest.mark.parametrize(("program", "method"), [(["app.py"], "spawn"), (["-m", "app"], "fork")])
def test_exec_reroutes_a_program_and_its_workers(python, program, method):
    result = python("-m", "vkengine", "exec", "--fp16", *program, "--help", method)
    assert result.stdout.splitlines() == [
        f"['--help', '{method}'] ('fp16', -1.0)",
        "[('fp16', -2.0), ('fp16', -3.0)]",
    ], result.stderr
    assert result.returncode == 3
    assert "Traceback" not in result.stderr


def test_exec_keeps_the_systems_sitecustomize_and_imports_nothing(python, tmp_path, monkeypatch):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("import sys; sys.customized = True")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    check = "import sys; print(sys.customized, 'vkengine' in sys.modules)"
    assert python("-m", "vkengine", "exec", "-c", check).stdout == "True False\n"


def test_install_needs_no_onnxruntime_and_names_the_device_once(python, device):
    result = python(
        "-c",
        "import sys; sys.modules['onnxruntime'] = None\n"
        "import vkengine.ort; vkengine.ort.install(); vkengine.ort.install()\n"
        "import app; app.onnxruntime.InferenceSession('model.onnx'); print(app.work(1.0))",
    )
    assert result.stdout == "('fp32', -1.0)\n", result.stderr
    assert result.stderr.count(f"vkengine runs ONNX models on {device.name}, in fp32.") == 1


def test_a_late_install_warns_and_leaves_the_python_tools(python):
    result = python(
        "-c",
        "import onnxruntime, vkengine.ort; vkengine.ort.install()\n"
        "import onnxruntime.datasets; print(onnxruntime is vkengine.ort)",
    )
    assert result.stdout == "True\n", result.stderr
    assert "imported before" in result.stderr


ODD_APP = """
import pickle, numpy, onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

options = onnxruntime.SessionOptions()
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
for name, x in [("model", [1.0]), ("text", ["A"]), ("text", ["B"]), ("late", [[[2.0]]])]:
    session = onnxruntime.InferenceSession(f"{name}.onnx", options, ["CPUExecutionProvider"])
    y = session.run(None, {"x": x})[0].ravel().tolist()
    print(y, session.get_providers()[0], session.get_inputs()[0].type)
try:
    pickle.loads(pickle.dumps(session)).run(None, {"x": numpy.zeros((1, 1, 1), int)})
except InvalidArgument:
    print("caught")
"""


def test_with_a_fallback_only_the_odd_models_go_to_onnxruntime(python, tmp_path):
    text = """(string[n] x) => (string[n] y) {
        y = StringNormalizer <case_change_action = "LOWER", locale = "C"> (x)
    }"""
    # This one opens, and is refused only when it runs.
    late = "(double[a, b, c] x) => (double[a, b, c] y) { y = LayerNormalization(x, one, one) }"
    onnx.save(parse(text), tmp_path / "text.onnx")
    onnx.save(parse(late, one=[1.0]), tmp_path / "late.onnx")
    (tmp_path / "odd.py").write_text(ODD_APP)
    result = python("-m", "vkengine", "exec", "--fallback", "odd.py")
    assert result.stdout.splitlines() == [
        "[-1.0] VulkanExecutionProvider tensor(float)",
        "['a'] CPUExecutionProvider tensor(string)",
        "['b'] CPUExecutionProvider tensor(string)",
        "[1.0] CPUExecutionProvider tensor(double)",
        "caught",
    ], result.stderr
    assert result.stderr.count("vkengine leaves") == 2
    assert "'text.onnx' to onnxruntime: this model needs 1 operator" in result.stderr
    assert "lacks: StringNormalizer" in python("-m", "vkengine", "exec", "odd.py").stderr


def test_a_fallback_needs_onnxruntime(monkeypatch):
    monkeypatch.delitem(sys.modules, "onnxruntime")
    monkeypatch.setattr(sys, "path", [])
    with pytest.raises(vke.InputError, match="needs onnxruntime"):
        vkengine.ort.install(fallback=True)
