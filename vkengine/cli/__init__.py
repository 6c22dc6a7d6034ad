"""The `vkengine` command.

Each command is a function in a module of its own, listed here with examples. Its docstring is its
help. It reports failure by raising one of the engine's errors, which `main` prints without a
traceback. Commands import `onnx` only when they run, since it would double the time of `--help`.
"""

import sys
from collections.abc import Callable

import typer

from vkengine.cli.bench import bench
from vkengine.cli.chat import chat
from vkengine.cli.devices import devices
from vkengine.cli.doctor import doctor
from vkengine.cli.execute import execute
from vkengine.cli.images import blur, resize
from vkengine.cli.inspect import inspect
from vkengine.cli.install_driver import install_driver
from vkengine.cli.output import REPORTED_ERRORS, print_error
from vkengine.cli.profile import profile
from vkengine.cli.run import run
from vkengine.cli.transcribe import transcribe
from vkengine.cli.tune import tune
from vkengine.cli.verify import verify

_COMMANDS: dict[str, tuple[Callable[..., None], list[str]]] = {
    "devices": (devices, ["--json"]),
    "doctor": (doctor, ["--full", "--json > report.json"]),
    "install-driver": (install_driver, [""]),
    "inspect": (inspect, ["model.onnx", "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"]),
    "run": (
        run,
        [
            "model.onnx -i ids=ids.npy -i mask=mask.npy -o out.npz",
            "resnet.onnx -i cat.jpg --mean .485,.456,.406 --std .229,.224,.225",
        ],
    ),
    "chat": (chat, ["hf://owner/repo --variant q4", "smollm2/ --prompt 'Why is the sky blue?'"]),
    "transcribe": (transcribe, ["whisper/ talk.mp3", "whisper/ *.m4a -o '{name}.srt'"]),
    "bench": (bench, ["model.onnx --shape x=8x3x224x224 --precision fp16"]),
    "profile": (profile, ["model.onnx --shape batch=8 --trace trace.json"]),
    "verify": (verify, ["model.onnx -i inputs.npz", "model.onnx --precision fp16 --against fp32"]),
    "tune": (tune, ["model.onnx --shape batch=32 --precision fp16"]),
    "exec": (execute, ["app.py --input page.png", "--fp16 -m piper -m voice.onnx"]),
    "blur": (blur, ["photo.jpg -o soft.jpg --sigma 3", "photos/ -o blurred/"]),
    "resize": (resize, ["photo.jpg -o small.png --size 640x480", "photos/ -o small/ --width 256"]),
}
# All that follows the name of the program is the program's own.
_PASS_THROUGH = {"allow_interspersed_args": False, "ignore_unknown_options": True}

app = typer.Typer(
    name="vkengine",
    help="Run models and image operations on any GPU, through Vulkan.",
    epilog="For a command's options and examples: vkengine COMMAND --help",
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # What `main` lets through is a bug: keep it easy to paste.
)

for name, (command, examples) in _COMMANDS.items():
    app.command(
        name,
        epilog="\n\n".join(["Examples:", *(f"vkengine {name} {rest}" for rest in examples)]),
        context_settings=_PASS_THROUGH if command is execute else None,
    )(command)


def main() -> None:
    try:
        app(prog_name="vkengine")
    except REPORTED_ERRORS as error:
        print_error(error)
        sys.exit(1)
