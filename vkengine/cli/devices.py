"""`vkengine devices`."""

from dataclasses import asdict

from rich import box
from rich.table import Table

import vkengine as vke
from vkengine.cli.output import JsonOption, print_json, stdout


def devices(as_json: JsonOption = False) -> None:
    """List the Vulkan devices that vkengine can use.

    To choose one, set VKENGINE_DEVICE to its index or to a part of its name.
    """
    found = vke.devices()
    if as_json:
        print_json([asdict(info) for info in found])
        return
    table = Table("Index", "Name", "Kind", "Driver", "Features", box=box.SIMPLE_HEAD)
    for info in found:
        features = ", ".join(sorted(info.features))
        table.add_row(str(info.index), info.name, info.kind, info.driver, features)
    stdout.print(table)
