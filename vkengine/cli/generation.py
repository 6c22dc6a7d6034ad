"""What `chat` and `transcribe` share: their options, and printing a model's text."""

import re
import sys
from typing import Annotated

import typer

FolderArgument = Annotated[
    str, typer.Argument(metavar="MODEL", help="A folder of ONNX files, or hf://owner/repo.")
]
VariantOption = Annotated[
    str | None, typer.Option(help="Which of its files: q4 means model_q4.onnx.", show_default=False)
]

# Control characters other than tab and newline, and those that reorder the text around them.
_COMMANDS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def harmless(text: str) -> str:
    """Unlike `printable`, this keeps lines, and the joiners and spaces that scripts need."""
    return _COMMANDS.sub(lambda found: repr(found[0])[1:-1], text)


def print_text(text: str, end: str = "\n") -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(harmless(text).encode(encoding, "replace").decode(encoding), end=end, flush=True)
