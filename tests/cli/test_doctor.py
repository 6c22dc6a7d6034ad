"""`vkengine doctor`, on this machine and on folders that mimic broken ones."""

import json
import os
import subprocess
import sys

import pytest

from vkengine.cli.diagnosis import diagnose

RENDER, NVIDIA = {"dev/dri/renderD128": ""}, {"dev/nvidia0": ""}
CARD = {"sys/bus/pci/devices/0/class": "0x030000\n", "sys/bus/pci/devices/0/vendor": "0x1002\n"}
MANIFEST = "etc/vulkan/icd.d/radeon_icd.json"


def test_a_working_device_passes(vkengine, device):
    report = vkengine("doctor", "--json").json
    assert set(report["self_test"].values()) == {"passed"}
    assert report["chosen"] == device.info.index
    assert ("software driver" in vkengine("doctor").out) == (device.info.kind == "software")


def test_a_wrong_result_fails(vkengine, monkeypatch):
    monkeypatch.setattr("vkengine.nn.softmax", lambda x, axis: x * 2 + 1)
    assert "fails the self-test" in vkengine("doctor", status=1).out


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
