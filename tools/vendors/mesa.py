"""Unpacks Mesa's drivers and the stand-ins for their kernel drivers from Debian 13, without root.

They bring their own C library, so they run on older systems too, under their own dynamic linker.
"""

import platform
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from tools.checkout import toolchain
from tools.drivers import Apt
from tools.vendors.chips import Chip

_STABLE, _BACKPORTS = "trixie", "trixie-backports"
_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
_LIBRARIES = "usr/lib/x86_64-linux-gnu"
_DRIVERS = "mesa-vulkan-drivers"

_SHIM_FOLDERS = ("src/intel", "src/drm-shim", "src/util", "src/c11", "src/compiler", "include")
_SHIM_SOURCES = {
    "intel/tools": "intel_noop_drm_shim",
    "intel/dev": "intel_device_info i915/intel_device_info",
    "drm-shim": "device drm_shim",
    "c11/impl": "threads_posix time",
    "util": "anon_file futex hash_table log os_file os_misc ralloc set simple_mtx u_call_once "
    "u_debug u_printf u_process vma",
}
# What Mesa's build system would find out about Linux and GCC.
_SHIM_DEFINES = """
    _GNU_SOURCE NDEBUG MESA_DEBUG=0 USE_GCC_ATOMIC_BUILTINS XXH_FORCE_ALIGN_CHECK=0
    XXH_FORCE_MEMORY_ACCESS=0 HAVE_ENDIAN_H HAVE_FUNC_ATTRIBUTE_PACKED
    HAVE_LIBDRM HAVE_LINUX_FUTEX_H HAVE_MEMFD_CREATE HAVE_PROGRAM_INVOCATION_NAME HAVE_PTHREAD
    HAVE_SECURE_GETENV HAVE_STRUCT_TIMESPEC HAVE_SYSCONF HAVE___BUILTIN_CLZ HAVE___BUILTIN_CLZLL
    HAVE___BUILTIN_FFS HAVE___BUILTIN_FFSLL HAVE___BUILTIN_POPCOUNT
    HAVE_FUNC_ATTRIBUTE_VISIBILITY
"""


class SetupError(toolchain.ToolchainError):
    def __init__(self, version: str, message: str) -> None:
        super().__init__(message)
        self.version = version


@dataclass(frozen=True)
class Mesa:
    root: Path

    @property
    def version(self) -> str:
        return (self.root / "version").read_text()

    def command(self, program: Path, *options: str | Path, more: str = "") -> list[str | Path]:
        """How to start a program with the unpacked libraries. `options` are the linker's.

        Libraries that are not among them may be in the folder `more`.
        """
        libraries = self.root / _LIBRARIES
        search_path = f"{libraries}:{sys.base_prefix}/lib:/{_LIBRARIES}:{more}".rstrip(":")
        linker = libraries / "ld-linux-x86-64.so.2"
        # Python finds its virtual environment by the name that it was started under.
        return [linker, "--library-path", search_path, *options, "--argv0", program, program]

    def python_on(self, chip: Chip, layer: Path) -> tuple[list[str | Path], dict[str, str]]:
        """The command and the variables for a Python whose only GPU is `chip`."""
        shim = self.root / _LIBRARIES / f"lib{chip.kernel_driver}_noop_drm_shim.so"
        (manifest,) = self.root.glob(f"usr/share/vulkan/icd.d/{chip.driver}_icd*.json")
        python = self.command(Path(sys.executable), "--preload", shim, more=f"{layer}/lib")
        return python, chip.variables | {
            "VK_DRIVER_FILES": str(manifest),
            "VK_LAYER_PATH": str(layer / "share/vulkan/explicit_layer.d"),
            "VK_LOADER_LAYERS_DISABLE": "~implicit~",
            "MESA_SHADER_CACHE_DISABLE": "true",
        }


def install() -> Mesa:
    """Unpack it into the cache unless it is there already."""
    root = toolchain.cache_dir() / "debian" / "vendors"
    if root.exists():
        return Mesa(root)
    if platform.machine() != "x86_64" or not all(map(shutil.which, ("apt-get", "gcc"))):
        raise toolchain.ToolchainError("this needs Debian on x86-64, with apt-get and gcc.")
    root.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{root}.lock"), tempfile.TemporaryDirectory(dir=root.parent) as scratch:
        if not root.exists():
            toolchain.logger.info("Unpacking Mesa from Debian's %s into %s", _BACKPORTS, root)
            _unpack(Path(scratch), partial := Path(scratch, "root"))
            partial.rename(root)
    return Mesa(root)


def _unpack(scratch: Path, root: Path) -> None:
    suites = [("deb", _STABLE), ("deb", _BACKPORTS), ("deb-src", _STABLE)]
    mirror = _mirror()
    apt = Apt(scratch, [f"{kind} [signed-by={_KEYRING}] {mirror} {x} main" for kind, x in suites])
    apt.run("download", "--target-release", _BACKPORTS, _DRIVERS)
    (drivers,) = scratch.glob(f"{_DRIVERS}_*.deb")
    drivers = drivers.rename(scratch / "archives" / drivers.name)
    release = subprocess.check_output(["dpkg-deb", "--field", drivers, "Version"], text=True)
    version = release.partition("-")[0]
    try:
        apt.unpack(root, "--target-release", _BACKPORTS, _DRIVERS, "mesa-drm-shim", "spirv-cross")
        _add_intel_shim(apt, scratch, root)
    except subprocess.CalledProcessError as error:
        raise SetupError(version, f"Mesa {version} could not be set up: {error}") from error
    (root / "version").write_text(version)


def _add_intel_shim(apt: Apt, scratch: Path, root: Path) -> None:
    # Debian has no stand-in for Intel. It answers only the kernel's stable interface, so it is
    # built from the stable release's source, whose files do not move as the backport's do.
    apt.run("source", "--download-only", f"mesa/{_STABLE}")
    apt.run("download", "libdrm-dev")
    subprocess.run(["dpkg-deb", "--extract", *scratch.glob("libdrm-dev*.deb"), root], check=True)
    members = ["--strip-components=1", "--wildcards", *(f"*/{name}/*" for name in _SHIM_FOLDERS)]
    archives = scratch.glob("mesa_*.orig.tar.?z")
    subprocess.run(["tar", "--extract", "--file", *archives, *members], cwd=scratch, check=True)
    _build_intel_shim(scratch / "src", root)


def _mirror() -> str:
    """Where this system gets Debian's packages from."""
    command = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
    for uri in subprocess.check_output(command, text=True).split():
        if uri.rstrip("/").endswith("/debian"):
            return uri
    raise toolchain.ToolchainError("apt knows no mirror of Debian on this system.")


def _build_intel_shim(source: Path, root: Path) -> None:
    generators = [
        ["gen_wa_helpers.py", "mesa_defs.json", "intel_wa.h", "intel_wa.c"],
        ["intel_device_info_gen_h.py", "intel_device_info_gen.h"],
    ]
    for generator in generators:
        subprocess.run([sys.executable, *generator], cwd=source / "intel/dev", check=True)
    (source / "git_sha1.h").write_text('#define MESA_GIT_SHA1 ""\n')
    # It can also read a chip's description from JSON, which would need one more library.
    (source / "no_json.c").write_text("int intel_device_info_from_json() { return 0; }\n")
    files = [f"{folder}/{x}.c" for folder, names in _SHIM_SOURCES.items() for x in names.split()]
    headers = root / "usr/include"
    folders = [".", "../include", "intel", "intel/dev", "util", headers / "libdrm"]
    command = [
        *("gcc", "-O1", "-w", "-shared", "-fPIC", "-fvisibility=hidden"),
        *("-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"),
        *(f"-D{define}" for define in _SHIM_DEFINES.split()),
        *(f"-I{folder}" for folder in folders),
        *("-idirafter", str(headers), *files, "intel/dev/intel_wa.c", "no_json.c"),
        *(str(root / _LIBRARIES / "libdrm.so.2"), "-lm"),
        *("-o", str(root / _LIBRARIES / "libintel_noop_drm_shim.so")),
    ]
    subprocess.run(command, cwd=source, check=True)
