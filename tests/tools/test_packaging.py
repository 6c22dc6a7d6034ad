"""vkengine as users get it: built, installed away from the checkout, and run there."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tools.build_shaders import read_manifest

ROOT = Path(__file__).parents[2]

# What every installation must be able to do.
COMPUTATION = """
import numpy as np
import onnx.parser
import vkengine as vke

model = onnx.parser.parse_model('''
    <ir_version: 10, opset_import: ["": 21]>
    model (float[n] x) => (float[n] y) <float one = {1}> { sum = Add(x, one) y = Relu(sum) }
''')
(y,) = vke.Session(model).run(None, {"x": np.float32([-3, 2, 3])})
assert y.tolist() == [0, 3, 4]
print(vke.__file__)
"""
# The shaders that it takes. Compiling the rest for each kind of package would take minutes.
SHORT_MANIFEST = """
"elementwise/*" = [[]]
"elementwise/double" = [["float64"]]
"probe/check_subgroups" = [["subgroups"]]
"reduction/normalize" = [[]]  # Fusion asks it which operations an epilogue may have.
"""


def succeed(*command, cwd=None):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def build(source, kind):
    succeed(sys.executable, "-m", "build", "--no-isolation", f"--{kind}", cwd=source)
    [archive] = (source / "dist").iterdir()
    return archive


def wheel(source):
    return build(source, "wheel")


def sdist(source):
    archive = build(source, "sdist")
    with tarfile.open(archive) as tar:
        packed = {Path(*Path(name).parts[1:]) for name in tar.getnames()}
    assert {path.relative_to(source) for path in source.glob("shaders/**/*.*")} <= packed
    return archive


def git_url(source):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    succeed("git", "init", cwd=source)
    succeed("git", "add", ".", cwd=source)
    succeed("git", *identity, "commit", "--no-gpg-sign", "--message=Test", cwd=source)
    return f"git+{source.as_uri()}"


@pytest.fixture
def source(tmp_path):
    """A copy of the checkout. Its SPIR-V saves the wheel time; git and the sdist leave it out."""
    clutter = shutil.ignore_patterns(".git", ".venv", "dist", "__pycache__", ".*_cache")
    return Path(shutil.copytree(ROOT, tmp_path / "source", ignore=clutter))


@pytest.fixture
def install(source, tmp_path, monkeypatch):
    """Install one kind of package, borrowing its dependencies from this environment."""

    def install(package):
        site = tmp_path / "site"
        offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
        succeed(sys.executable, "-m", "pip", "install", *offline, "-t", site, package(source))
        shutil.rmtree(source)
        monkeypatch.setenv("PYTHONPATH", str(site))
        monkeypatch.setenv("PATH", str(site / "bin"), prepend=os.pathsep)
        monkeypatch.chdir(tmp_path)
        return site

    return install


@pytest.fixture
def no_system_driver(tmp_path, monkeypatch):
    """Empty the folders that the loader searches; naming no drivers would be a choice of driver."""
    if sys.platform != "linux" or any(Path("/etc/vulkan/icd.d").glob("*.json")):
        pytest.skip("this system's drivers cannot be hidden")
    for name in ("XDG_CONFIG_DIRS", "XDG_CONFIG_HOME", "XDG_DATA_DIRS", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "nothing"))
    for name in ("VK_DRIVER_FILES", "VK_ADD_DRIVER_FILES", "VK_ICD_FILENAMES", "VKENGINE_DEVICE"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize("package", [wheel, sdist, git_url])
def test_an_installation_holds_every_shader_and_computes(package, source, install):
    if package is not wheel:
        (source / "shaders/manifest.toml").write_text(SHORT_MANIFEST)
    listed = {variant.file_name for variant in read_manifest(source / "shaders")}
    site = install(package)
    assert {path.name for path in (site / "vkengine/spirv").iterdir()} == listed
    assert succeed(sys.executable, "-c", COMPUTATION).startswith(str(site))


@pytest.mark.usefixtures("no_system_driver")
@pytest.mark.parametrize("missing", ["driver", "loader"])
def test_without_vulkan_the_error_says_how_to_get_it(missing, install, request, monkeypatch):
    site = install(wheel)
    if missing == "loader":
        (site / "libvulkan.so.1").touch()  # Found before the system's, and cannot be loaded.
        monkeypatch.setenv("LD_LIBRARY_PATH", str(site), prepend=os.pathsep)
    request.getfixturevalue("empty_cache")  # Only now: the build may use the cache's compiler.

    script = subprocess.run([sys.executable, "-c", COMPUTATION], capture_output=True, text=True)
    assert "DeviceError: no Vulkan" in script.stderr
    assert "vkengine install-driver" in script.stderr

    command = subprocess.run(["vkengine", "devices"], capture_output=True, text=True)
    assert command.returncode == 1
    assert "vkengine install-driver" in command.stderr
    assert "Traceback" not in command.stderr

    succeed("vkengine", "install-driver")
    [device] = json.loads(succeed("vkengine", "devices", "--json"))
    assert device["kind"] == "software"
    succeed(sys.executable, "-c", COMPUTATION)
