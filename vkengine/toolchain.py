"""Find or install the shader compiler and the software Vulkan driver.

Both come from conda-forge, into the user's cache, so that neither needs root or conda.

The package build loads this file by path, before the package can be imported, so it must import
nothing from vkengine. Third-party imports are deferred: most processes never install anything.
"""

from __future__ import annotations

import functools
import hashlib
import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

logger = logging.getLogger("vkengine")


class ToolchainError(Exception):
    """A tool could not be installed, or a shader did not compile."""


def cache_dir() -> Path:
    """Where vkengine keeps what it can fetch or compute again; `VKENGINE_CACHE` overrides it."""
    if override := os.environ.get("VKENGINE_CACHE"):
        return Path(override).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("vkengine", appauthor=False)


@dataclass(frozen=True)
class CondaPackages:
    """A set of conda-forge packages that has a folder of its own in the cache."""

    name: str
    specs: tuple[str, ...]
    notice: str = ""
    """What the user reads before the download starts: why, and how to do without it."""

    @property
    def prefix(self) -> Path:
        """The folder, named after the specs so that two versions of vkengine can share a cache."""
        digest = hashlib.sha256(" ".join(self.specs).encode()).hexdigest()[:8]
        return cache_dir() / "conda" / f"{self.name}-{digest}"

    @property
    def is_installed(self) -> bool:
        return self._marker.exists()

    def install(self) -> Path:
        """Install the packages unless they are there already, and return their folder.

        Conda packages have their folder's path written into them, so they cannot be unpacked
        elsewhere and renamed. A marker written last tells a whole install from an interrupted one.
        """
        if self.is_installed:
            return self.prefix
        from filelock import FileLock

        try:
            self.prefix.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{self.prefix}.lock"):
                if not self.is_installed:
                    # A warning, since Python shows those even where logging is not set up.
                    logger.warning(
                        "Installing %s: downloading from conda-forge, once, into %s. %s",
                        *(", ".join(self.specs), self.prefix, self.notice),
                    )
                    shutil.rmtree(self.prefix, ignore_errors=True)
                    self._download_in_child()
                    self._marker.touch()
        except (OSError, ToolchainError) as error:
            raise ToolchainError(
                f"could not install {', '.join(self.specs)} from conda-forge into "
                f"{self.prefix}: {error}"
            ) from error
        return self.prefix

    @property
    def _marker(self) -> Path:
        return self.prefix / ".complete"

    def _download_in_child(self) -> None:
        """rattler's threads outlive its calls, and can abort an interpreter that is exiting."""
        command = [sys.executable, "-P", __file__, self.name, *self.specs]
        child = subprocess.run(command, stdout=subprocess.PIPE, text=True, errors="replace")
        if child.returncode != 0:
            raise ToolchainError(child.stdout.strip() or f"exit status {child.returncode}")

    async def _download(self) -> None:
        import rattler

        downloads = self.prefix.parent / "downloads"
        records = await rattler.solve(
            ["conda-forge"],
            self.specs,
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records,
            self.prefix,
            cache_dir=downloads / "packages",
            execute_link_scripts=False,
            show_progress=sys.stderr.isatty(),
        )


GLSLANG = CondaPackages(
    "glslang",
    ("glslang >=16",),
    "It compiles GLSL, and takes about 100 MB with the package index. "
    "A recent glslangValidator on PATH would be used instead.",
)
SOFTWARE_DRIVER = CondaPackages("lavapipe", ("mesa-lavapipe 26.*", "libvulkan-loader"))


def _find_file(prefix: Path, *patterns: str) -> Path:
    """The first match of any pattern; there is one per operating system."""
    for pattern in patterns:
        for path in sorted(prefix.glob(pattern)):
            return path
    raise ToolchainError(f"{prefix} has no {patterns[0]}; delete that folder and try again.")


@dataclass(frozen=True)
class SoftwareDriver:
    """Mesa's lavapipe, which runs Vulkan on the CPU, and a loader for systems without one."""

    loader: Path
    """The `libvulkan` shared library."""
    manifest: Path
    """The JSON file that describes lavapipe to a loader."""


def software_driver() -> SoftwareDriver | None:
    """The software driver if it has been installed. This never downloads anything."""
    return install_software_driver() if SOFTWARE_DRIVER.is_installed else None


def install_software_driver() -> SoftwareDriver:
    """The software driver, installed into the cache first if it is not there."""
    prefix = SOFTWARE_DRIVER.install()
    return SoftwareDriver(
        loader=_find_file(
            prefix, "lib/libvulkan.so.1", "lib/libvulkan.1.dylib", "Library/bin/vulkan-1.dll"
        ),
        manifest=_find_file(prefix, "share/vulkan/icd.d/lvp_icd*.json", "Library/**/lvp_icd*.json"),
    )


# No optimizer and no stripping: spirv-opt has miscompiled cooperative-matrix shaders, and the
# runtime learns a shader's bindings and constants from the names in its SPIR-V.
GLSLANG_FLAGS = ("--quiet", "--target-env", "vulkan1.2", "-S", "comp")

# Distributions patch and renumber glslang, so ask what it can compile, not what version it is.
_NEWEST_SYNTAX = """#version 450
#extension GL_KHR_cooperative_matrix : require
#extension GL_EXT_bfloat16 : require
void main() {}
"""


@functools.cache
def _is_new_enough(glslang: str) -> bool:
    command = [glslang, "--stdin", *GLSLANG_FLAGS, "-o", os.devnull]
    try:
        probe = subprocess.run(command, input=_NEWEST_SYNTAX, capture_output=True, text=True)
    except OSError:
        return False
    return probe.returncode == 0


def find_glslang() -> Path:
    """The `glslangValidator` on PATH if it is new enough, else conda-forge's, installed now."""
    on_path = shutil.which("glslangValidator")
    if on_path and _is_new_enough(on_path):
        return Path(on_path)
    return _find_file(GLSLANG.install(), "bin/glslangValidator", "Library/bin/glslangValidator.exe")


def compile_glsl(
    source: Path, output: Path, *, defines: Iterable[str] = (), include_dirs: Iterable[Path] = ()
) -> None:
    """Compile a compute shader to SPIR-V. Readers of `output` never see a partial file.

    Args:
        defines: macros, each as `NAME` or `NAME=VALUE`.
        include_dirs: where `#include` looks after the folder of the including file.

    Raises:
        ToolchainError: with a `file:line: message` line for each error in the shader.
    """
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".compiling-", dir=output.parent) as scratch:
        partial = Path(scratch, output.name)
        command = [
            str(find_glslang()),
            *GLSLANG_FLAGS,
            *(f"-D{define}" for define in defines),
            *(f"-I{folder}" for folder in include_dirs),
            *("-o", str(partial), str(source.absolute())),
        ]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if result.returncode != 0:
            raise ToolchainError(_explain_failure(source, result.stdout + result.stderr))
        partial.replace(output)


def _explain_failure(source: Path, log: str) -> str:
    """Keep the lines of glslang's log that name a place, in the form that editors can follow."""
    located = re.findall(r"^ERROR: (.+:\d+: .*?)\s*$", log, re.MULTILINE)
    errors = [line for line in located if not line.endswith("compilation terminated")]
    return "\n".join(errors) or f"{source}: {log.strip()}"


def _download_and_exit(name: str, *specs: str) -> NoReturn:
    """The child of `CondaPackages.install`. It skips the interpreter's shutdown."""
    import asyncio

    try:
        asyncio.run(CondaPackages(name, specs)._download())
    except Exception as error:  # rattler's exceptions share no narrower base class
        print(error, flush=True)
        os._exit(1)
    os._exit(0)


if __name__ == "__main__":
    _download_and_exit(*sys.argv[1:])
