"""`vkengine chat`."""

import sys
import time
from collections.abc import Iterator
from contextlib import closing
from typing import Annotated, Any

import typer

import vkengine as vke
from vkengine.cli import options
from vkengine.cli.generation import FolderArgument, VariantOption, print_text
from vkengine.cli.output import print_error, print_note, stderr


def chat(
    model: FolderArgument,
    prompt: Annotated[str | None, typer.Option(help="Answer this, and exit.")] = None,
    system: Annotated[str | None, typer.Option(help="A system message.")] = None,
    max_tokens: Annotated[int, typer.Option(min=0, help="The longest reply.")] = 256,
    temperature: Annotated[float, typer.Option(min=0, help="At 0, the best token is taken.")] = 0,
    top_k: Annotated[int | None, typer.Option(min=1, help="Draw from this many tokens.")] = None,
    top_p: Annotated[
        float | None, typer.Option(min=0, max=1, help="Draw from this much probability.")
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Makes the draws repeatable.")] = None,
    variant: VariantOption = None,
    precision: options.PrecisionOption = options.Precision.FP16,
    device: options.DeviceOption = None,
) -> None:
    """Talk to a language model, a line at a time. Ctrl-C stops a reply, and Ctrl-D ends the talk.

    A model without a chat template takes each line as a prompt of its own.
    """
    lm = vke.LanguageModel(model, precision.value, options.open_device(device), variant)
    has_template = lm.tokenizer.chat_template is not None
    if system is not None and not has_template:
        raise vke.InputError("this model has no chat template, so it takes no system message.")
    messages = [] if system is None else [{"role": "system", "content": system}]
    is_interactive = prompt is None and sys.stdin.isatty()
    for line in _lines(is_interactive) if prompt is None else [prompt]:
        asked = [*messages, {"role": "user", "content": line}]
        pieces: list[str] = []
        try:
            settings = max_tokens, temperature, top_k, top_p, seed
            _reply(lm, asked if has_template else line, settings, pieces)
        except (vke.InputError, KeyboardInterrupt) as error:
            if not is_interactive:
                raise
            if isinstance(error, vke.InputError):
                print_error(error)
        if pieces:
            messages = [*asked, {"role": "assistant", "content": "".join(pieces)}]


def _lines(is_interactive: bool) -> Iterator[str]:
    while True:
        if is_interactive:
            stderr.print("> ", end="", style="bold")
        if not (line := sys.stdin.readline()):
            if is_interactive:
                stderr.print()
            return
        if line.strip():
            yield line.rstrip("\r\n")


def _reply(lm: "vke.LanguageModel", prompt: Any, settings: Any, pieces: list[str]) -> None:
    """Print the reply as it comes. `pieces` has what was printed, even after an interrupt."""
    started, before = time.perf_counter(), lm.tokens_written
    first: tuple[float, int] | None = None
    with closing(lm.stream(prompt, *settings)) as stream:
        try:
            for piece in stream:
                first = first or (time.perf_counter(), lm.tokens_written)
                print_text(piece, end="")
                pieces.append(piece)
        finally:
            print_text("")
    ended, count = time.perf_counter(), lm.tokens_written - before
    # The first token also waits for the prompt, and for compiling.
    since, earlier = first if first and first[1] < lm.tokens_written else (started, before)
    rate = (lm.tokens_written - earlier) / (ended - since)
    wait = f", the first after {first[0] - started:.2f} s" if first else ""
    print_note(f"{count} tokens{wait}; {rate:.1f} tokens/s")
