"""`vkengine doctor`."""

import importlib.metadata
import json
import logging
import logging.handlers
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

import vkengine as vke
from vkengine.cli import self_test, speeds
from vkengine.cli.diagnosis import Finding, diagnose
from vkengine.cli.options import DeviceOption, open_device
from vkengine.cli.output import JsonOption, print_fields, print_json, print_note, working
from vkengine.cli.self_test import PASSED
from vkengine.runtime.device import clocks
from vkengine.runtime.memory.heaps import memory_types

_PACKAGES = ("vkengine", "numpy", "onnx", "vulkan")
_SETTINGS = ("VKENGINE_", "VK_", "MVK_", "NVIDIA_VISIBLE_DEVICES", "NVIDIA_DRIVER_CAPABILITIES")
_REPORT = Path("vkengine-doctor.json")


def doctor(
    device: DeviceOption = None,
    full: Annotated[
        bool,
        typer.Option(
            "--full", help=f"Check every family of kernels, time a few, and write {_REPORT}."
        ),
    ] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the report to this file.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Find why a GPU is not seen, test the device, and print what a bug report needs.

    If a test fails, it names the VKENGINE_DISABLE setting that avoids the fault. The exit status
    is then 1, as it is if there is no device at all.
    """
    report: dict[str, Any] = {
        "system": f"{platform.platform()}, Python {platform.python_version()}",
        "packages": {name: _version(name) for name in _PACKAGES},
        "environment": {k: v for k, v in sorted(os.environ.items()) if k.startswith(_SETTINGS)},
        "devices": [],
        "chosen": None,
        "self_test": {},
        "speeds": [],
        "advice": [],
    }
    with _warnings() as logged:
        findings = list(_examine(device, full, report))
    findings += [Finding(record.getMessage(), "") for record in logged]
    report["findings"] = [finding._asdict() for finding in dict.fromkeys(findings)]
    (print_json if as_json else _print)(report)
    if path := output or (_REPORT if full else None):
        path.write_text(json.dumps(report, indent=2, default=sorted), encoding="utf-8")
        print_note(f"Wrote {path}. Attach it to a bug report.")
    raise typer.Exit(0 if set(report["self_test"].values()) == {PASSED} else 1)


def _examine(choice: str | None, full: bool, report: dict[str, Any]) -> Iterator[Finding]:
    """Fills in the report as it goes."""
    try:
        report["devices"] = [asdict(info) for info in vke.devices()]
        device = open_device(choice)
    except vke.Error as error:
        yield Finding(f"No device could be opened: {error}", "")
    else:
        report["chosen"] = device.info.index
        report["devices"][device.info.index] = asdict(device.info)  # after its start-up check
        report["memory"] = [kind._asdict() for kind in memory_types(device.context.adapter)]
        if device.info.kind == "software":
            yield Finding("The device is a software driver: it runs on the CPU, so it is slow.", "")
        if clocks.may_sag(device.context.adapter):
            report["advice"].append(clocks.ADVICE)
        yield from _test(device, full, report)
    if all(info["kind"] == "software" for info in report["devices"]):
        yield from diagnose()


def _test(device: vke.Device, full: bool, report: dict[str, Any]) -> Iterator[Finding]:
    checks, results = self_test.checks(full), report["self_test"]
    with working(f"Testing {device.name}") as progress:
        for name, check in checks.items():
            results[name] = check.result_on(device)
            progress(len(results), len(checks))
    if failed := [check for name, check in checks.items() if results[name] != PASSED]:
        with working("Looking for a way round"):
            setting = self_test.setting_that_avoids(failed, device.info)
        remedy = f"VKENGINE_DISABLE={setting}" if setting else "No VKENGINE_DISABLE setting"
        yield Finding(
            "The device fails the self-test.",
            f"{remedy} avoids this. Update the driver, and please report it.",
        )
    elif full:
        try:
            with working("Timing"):
                report["speeds"] = [speed._asdict() for speed in speeds.measure(device)]
        except vke.Error as error:
            yield Finding(f"The kernels could not be timed: {error}", "")


@contextmanager
def _warnings() -> Iterator[list[logging.LogRecord]]:
    """What the engine logs in the block, such as a path that it has given up."""
    handler, log = logging.handlers.BufferingHandler(sys.maxsize), logging.getLogger("vkengine")
    handler.setLevel(logging.WARNING)
    log.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        log.removeHandler(handler)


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
    fields |= {f"Test: {name}": result for name, result in report["self_test"].items()}
    for speed in report["speeds"]:
        figures = f"{speed['rate']:,.1f} {speed['unit']}, {speed['share']:.0%} of the peak"
        fields[f"Speed: {speed['name']}"] = figures
    print_fields(fields)
    for finding in report["findings"]:
        print("", *filter(None, finding.values()), sep="\n")
    if not report["findings"]:
        print("\nNo problem was found.")
    for advice in report["advice"]:
        print(f"\n{advice}")
