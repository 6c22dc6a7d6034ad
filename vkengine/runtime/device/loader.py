"""Finds the Vulkan loader, and imports the `vulkan` package with it."""

import importlib
import importlib.util
import os
import runpy
import sys
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from vkengine import toolchain
from vkengine.core.errors import DeviceError

MACOS_ADVICE = "Run `brew install molten-vk vulkan-loader`, or install LunarG's Vulkan SDK."
DRIVER_ADVICE = (
    f"{MACOS_ADVICE} Or run"
    if sys.platform == "darwin"
    else "Install your GPU's Vulkan driver, or run"
) + " `vkengine install-driver` for a software driver that needs no GPU."

_FFI_MODULE = "vulkan._vulkancache"


def macos_libraries(root: Path = Path("/")) -> list[Path]:
    """Loaders in the SDK, Homebrew and MacPorts; then MoltenVK, which also works without one."""
    chosen = [Path(sdk, "lib")] if (sdk := os.environ.get("VULKAN_SDK")) else []
    shared = [root / prefix / "lib" for prefix in ("opt/homebrew", "usr/local", "opt/local")]
    unpacked = sorted(Path.home().glob("VulkanSDK/*/macOS/lib"), reverse=True)
    names = "libvulkan.1.dylib", "libMoltenVK.dylib"
    paths = [folder / name for name in names for folder in (*chosen, *shared, *unpacked)]
    return [path for path in paths if path.exists()]


def import_bindings() -> Any:
    """The package, on the system's loader or else on the first other one that loads."""
    if sys.platform == "darwin":  # Shaders that ask to keep infinities are then safe from it.
        os.environ.setdefault("MVK_CONFIG_FAST_MATH_ENABLED", "2")
    try:
        return importlib.import_module("vulkan")
    except OSError as error:
        cause = error
    for library in _other_loaders():
        try:
            return import_with(library)
        except OSError as error:  # An Intel Mac's library, say.
            cause = error
    raise DeviceError(f"no Vulkan loader was found. {DRIVER_ADVICE}") from cause


def _other_loaders() -> Iterator[Path]:
    if sys.platform == "darwin":
        yield from macos_libraries()
    if driver := toolchain.software_driver():
        yield driver.loader


class _Redirected:
    """cffi's `ffi`, except that every library that it opens is the given one."""

    def __init__(self, ffi: Any, library: Path) -> None:
        self._ffi, opened = ffi, ffi.dlopen(str(library))
        self.dlopen = lambda _name: opened

    def __getattr__(self, name: str) -> Any:
        return getattr(self._ffi, name)


def import_with(library: Path) -> Any:
    """The package asks for a bare name, which macOS does not match to a library that is loaded."""
    package = importlib.util.find_spec("vulkan")
    assert package is not None
    assert package.origin is not None
    ffi = runpy.run_path(str(Path(package.origin).with_name("_vulkancache.py")))["ffi"]
    stand_in: Any = SimpleNamespace(ffi=_Redirected(ffi, library))
    sys.modules[_FFI_MODULE] = stand_in
    bindings: Any = importlib.import_module("vulkan")
    stand_in.ffi = bindings.ffi = bindings._vulkan.ffi = ffi
    return bindings
