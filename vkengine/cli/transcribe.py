"""`vkengine transcribe`."""

import html
import json
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import vkengine as vke
from vkengine.cli import options
from vkengine.cli.files import check_not_overwritten, replacing
from vkengine.cli.generation import FolderArgument, VariantOption, harmless, print_text
from vkengine.cli.output import print_error, printable, working

if TYPE_CHECKING:
    from vkengine.generation.speech import SpeechSegment, Transcript

_NAME = "{name}"


class Task(StrEnum):
    TRANSCRIBE = "transcribe"
    TRANSLATE = "translate"


def transcribe(
    model: FolderArgument,
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="WAV, FLAC, MP3, M4A, Ogg or video.")
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            help="A .txt, .json, .srt or .vtt file. In it, {name} stands for each FILE's name.",
        ),
    ] = None,
    language: Annotated[
        str | None, typer.Option(help="A code such as de.", show_default="detected")
    ] = None,
    task: Annotated[Task, typer.Option(help="Translation is into English.")] = Task.TRANSCRIBE,
    variant: VariantOption = None,
    precision: options.PrecisionOption = options.Precision.FP16,
    device: options.DeviceOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON a file.")] = False,
) -> None:
    """Turn speech into text or subtitles, with a Whisper model.

    A file that cannot be read is reported, the rest are still done, and the exit status is 1.
    """
    from vkengine.generation.audio import AudioError, AudioReader

    targets = _targets(files, output) if output else {}
    whisper = vke.SpeechModel(model, precision.value, options.open_device(device), variant)
    failed = False
    for file in files:
        try:
            with working(printable(file.name)) as report:
                result = whisper.transcribe(AudioReader(file, report), language, task.value)
        except (AudioError, OSError) as error:
            print_error(error)
            failed = True
            continue
        if target := targets.get(file):
            with replacing(target) as stream:
                stream.write(_FORMATS[target.suffix.lower()](file, result).encode())
        if as_json:
            print(_json(file, result), end="", flush=True)
        elif not target:
            print_text(result.text if len(files) == 1 else f"{printable(file)}: {result.text}")
    raise typer.Exit(int(failed))


def _targets(files: list[Path], output: Path) -> dict[Path, Path]:
    if output.suffix.lower() not in _FORMATS:
        raise vke.InputError(f"{output} must end in one of {', '.join(_FORMATS)}.")
    targets = {file: Path(str(output).replace(_NAME, file.stem)) for file in files}
    if len(set(targets.values())) < len(targets):
        raise vke.InputError(
            f"several files would be written to one. Give them different names, and put {_NAME} "
            f"in the output's: -o '{_NAME}{output.suffix}'."
        )
    check_not_overwritten(files, targets.values())
    return targets


def _text(_: Path, result: "Transcript") -> str:
    return harmless(result.text) + "\n"


def _json(file: Path, result: "Transcript") -> str:
    segments = [segment._asdict() for segment in result.segments]
    record = {"file": str(file), "language": result.language, "text": result.text}
    return json.dumps(record | {"segments": segments}) + "\n"


def _srt(_: Path, result: "Transcript") -> str:
    return "".join(
        f"{number}\n{_times(segment, ',')}\n{_line(segment).replace('-->', '->')}\n\n"
        for number, segment in enumerate(result.segments, 1)
    )


def _vtt(_: Path, result: "Transcript") -> str:
    cues = (f"{_times(x, '.')}\n{html.escape(_line(x), quote=False)}\n\n" for x in result.segments)
    return "".join(["WEBVTT\n\n", *cues])


def _line(segment: "SpeechSegment") -> str:
    """An empty line would end the cue."""
    return harmless(" ".join(segment.text.split()))


def _times(segment: "SpeechSegment", point: str) -> str:
    def clock(time: float) -> str:
        seconds, thousandths = divmod(round(time * 1000), 1000)
        minutes, seconds = divmod(seconds, 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}{point}{thousandths:03}"

    return f"{clock(segment.start)} --> {clock(segment.end)}"


_FORMATS: dict[str, Callable[[Path, "Transcript"], str]] = {
    ".txt": _text,
    ".json": _json,
    ".srt": _srt,
    ".vtt": _vtt,
}
