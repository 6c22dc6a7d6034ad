"""`vkengine blur` and `vkengine resize`."""

from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import vkengine as vke
from vkengine.cli.options import DeviceOption, open_device
from vkengine.cli.output import print_error, print_note, working
from vkengine.cli.pictures import SUFFIXES, format_of, read_picture, write_picture
from vkengine.cli.shapes import parse_sizes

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
        bool, typer.Option(help="Widen the bilinear and bicubic filters when shrinking.")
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
    smooth = antialias and mode in (ModeChoice.BILINEAR, ModeChoice.BICUBIC)

    def resized(image: vke.Array) -> vke.Array:
        rows, columns = image.shape[:2]
        factor = scale or (width / columns if width else (height or rows) / rows)
        target = height or max(round(rows * factor), 1), width or max(round(columns * factor), 1)
        return vke.image.resize(image, target, mode.value, smooth)

    _apply(resized, source, output, device)


def _apply(
    operation: Callable[[vke.Array], vke.Array], source: Path, output: Path, device: str | None
) -> None:
    """A picture that fails does not stop the rest of its folder."""
    jobs, gpu, failures = _jobs(source, output), open_device(device), 0
    with working("Processing") as report:
        for done, (path, target) in enumerate(jobs):
            report(done, len(jobs))
            try:
                picture = read_picture(path)
                result = operation(vke.asarray(picture.pixels, device=gpu))
                write_picture(target, picture._replace(pixels=result.numpy()))
            except (vke.InputError, vke.OutOfMemoryError, OSError) as error:
                print_error(error)
                failures += 1
    if source.is_dir():
        print_note(f"Wrote {len(jobs) - failures} of {len(jobs)} pictures to {output}.")
    raise typer.Exit(1 if failures else 0)


def _jobs(source: Path, output: Path) -> list[tuple[Path, Path]]:
    """Each picture, and where its result goes."""
    is_folder = source.is_dir()
    if not is_folder and (output.is_dir() or not output.suffix):
        output /= source.name
    if output.exists() and output.samefile(source):
        raise vke.InputError(f"that would overwrite {source}; choose another --output.")
    if not is_folder:
        format_of(output)
        return [(source, output)]
    is_nested = output.resolve().is_relative_to(source.resolve())
    paths = [
        path
        for path in sorted(source.rglob("*"))
        if path.suffix.lower() in SUFFIXES and path.is_file() and not path.name.startswith(".")
        if not (is_nested and path.resolve().is_relative_to(output.resolve()))  # earlier results
    ]
    if not paths:
        raise vke.InputError(f"{source} holds no pictures ({', '.join(SUFFIXES)}).")
    return [(path, output / path.relative_to(source)) for path in paths]
