"""`vkengine devices`."""

from dataclasses import asdict

import vkengine as vke
from vkengine.cli.output import JsonOption, print_json, print_table


def devices(as_json: JsonOption = False) -> None:
    """List the Vulkan devices that vkengine can use.

    To choose one, set VKENGINE_DEVICE to its index or to a part of its name.
    """
    found = vke.devices()
    if as_json:
        print_json([asdict(info) for info in found])
        return
    print_table(
        ["Index", "Name", "Kind", "Driver", "Features"],
        [(x.index, x.name, x.kind, x.driver, ", ".join(sorted(x.features))) for x in found],
    )
