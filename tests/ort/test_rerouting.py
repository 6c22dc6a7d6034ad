"""`install()` and `vkengine exec`, on programs that know only onnxruntime."""

import os
import subprocess
import sys

import onnx
import pytest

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
