"""How commands print. Results go to standard output and all else to standard error."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

import typer
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from vkengine.core.errors import Error
from vkengine.toolchain import ToolchainError

# The failures that a user can cause, as opposed to bugs.
REPORTED_ERRORS = (Error, ToolchainError, OSError, MemoryError)

# Names from drivers and models may hold brackets and colons, which are not to be read as markup.
stdout = Console(markup=False, highlight=False, emoji=False)
stderr = Console(markup=False, highlight=False, emoji=False, stderr=True)

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, for a script to read.")]


def print_json(value: object) -> None:
    """Print plain data; sets become sorted lists."""
    print(json.dumps(value, indent=2, default=sorted))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*(Column(heading, overflow="fold") for heading in headings), box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*map(printable, row))
    stdout.print(table)


def print_fields(fields: dict[str, object]) -> None:
    """Print each value after its name, without wrapping."""
    width = max(map(len, fields))
    for name, value in fields.items():
        stdout.print(f"{name:{width}}  {printable(value)}", soft_wrap=True)


def print_note(text: str) -> None:
    stderr.print(printable(text), style="dim", soft_wrap=True)


def print_error(error: BaseException) -> None:
    """Print without wrapping, so that paths and commands in the message can be copied."""
    message = "\n".join(map(printable, str(error).split("\n")))
    if isinstance(error, OSError) and error.filename:
        message = printable(f"{error.filename}: {error.strerror}.")
    stderr.print(Text.assemble(("error: ", "bold red"), message), soft_wrap=True)


def printable(value: object) -> str:
    """Text from a file, with any characters that would command a terminal spelled out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


@contextmanager
def working(activity: str) -> Iterator[Callable[[int, int], None]]:
    """Show progress, on a terminal only. The body may report how much is done, out of how much."""
    title = TextColumn("{task.description}", markup=False)
    columns = title, BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    if not stderr.is_terminal:
        yield lambda done, total: None
        return
    with Progress(*columns, console=stderr, transient=True, redirect_stdout=False) as progress:
        task = progress.add_task(activity, total=None)
        yield lambda done, total: progress.update(task, completed=done, total=total)
