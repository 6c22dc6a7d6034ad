"""Looks at the system for the reasons why Vulkan shows no GPU."""

import ctypes
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_DRIVER_SETTINGS = ("VK_DRIVER_FILES", "VK_ICD_FILENAMES", "VK_LOADER_DRIVERS_SELECT")
_SEARCHED = {
    "XDG_CONFIG_HOME": "~/.config",
    "XDG_CONFIG_DIRS": "/etc/xdg",
    "XDG_DATA_HOME": "~/.local/share",
    "XDG_DATA_DIRS": "/usr/local/share:/usr/share",
}
_SOFTWARE = ("lvp", "swiftshader")
_VENDORS = {"0x1002": "AMD", "0x10de": "NVIDIA", "0x8086": "Intel"}
_DISPLAY_CLASS = "0x03"


class Finding(NamedTuple):
    problem: str
    remedy: str


def diagnose(root: Path = Path("/")) -> Iterator[Finding]:
    """What stands between Vulkan and a GPU, on the system whose files are under `root`."""
    for name in filter(os.environ.get, _DRIVER_SETTINGS):
        yield Finding(f"{name} hides all drivers but {os.environ[name]}.", f"Unset {name}.")
    if sys.platform == "darwin":
        yield Finding("macOS has no Vulkan of its own.", "Install MoltenVK and a Vulkan loader.")
    elif sys.platform != "linux":
        yield Finding("No GPU offers Vulkan 1.2.", "Update the graphics driver.")
    else:
        nodes = [
            *root.glob("dev/dri/renderD*"),
            *root.glob("dev/nvidia[0-9]*"),
            *root.glob("dev/dxg"),
        ]
        yield from _loader()
        yield from _access(root, sorted(nodes))
        if nodes:
            yield from _drivers(root, is_nvidia=any("nvidia" in node.name for node in nodes))


def _loader() -> Iterator[Finding]:
    if _load_failure("libvulkan.so.1"):
        remedy = "Install libvulkan1 (Debian, Ubuntu) or vulkan-loader (Fedora)."
        yield Finding("The system has no Vulkan loader.", remedy)


def _access(root: Path, nodes: list[Path]) -> Iterator[Finding]:
    for node in nodes:
        if not os.access(node, os.R_OK | os.W_OK):
            yield Finding(
                f"You have no permission to use {node}.",
                f"Join its group, number {node.stat().st_gid} (usually `render` or `video`), and "
                "log in again. For a container, pass --group-add with that number.",
            )
    if nodes:
        return
    if _in_container(root):
        yield Finding(
            "This container has no GPU device.",
            "Start it with --device /dev/dri (AMD, Intel), or with --gpus all "
            "-e NVIDIA_DRIVER_CAPABILITIES=all (NVIDIA).",
        )
    elif vendors := _gpu_vendors(root):
        yield Finding(
            f"There is a GPU from {' and '.join(vendors)}, but no kernel driver has claimed it.",
            "Install the graphics driver and its firmware, and restart.",
        )
    else:
        yield Finding(
            "This machine seems to have no GPU.",
            "The software driver from `vkengine install-driver` runs everything, slowly.",
        )


def _drivers(root: Path, is_nvidia: bool) -> Iterator[Finding]:
    manifests = [x for x in _manifests(root) if not any(name in x.name for name in _SOFTWARE)]
    if is_nvidia and not any("nvidia" in manifest.name for manifest in manifests):
        remedy = "Install the driver's graphics libraries, such as Ubuntu's libnvidia-gl."
        if _in_container(root):
            remedy = "Start the container with -e NVIDIA_DRIVER_CAPABILITIES=all."
        yield Finding("NVIDIA's driver is here without its Vulkan part.", remedy)
    elif not manifests:
        yield Finding("No Vulkan driver for a GPU is installed.", "Install mesa-vulkan-drivers.")
    for manifest in manifests:
        if failure := _driver_failure(manifest):
            remedy = "Install the library that it lacks, or install the driver again."
            yield Finding(f"The driver of {manifest} does not load: {failure}", remedy)


def _manifests(root: Path) -> list[Path]:
    """Where the loader looks for drivers, leaving out those for 32-bit programs."""
    folders = ":".join(["/etc", *(os.environ.get(key) or x for key, x in _SEARCHED.items())])
    places = [root / str(Path(folder).expanduser()).lstrip("/") for folder in folders.split(":")]
    found = {path for place in places for path in place.glob("vulkan/icd.d/*.json")}
    return sorted(path for path in found if not path.name.endswith(".i686.json"))


def _driver_failure(manifest: Path) -> str | None:
    try:
        library = json.loads(manifest.read_bytes())["ICD"]["library_path"]
        return _load_failure(str(manifest.parent / library) if "/" in library else library)
    except (OSError, ValueError, LookupError, TypeError):
        return "that file is damaged."


def _load_failure(library: str) -> str | None:
    try:
        ctypes.CDLL(library)
    except OSError as error:
        return str(error)
    return None


def _in_container(root: Path) -> bool:
    markers = root / ".dockerenv", root / "run/.containerenv"
    return "KUBERNETES_SERVICE_HOST" in os.environ or any(path.exists() for path in markers)


def _gpu_vendors(root: Path) -> list[str]:
    identifiers = {
        path.with_name("vendor").read_text().strip()
        for path in root.glob("sys/bus/pci/devices/*/class")
        if path.read_text().startswith(_DISPLAY_CLASS)
    }
    return [name for identifier, name in _VENDORS.items() if identifier in identifiers]
