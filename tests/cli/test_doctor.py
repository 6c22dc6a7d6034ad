"""`vkengine doctor`, on this machine and on folders that mimic broken ones."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import vkengine as vke
from vkengine.cli import self_test
from vkengine.cli.diagnosis import diagnose

RENDER, NVIDIA = {"dev/dri/renderD128": ""}, {"dev/nvidia0": ""}
CARD = {"sys/bus/pci/devices/0/class": "0x030000\n", "sys/bus/pci/devices/0/vendor": "0x1002\n"}
MANIFEST = "etc/vulkan/icd.d/radeon_icd.json"


def test_a_working_device_passes(vkengine, device):
    report = vkengine("doctor", "--json").json
    assert set(report["self_test"].values()) == {"passed"}
    assert report["chosen"] == device.info.index
    assert ("software driver" in vkengine("doctor").out) == (device.info.kind == "software")


@pytest.mark.parametrize("sags", [False, True])
def test_it_mentions_the_clocks_where_they_sag(vkengine, monkeypatch, sags):
    monkeypatch.setattr("vkengine.runtime.device.quirks.lowers_idle_clocks", lambda chip: sags)
    monkeypatch.delenv("VKENGINE_KEEP_CLOCKS", raising=False)
    assert ("VKENGINE_KEEP_CLOCKS=1" in vkengine("doctor").out) == sags


def test_a_wrong_result_fails(vkengine, monkeypatch):
    monkeypatch.setattr("vkengine.nn.softmax", lambda x, axis: x * 2 + 1)
    out = vkengine("doctor", status=1).out
    assert "fails the self-test" in out
    assert "No VKENGINE_DISABLE setting avoids this" in out


def test_a_failure_names_the_mildest_setting_that_avoids_it(vkengine, device, monkeypatch):
    if "narrow" not in device.info.features:
        pytest.skip("the device has no feature to turn off")
    x = vke.asarray([1.0]).numpy()
    faulty = self_test.Check(lambda a: a + ("narrow" in a.device.info.features), abs, (x,))
    monkeypatch.setattr(self_test, "checks", lambda full: {"faulty": faulty})
    monkeypatch.setenv("VKENGINE_DISABLE", "int64")
    assert "VKENGINE_DISABLE=int64,narrow avoids" in vkengine("doctor", "--full", status=1).out
    assert os.environ["VKENGINE_DISABLE"] == "int64"


@pytest.mark.large
def test_the_full_report(vkengine, tmp_path):
    printed = vkengine("doctor", "--full", "--json").json
    assert printed == json.loads((tmp_path / "vkengine-doctor.json").read_text())
    assert {"attention fp16", "sort", "blur"} < printed["self_test"].keys()
    assert [x["name"] for x in printed["speeds"] if x["share"] == 1] == ["copy", "multiply-adds"]


def test_without_a_driver_it_names_the_setting_at_fault(monkeypatch, tmp_path):
    monkeypatch.setenv("VK_DRIVER_FILES", str(tmp_path / "absent.json"))
    command = [sys.executable, "-m", "vkengine", "doctor"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert "Unset VK_DRIVER_FILES" in result.stdout
    assert "Traceback" not in result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="these are Linux's files")
@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, "seems to have no GPU"),
        (CARD, "from AMD, but no kernel driver"),
        ({**CARD, ".dockerenv": ""}, "--device /dev/dri"),
        ({**NVIDIA, ".dockerenv": ""}, "Start the container with -e NVIDIA_DRIVER_CAPABILITIES"),
        (NVIDIA, "libnvidia-gl"),
        ({**RENDER, "etc/vulkan/icd.d/lvp_icd.json": ""}, "mesa-vulkan-drivers"),
        ({**RENDER, MANIFEST: "{"}, "damaged"),
        ({**RENDER, MANIFEST: json.dumps({"ICD": {"library_path": "libgone.so"}})}, "libgone.so"),
        ({"dev/dri/renderD129": ""}, "no permission"),
    ],
)
def test_causes(tmp_path, monkeypatch, files, expected):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    monkeypatch.setattr(os, "access", lambda path, _: path.name != "renderD129")  # Even for root.
    text = " ".join(part for finding in diagnose(tmp_path) for part in finding)
    assert expected in text
    assert ("no permission" in text) == (expected == "no permission")


@pytest.mark.parametrize(
    ("platform", "files", "expected"),
    [
        ("darwin", [], "none is installed. Run `brew install molten-vk"),
        ("darwin", ["opt/homebrew/lib/libvulkan.1.dylib"], "no MoltenVK"),
        ("darwin", ["VulkanSDK/1.4.321/macOS/lib/libMoltenVK.dylib"], "does not load"),
        ("win32", [], "no Vulkan loader"),
        ("win32", ["Windows/System32/vulkan-1.dll"], "No GPU's driver offers Vulkan 1.2"),
    ],
)
def test_causes_on_other_systems(tmp_path, monkeypatch, platform, files, expected):
    for name in files:
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    monkeypatch.setattr("pathlib.Path.home", lambda: tmp_path)
    for name in ("VULKAN_SDK", "SYSTEMROOT", "SESSIONNAME"):
        monkeypatch.delenv(name, raising=False)
    assert expected in " ".join(part for x in diagnose(tmp_path, platform) for part in x)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_loader_off_the_search_path_is_used_whatever_its_name(tmp_path, device):
    maps = Path("/proc/self/maps").read_text().split()
    shutil.copy(next(x for x in maps if "/libvulkan.so" in x), library := tmp_path / "other.dylib")
    script = (
        "import sys, vkengine; from vkengine.runtime.device import loader;"
        "loader.import_with(sys.argv[1]); vkengine.devices(); print(open('/proc/self/maps').read())"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script, library], text=True)
    assert str(library) in loaded
    assert "/libvulkan.so" not in loaded
