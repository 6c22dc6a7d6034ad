"""`vkengine doctor`."""

import importlib.metadata
import os
import platform
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
import typer
from numpy.typing import NDArray

import vkengine as vke
from vkengine.cli.diagnosis import Finding, diagnose
from vkengine.cli.options import DeviceOption, open_device
from vkengine.cli.output import JsonOption, print_fields, print_json, working

_PACKAGES = ("vkengine", "numpy", "onnx", "vulkan")
_SETTINGS = ("VKENGINE_", "VK_", "NVIDIA_VISIBLE_DEVICES", "NVIDIA_DRIVER_CAPABILITIES")
_PASSED = "passed"


def doctor(device: DeviceOption = None, as_json: JsonOption = False) -> None:
    """Find why a GPU is not seen, test the device, and print what a bug report needs.

    The exit status is 1 if there is no device at all, or if it fails the test.
    """
    devices: list[vke.DeviceInfo] = []
    findings, tests, chosen = [], {}, None
    try:
        devices = vke.devices()
        chosen = open_device(device)
    except vke.Error as error:
        findings.append(Finding(f"No device could be opened: {error}", ""))
    if chosen is not None:
        with working(f"Testing {chosen.name}"):
            tests = dict(_self_test(chosen))
        findings += _about(chosen.info, tests)
    if all(info.kind == "software" for info in devices):
        findings += diagnose()

    report = {
        "system": f"{platform.platform()}, Python {platform.python_version()}",
        "packages": {name: _version(name) for name in _PACKAGES},
        "environment": {k: v for k, v in sorted(os.environ.items()) if k.startswith(_SETTINGS)},
        "devices": [asdict(info) for info in devices],
        "chosen": chosen and chosen.info.index,
        "self_test": tests,
        "findings": [finding._asdict() for finding in findings],
    }
    (print_json if as_json else _print)(report)
    raise typer.Exit(0 if set(tests.values()) == {_PASSED} else 1)


def _about(info: vke.DeviceInfo, tests: dict[str, str]) -> Iterator[Finding]:
    if info.kind == "software":
        yield Finding("The device is a software driver: it runs on the CPU, so it is slow.", "")
    if set(tests.values()) != {_PASSED}:
        yield Finding(
            "The device fails the self-test.",
            "Update its driver, or try VKENGINE_DISABLE=coopmat,subgroups,fp16. Please report it.",
        )


def _self_test(device: vke.Device) -> Iterator[tuple[str, str]]:
    """A kernel for each feature that drivers have been known to get wrong."""
    x = np.random.default_rng(0).standard_normal((72, 72), np.float32)
    powers = np.exp(x)
    cases: dict[str, tuple[Callable[[vke.Array], vke.Array], str, NDArray[Any]]] = {
        "arithmetic": (lambda a: a * 2 + 1, "fp32", x * 2 + 1),
        "softmax": (lambda a: vke.nn.softmax(a, -1), "fp32", powers / powers.sum(1, keepdims=True)),
        "matmul fp32": (lambda a: a @ a, "fp32", x @ x),
        "matmul fp16": (lambda a: a @ a, "fp16", x @ x),
    }
    for name, (function, precision, expected) in cases.items():
        try:
            actual = vke.compile(function, precision)(vke.asarray(x, device=device)).numpy()
        except vke.Error as failure:
            yield name, f"failed: {failure}"
            continue
        error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
        is_close = error < {"fp32": 1e-5, "fp16": 5e-3}[precision]
        yield name, _PASSED if is_close else f"failed: the relative error is {error:.1e}"


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "(not installed)"


def _print(report: dict[str, Any]) -> None:
    fields = {
        "System": report["system"],
        "Packages": ", ".join(map(" ".join, report["packages"].items())),
        **report["environment"],
    }
    for info in report["devices"]:
        title = f"Device {info['index']}" + " (chosen)" * (info["index"] == report["chosen"])
        features = ", ".join(sorted(info["features"])) or "no optional features"
        fields[title] = f"{info['name']}; {info['kind']}; {info['driver']}; {features}"
    print_fields(fields | {f"Test: {name}": x for name, x in report["self_test"].items()})
    for finding in report["findings"]:
        print("", *filter(None, finding.values()), sep="\n")
    if not report["findings"]:
        print("\nNo problem was found.")
