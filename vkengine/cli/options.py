"""The arguments that several commands share, and what they open."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

import vkengine as vke
from vkengine.cli.output import working

if TYPE_CHECKING:
    from vkengine.onnx.loading.files import Source


class Precision(StrEnum):
    FP32 = "fp32"
    FP16 = "fp16"


ModelArgument = Annotated[
    str, typer.Argument(metavar="MODEL", help="An ONNX file, or hf://owner/repo/file.onnx.")
]
PrecisionOption = Annotated[Precision, typer.Option(help="What the model computes in.")]
DeviceOption = Annotated[
    str | None, typer.Option(help="A device's index, or a part of its name.", show_default=False)
]
InputsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--input",
        "-i",
        metavar="NAME=FILE",
        help="An input, from .npy, .npz or a picture. A model's only input needs no NAME=, "
        "and nor does an .npz with the inputs' names.",
    ),
]
ShapesOption = Annotated[
    list[str] | None,
    typer.Option(
        "--shape",
        metavar="NAME=SIZES",
        help="An input's shape, as x=1x3x224x224, or the size of a named axis, as batch=8.",
    ),
]


def open_device(choice: str | None) -> vke.Device:
    return vke.default_device() if choice is None else vke.Device(choice)


def fetched(model: str) -> "Source":
    """The model's path. A download draws its own progress, so it comes before any other."""
    from vkengine.onnx.loading import hub

    return hub.resolve(model)


def open_session(model: "Source", precision: Precision, device: vke.Device) -> "vke.Session":
    with working("Loading the model"):
        return vke.Session(model, precision.value, device)
