"""`vkengine blur` and `vkengine resize`."""

from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import numpy as np
import typer
from numpy.typing import NDArray

import vkengine as vke
from vkengine.cli.batches import Batch
from vkengine.cli.options import DeviceOption, open_device
from vkengine.cli.output import print_error, print_note, working
from vkengine.cli.pictures import read_picture, write_picture
from vkengine.cli.shapes import parse_sizes

_Operation: TypeAlias = Callable[[vke.Array], vke.Array]

SourceArgument = Annotated[Path, typer.Argument(help="A picture, or a folder of them.")]
TargetOption = Annotated[
    Path, typer.Option("--output", "-o", help="A picture, in the format of its name, or a folder.")
]


class BorderChoice(StrEnum):
    REFLECT101 = "reflect101"
    REFLECT = "reflect"
    REPLICATE = "replicate"
    CONSTANT = "constant"


class ModeChoice(StrEnum):
    NEAREST = "nearest"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    AREA = "area"
    LANCZOS = "lanczos"


def blur(
    source: SourceArgument,
    output: TargetOption,
    ksize: Annotated[
        int | None,
        typer.Option(
            min=1, help="The kernel's width, an odd number.", show_default="from sigma, or 5"
        ),
    ] = None,
    sigma: Annotated[float, typer.Option(min=0, help="In pixels; 0 follows from ksize.")] = 0,
    border: Annotated[
        BorderChoice, typer.Option(help="What lies beyond the edges.")
    ] = BorderChoice.REFLECT101,
    device: DeviceOption = None,
) -> None:
    """Apply a Gaussian blur to a picture, or to each one in a folder."""
    if ksize is not None and ksize % 2 == 0:
        raise vke.InputError(f"--ksize must be odd, not {ksize}.")
    width = ksize or (0 if sigma else 5)
    _apply(lambda x: vke.image.gaussian_blur(x, width, sigma, border.value), source, output, device)


def resize(
    source: SourceArgument,
    output: TargetOption,
    size: Annotated[str | None, typer.Option(metavar="WIDTHxHEIGHT", help="Both sides.")] = None,
    width: Annotated[int | None, typer.Option(min=1, help="Alone, it keeps the shape.")] = None,
    height: Annotated[int | None, typer.Option(min=1, help="Alone, it keeps the shape.")] = None,
    scale: Annotated[float | None, typer.Option(help="A factor for both sides.")] = None,
    mode: Annotated[
        ModeChoice, typer.Option(help="How pixels are interpolated.")
    ] = ModeChoice.BILINEAR,
    antialias: Annotated[
        bool, typer.Option(help="Widen the bilinear, bicubic and Lanczos filters when shrinking.")
    ] = True,
    device: DeviceOption = None,
) -> None:
    """Resize a picture, or each one in a folder."""
    if [size, width or height, scale].count(None) != 2:
        raise vke.InputError("give one of --size, --scale, or --width and/or --height.")
    if scale is not None and not 0 < scale < float("inf"):
        raise vke.InputError(f"--scale must be a positive number, not {scale}.")
    if size is not None:
        if len(sides := parse_sizes(size)) != 2 or 0 in sides:
            raise vke.InputError(f"--size takes a width and a height, such as 640x480, not {size}.")
        width, height = sides
    smooth = antialias and mode in (ModeChoice.BILINEAR, ModeChoice.BICUBIC, ModeChoice.LANCZOS)

    def resized(image: vke.Array) -> vke.Array:
        rows, columns = image.shape[:2]
        factor = scale or (width / columns if width else (height or rows) / rows)
        target = height or max(round(rows * factor), 1), width or max(round(columns * factor), 1)
        return vke.image.resize(image, target, mode.value, smooth)

    _apply(resized, source, output, device)


def _apply(operation: _Operation, source: Path, output: Path, device: str | None) -> None:
    """A picture that fails does not stop the rest of its folder."""
    batch, gpu, failures = Batch(source, output), open_device(device), 0
    total = len(batch.jobs)
    with working("Processing") as report:
        for done, (path, target) in enumerate(batch.jobs):
            report(done, total)
            try:
                _convert(operation, path, target, gpu)
                batch.mark_written(target)
            except (vke.InputError, OSError) as error:
                print_error(error)
                failures += 1
    if source.is_dir():
        print_note(f"Wrote {total - failures} of {total} pictures to {output}.")
    raise typer.Exit(1 if failures else 0)


def _convert(operation: _Operation, path: Path, target: Path, gpu: vke.Device) -> None:
    picture = read_picture(path)
    try:
        pixels = _filtered(operation, picture.pixels, gpu)
    except (vke.InputError, vke.UnsupportedError, vke.OutOfMemoryError, MemoryError) as error:
        raise vke.InputError(f"{path}: {error}") from None
    write_picture(target, picture._replace(pixels=pixels))


def _filtered(operation: _Operation, pixels: NDArray[Any], gpu: vke.Device) -> NDArray[Any]:
    def filtered(plane: NDArray[Any]) -> NDArray[Any]:
        return operation(vke.asarray(plane, device=gpu)).numpy()

    if pixels.dtype in (np.uint8, np.uint16, np.float32):
        return filtered(pixels)
    # float32 has 24 bits. The operations are linear, so the rest of an integer can go separately.
    leading = pixels.astype(np.float32)
    result = filtered(leading).astype(np.float64)
    if (rest := pixels - leading).any():
        result += filtered(rest.astype(np.float32))
    limits = np.iinfo(pixels.dtype)
    rounded: NDArray[Any] = np.rint(result).clip(limits.min, limits.max).astype(pixels.dtype)
    return rounded
