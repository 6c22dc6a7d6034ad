"""`vkengine run`."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from numpy.typing import NDArray

import vkengine as vke
from vkengine.cli import options
from vkengine.cli.batches import pictures_in
from vkengine.cli.feeds import input_files, read_feeds
from vkengine.cli.files import check_array_target, check_not_overwritten, write_arrays
from vkengine.cli.output import JsonOption, print_error, print_json, print_table, working
from vkengine.cli.picture_runs import PictureModel
from vkengine.cli.pictures import SUFFIXES
from vkengine.cli.preprocessing import ChannelOrder, Preprocessing
from vkengine.cli.shapes import shape_text
from vkengine.core import dtypes


def _for_pictures(text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Pictures", **settings)


def run(
    model: options.ModelArgument,
    inputs: options.InputsOption = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            help="An .npz file, .npy for one output, a picture, or a folder for pictures.",
        ),
    ] = None,
    shapes: options.ShapesOption = None,
    layout: Annotated[
        ChannelOrder, _for_pictures("Where the channels go; auto follows the input's shape.")
    ] = ChannelOrder.AUTO,
    scale: Annotated[
        str | None,
        _for_pictures(
            "What pixels, from 0 to 255, are multiplied by.",
            show_default="1/255, or 1 for an integer input",
        ),
    ] = None,
    mean: Annotated[str, _for_pictures("Then subtracted: one number, or one a channel.")] = "0",
    std: Annotated[str, _for_pictures("Then divided by: one number, or one a channel.")] = "1",
    bgr: Annotated[bool, _for_pictures("Put blue first, as OpenCV does.", "--bgr")] = False,
    tile: Annotated[
        int | None,
        _for_pictures("Make a picture in tiles of this side.", min=1, show_default="if need be"),
    ] = None,
    overlap: Annotated[int, _for_pictures("The context on each side of a tile.", min=0)] = 32,
    precision: options.PrecisionOption = options.Precision.FP32,
    device: options.DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run a model on arrays or pictures, and summarise or save its outputs."""
    writes_pictures = output is not None and (
        output.suffix.lower() in SUFFIXES or output.is_dir() or not output.suffix
    )
    if output is not None and not writes_pictures:
        check_array_target(output)
    if tile is not None and not writes_pictures:
        raise vke.InputError("--tile needs a picture or a folder as --output.")
    factor = None if scale is None else _number(scale)
    preprocessing = Preprocessing(layout, factor, _numbers(mean), _numbers(std), bgr)
    session = options.open_session(options.fetched(model), precision, options.open_device(device))
    read = [Path(model), *input_files(session, inputs)]
    if writes_pictures or any(path.is_dir() for path in read[1:]):
        pictures = PictureModel.of(session, inputs or [], shapes, preprocessing)
        if output is None:
            raise typer.Exit(1 if _summarise_folder(pictures, as_json) else 0)
        if not writes_pictures:
            raise vke.InputError(f"a folder's results need a folder as --output, not {output}.")
        failures = pictures.write_all(output, read, tile, overlap)
        if as_json:
            print_json({"device": session.device.name, "failures": failures})
        raise typer.Exit(1 if failures else 0)
    if output is not None:
        check_not_overwritten(read, [output])
    feeds = read_feeds(session, inputs, shapes, preprocessing)
    with working("Running"):
        arrays = dict(named_arrays([x.name for x in session.outputs], session.run(None, feeds)))
    if output is not None:
        write_arrays(output, arrays)
    _print([_summary(name, array) for name, array in arrays.items()], session, as_json)


def _summarise_folder(model: PictureModel, as_json: bool) -> int:
    """Returns how many pictures failed."""
    paths, summaries, failures = pictures_in(model.source), [], 0
    if not paths:
        raise vke.InputError(f"{model.source} holds no pictures ({', '.join(SUFFIXES)}).")
    names = [x.name for x in model.session.outputs]
    with working("Running") as report:
        for done, path in enumerate(paths):
            report(done, len(paths))
            try:
                arrays = named_arrays(names, model.session.run(None, model.feeds(path)))
                summaries += [{"file": str(path), **_summary(*named)} for named in arrays]
            except (vke.InputError, vke.OutOfMemoryError, OSError) as error:
                print_error(error)
                failures += 1
    _print(summaries, model.session, as_json, "File")
    return failures


def _print(
    summaries: list[dict[str, Any]], session: "vke.Session", as_json: bool, *leading: str
) -> None:
    if as_json:
        print_json({"device": session.device.name, "outputs": summaries})
        return
    rows = [[*{**x, "shape": shape_text(x["shape"])}.values()] for x in summaries]
    print_table([*leading, "Output", "Type", "Shape", "Min", "Max", "Argmax", "Not finite"], rows)


def named_arrays(
    names: Sequence[str], results: Sequence[Any]
) -> Iterator[tuple[str, NDArray[Any]]]:
    """A sequence's items are numbered, and an absent optional is left out.

    A classifier's dicts become the rows of a matrix, and all get a dtype that NumPy's files hold.
    """
    for name, result in zip(names, results, strict=True):
        if isinstance(result, list) and result and isinstance(result[0], dict):
            yield name, np.array([list(row.values()) for row in result], np.float32)
        elif isinstance(result, list):
            yield from ((f"{name}.{number}", _savable(x)) for number, x in enumerate(result))
        elif result is not None:
            yield name, _savable(result)


def _savable(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype == object:
        return array.astype(str)
    wide = dtypes.FLOAT32 if dtypes.is_bfloat16(array.dtype) else dtypes.array_dtype(array.dtype)
    return array.astype(wide, copy=False)


def _number(text: str) -> float:
    try:
        return float(Fraction(text))
    except (ArithmeticError, ValueError):
        raise vke.InputError(f"{text!r} is not a number, such as 0.5 or 1/255.") from None


def _numbers(text: str) -> tuple[float, ...]:
    return tuple(map(_number, text.split(",")))


def _summary(name: str, array: NDArray[Any]) -> dict[str, Any]:
    """The extremes are those of the finite elements: JSON has no others."""
    is_text = array.dtype.kind == "U"
    finite = np.empty(0) if is_text else array[np.isfinite(array)]
    return {
        "name": name,
        "dtype": str(array.dtype),
        "shape": array.shape,
        "min": _plain(finite.min()) if finite.size else None,
        "max": _plain(finite.max()) if finite.size else None,
        "argmax": int(np.argmax(array == finite.max())) if finite.size else None,
        "not_finite": 0 if is_text else array.size - finite.size,
    }


def _plain(number: np.generic) -> Any:
    """A Python number with no more digits than the dtype has."""
    return float(str(number)) if isinstance(number, np.floating) else number.item()
