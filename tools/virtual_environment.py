"""Make the checkout's .venv and keep it in step with pyproject.toml."""

from __future__ import annotations

import hashlib
import importlib.util
import os
import subprocess
import sys
import venv
from pathlib import Path

from tools.checkout import ROOT, toolchain

FOLDER = ROOT / ".venv"
INTERPRETER = FOLDER / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
OLDEST_PYTHON = (3, 11)


def prepare(extras: list[str]) -> Path:
    """Install the checkout, editable and with these extras, and return the interpreter.

    pip takes seconds even when it has nothing to do, so a stamp per extra records the
    pyproject.toml that it was last installed from.
    """
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamps = [FOLDER / f".installed-{extra}" for extra in extras]
    if INTERPRETER.exists() and all(s.exists() and s.read_text() == digest for s in stamps):
        return INTERPRETER

    pip = _create()
    requirement = f".[{','.join(extras)}]"
    toolchain.logger.info("Installing %s into %s", requirement, FOLDER)
    # Most modules of the large packages are never imported, so compiling them is wasted time.
    install = ["install", "--quiet", "--no-compile", "--editable", requirement]
    subprocess.run([*pip, *install], cwd=ROOT, check=True)
    for stamp in stamps:
        stamp.write_text(digest)
    return INTERPRETER


def _create() -> list[str]:
    """Make the environment, or mend a half-made one, and return the command for its pip."""
    if sys.version_info < OLDEST_PYTHON:
        raise toolchain.ToolchainError(
            "vkengine needs Python {}.{} or newer; ".format(*OLDEST_PYTHON)
            + f"{sys.executable} is {sys.version.split()[0]}."
        )
    # Debian and Ubuntu ship Python without ensurepip; the system's pip can stand in for it.
    own_pip = importlib.util.find_spec("ensurepip") is not None
    if not own_pip and importlib.util.find_spec("pip") is None:
        raise toolchain.ToolchainError(
            f"{sys.executable} has neither ensurepip nor pip; install python3-venv or python3-pip."
        )
    if Path(sys.prefix) != FOLDER:
        venv.create(FOLDER, with_pip=own_pip, symlinks=os.name != "nt")
    if own_pip:
        return [str(INTERPRETER), "-m", "pip"]
    return [sys.executable, "-m", "pip", "--python", str(INTERPRETER)]
