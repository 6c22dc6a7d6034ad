"""How commands print. Results go to standard output and all else to standard error."""

import json
from typing import Annotated

import typer
from rich.console import Console
from rich.text import Text

# Names from drivers and models may hold brackets, which are not to be read as markup.
stdout = Console(markup=False, highlight=False)
stderr = Console(markup=False, highlight=False, stderr=True)

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, for a script to read.")]


def print_json(value: object) -> None:
    """Print plain data; sets become sorted lists."""
    print(json.dumps(value, indent=2, default=sorted))


def print_error(error: Exception) -> None:
    """Print without wrapping, so that paths and commands in the message can be copied."""
    stderr.print(Text.assemble(("error: ", "bold red"), str(error)), soft_wrap=True)
