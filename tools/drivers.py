"""Get the Vulkan drivers and the validation layer that the tests run on, without root."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tools.checkout import ROOT, toolchain

# With a loader, so that the drivers from Debian also run on a system that has none.
VALIDATION_LAYER = toolchain.CondaPackages(
    "validation", ("vulkan-validation-layers", "libvulkan-loader")
)
LIBRARY_PATH = {"darwin": "DYLD_LIBRARY_PATH", "win32": "PATH"}.get(sys.platform, "LD_LIBRARY_PATH")


class Apt:
    """apt-get with a package list and a cache of its own, which is all that it needs root for.

    With `sources`, it uses those in place of the system's, and takes nothing to be installed.
    """

    def __init__(self, folder: Path, sources: list[str] | None = None) -> None:
        self._folder = folder
        for part in ("lists/partial", "archives/partial", "empty"):
            (folder / part).mkdir(parents=True)
        self._settings = [
            f"Dir::State::Lists={folder}/lists",
            f"Dir::Cache={folder}",
            "Debug::NoLocking=true",
            "APT::Sandbox::User=",
            "Acquire::Retries=3",
        ]
        if sources:
            (folder / "sources.list").write_text("\n".join([*sources, ""]))
            (folder / "status").touch()
            self._settings += [
                f"Dir::Etc::SourceList={folder}/sources.list",
                f"Dir::Etc::SourceParts={folder}/empty",
                f"Dir::State::status={folder}/status",
            ]
        self.run("update")

    def run(self, *arguments: str) -> None:
        options = [f"--option={setting}" for setting in self._settings]
        subprocess.run(["apt-get", "-qq", *options, *arguments], cwd=self._folder, check=True)

    def unpack(self, root: Path, *request: str) -> None:
        """Extract packages, and those that they need, into `root`."""
        self.run("install", "--download-only", "--reinstall", "--no-install-recommends", *request)
        for archive in sorted(self._folder.glob("archives/*.deb")):
            subprocess.run(["dpkg-deb", "--extract", archive, root], check=True)


@dataclass(frozen=True)
class DebianDriver:
    """A driver in a Debian package, unpacked into the cache with the libraries that it lacks."""

    package: str
    manifest_pattern: str

    def install(self, root: Path) -> Path:
        """Unpack it into `root` unless it is there already, and return its manifest."""
        if not root.exists():
            if not shutil.which("apt-get"):
                raise toolchain.ToolchainError(f"{self.package} needs Debian 12 and its apt-get.")
            toolchain.logger.info("Unpacking Debian's %s into %s", self.package, root)
            root.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
                partial = Path(scratch, "root")
                Apt(Path(scratch)).unpack(partial, self.package)
                self._make_relocatable(partial)
                if not root.exists():  # Another process may have been quicker.
                    partial.rename(root)
        return next(root.glob(self.manifest_pattern))

    def _make_relocatable(self, root: Path) -> None:
        """Point the manifest at the unpacked library and not at where apt would install it."""
        path = next(root.glob(self.manifest_pattern))
        manifest = json.loads(path.read_text())
        library = Path(manifest["ICD"]["library_path"])
        if library.is_absolute():
            unpacked = root / library.relative_to("/")
            manifest["ICD"]["library_path"] = os.path.relpath(unpacked, path.parent)
            path.write_text(json.dumps(manifest))


DEBIAN_DRIVERS = {
    "lavapipe22": DebianDriver("mesa-vulkan-drivers=22.*", "usr/share/vulkan/icd.d/lvp_icd*.json"),
    "swiftshader": DebianDriver("chromium-common", "usr/lib/chromium/vk_swiftshader_icd.json"),
}
NAMES = ["auto", "lavapipe", "lavapipe-subgroup4", *DEBIAN_DRIVERS]


def ensure_any_driver() -> None:
    """Install the software driver if vkengine sees no device; it then finds that by itself."""
    probe = [sys.executable, "-m", "vkengine", "devices"]
    if subprocess.run(probe, cwd=ROOT, capture_output=True).returncode != 0:
        toolchain.install_software_driver()


def test_variables(driver: str) -> dict[str, str]:
    """Install one of `NAMES` and the validation layer; return the variables that select them."""
    libraries: list[Path] = []
    # Tests spend most of their time compiling, a third of it in LLVM's optimiser on lavapipe.
    variables = {"GALLIVM_PERF": os.environ.get("GALLIVM_PERF", "nopt")}

    try:
        layer = VALIDATION_LAYER.install()
    except toolchain.ToolchainError as error:
        if driver != "auto":  # CI names its driver, and must never pass without the layer.
            raise
        toolchain.logger.warning("Testing without the validation layer: %s", error)
    else:
        manifest = next(layer.glob("**/VkLayer_khronos_validation.json"))
        variables |= {"VKENGINE_VALIDATE": "1", "VK_LAYER_PATH": str(manifest.parent)}
        # The manifest names the layer's library without its folder.
        libraries.append(layer / ("Library/bin" if os.name == "nt" else "lib"))

    if driver == "auto":
        ensure_any_driver()
    elif driver not in DEBIAN_DRIVERS:
        variables["VK_DRIVER_FILES"] = str(toolchain.install_software_driver().manifest)
        if driver == "lavapipe-subgroup4":
            variables["LP_NATIVE_VECTOR_WIDTH"] = "128"
    else:
        root = toolchain.cache_dir() / "debian" / driver
        variables["VK_DRIVER_FILES"] = str(DEBIAN_DRIVERS[driver].install(root))
        libraries += root.glob("**/lib/*-linux-gnu")

    search_path = [*map(str, libraries), os.environ.get(LIBRARY_PATH, "")]
    return variables | {LIBRARY_PATH: os.pathsep.join(filter(None, search_path))}
