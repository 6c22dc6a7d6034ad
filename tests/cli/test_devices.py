"""`vkengine devices`, and how the command reports errors."""

import json
import subprocess
import sys

import vkengine as vke


def vkengine(*arguments):
    command = [sys.executable, "-m", "vkengine", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_table_names_every_device(monkeypatch):
    monkeypatch.setenv("COLUMNS", "500")
    table = vkengine("devices").stdout
    assert all(info.name in table for info in vke.devices())


def test_json_holds_features_and_limits():
    printed = json.loads(vkengine("devices", "--json").stdout)
    for listed, info in zip(printed, vke.devices(), strict=True):
        assert listed["name"] == info.name
        assert listed["features"] == sorted(info.features)
        assert listed["limits"]["subgroup_size"] == info.limits.subgroup_size


def test_an_engine_error_is_one_line_and_a_failure(monkeypatch):
    monkeypatch.setenv("VKENGINE_DISABLE", "[bold]")
    result = vkengine("devices")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.splitlines()[-1].startswith("error: VKENGINE_DISABLE names [bold];")
    assert "Traceback" not in result.stderr
