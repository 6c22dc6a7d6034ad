"""`vkengine exec`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

_STARTUP = Path(__file__).with_name("startup")


def execute(
    program: Annotated[
        list[str],
        typer.Argument(help="A script, -m and a module, or a command on PATH; then its arguments."),
    ],
    fp16: Annotated[bool, typer.Option("--fp16", help="Compute in half precision.")] = False,
    fallback: Annotated[
        bool,
        typer.Option("--fallback", help="Leave a model that vkengine cannot run to onnxruntime."),
    ] = False,
) -> None:
    """Run a Python program that uses onnxruntime, and its workers, on the GPU."""
    inherited = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    os.environ["PYTHONPATH"] = os.pathsep.join([str(_STARTUP), *inherited])
    os.environ["VKENGINE_EXEC_PRECISION"] = "fp16" if fp16 else "fp32"
    os.environ["VKENGINE_EXEC_FALLBACK"] = "1" if fallback else ""
    command = _command(*program)
    if os.name == "nt":  # Windows has no real exec: the shell would not wait for the program.
        raise typer.Exit(subprocess.call(command))
    os.execv(command[0], command)


def _command(first: str, *arguments: str) -> list[str]:
    is_module_folder = Path(first, "__main__.py").is_file()
    if first.startswith("-") or Path(first).is_file() or is_module_folder:
        return [sys.executable, first, *arguments]
    if found := shutil.which(first):
        return [found, *arguments]
    raise FileNotFoundError(f"{first!r} is neither a script nor a command on PATH.")
