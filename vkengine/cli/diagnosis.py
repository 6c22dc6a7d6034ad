"""Looks at the system for the reasons why Vulkan shows no GPU."""

import ctypes
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from vkengine.runtime.device.loader import MACOS_ADVICE, macos_libraries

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


def diagnose(root: Path = Path("/"), platform: str = sys.platform) -> Iterator[Finding]:
    """What stands between Vulkan and a GPU, on the system whose files are under `root`."""
    for name in filter(os.environ.get, _DRIVER_SETTINGS):
        yield Finding(f"{name} hides all drivers but {os.environ[name]}.", f"Unset {name}.")
    yield from {"darwin": _macos, "win32": _windows}.get(platform, _linux)(root)


def _macos(root: Path) -> Iterator[Finding]:
    libraries = macos_libraries(root)
    if not libraries:
        yield Finding("macOS has no Vulkan of its own, and none is installed.", MACOS_ADVICE)
    elif not any("MoltenVK" in library.name for library in libraries):
        yield Finding("There is a Vulkan loader, but no MoltenVK to drive the GPU.", MACOS_ADVICE)
    elif failures := [failure for x in libraries if (failure := _load_failure(str(x)))]:
        remedy = (
            "Python and the library must be for the same processor: both arm64, or both x86_64."
        )
        yield Finding(f"A Vulkan library does not load: {failures[0]}", remedy)
    else:
        yield Finding(
            "MoltenVK is installed, but shows no GPU with Vulkan 1.2.",
            "Update it. If it is the SDK's, run that SDK's setup-env.sh first.",
        )


def _windows(root: Path) -> Iterator[Finding]:
    system = root / os.environ.get("SYSTEMROOT", "Windows") / "System32"
    remedy = (
        "Install the graphics driver from AMD, Intel or NVIDIA: Windows Update's may lack Vulkan."
    )
    if not (system / "vulkan-1.dll").exists():
        yield Finding("The system has no Vulkan loader, which comes with a GPU's driver.", remedy)
    elif os.environ.get("SESSIONNAME", "").startswith("RDP-"):
        yield Finding(
            "This is a Remote Desktop session, in which some drivers hide their GPU.",
            "Update the graphics driver, or start the program from the machine's own console.",
        )
    else:
        yield Finding("No GPU's driver offers Vulkan 1.2.", remedy)


def _linux(root: Path) -> Iterator[Finding]:
    if _load_failure("libvulkan.so.1"):
        remedy = "Install libvulkan1 (Debian, Ubuntu) or vulkan-loader (Fedora)."
        yield Finding("The system has no Vulkan loader.", remedy)
    nodes = [*root.glob("dev/dri/renderD*"), *root.glob("dev/nvidia[0-9]*"), *root.glob("dev/dxg")]
    yield from _access(root, sorted(nodes))
    if nodes:
        yield from _drivers(root, is_nvidia=any("nvidia" in node.name for node in nodes))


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
