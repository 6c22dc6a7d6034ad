"""The `vkengine` command.

Each command is a function in a module of its own, listed here. Its docstring is its help. It
reports failure by raising one of the engine's errors, which `main` prints without a traceback.
"""

import sys

import typer

from vkengine.cli.devices import devices
from vkengine.cli.install_driver import install_driver
from vkengine.cli.output import print_error
from vkengine.core.errors import Error
from vkengine.toolchain import ToolchainError

app = typer.Typer(
    name="vkengine",
    help="Run models and image operations on any GPU, through Vulkan.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # What `main` lets through is a bug: keep it easy to paste.
)

for command in (devices, install_driver):
    app.command()(command)


def main() -> None:
    try:
        app(prog_name="vkengine")
    except (Error, ToolchainError, OSError) as error:
        print_error(error)
        sys.exit(1)
