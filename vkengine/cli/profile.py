"""`vkengine profile`."""

from pathlib import Path
from typing import Annotated

import typer

import vkengine as vke
from vkengine.cli import options
from vkengine.cli.feeds import input_files, sample_feeds
from vkengine.cli.files import check_not_overwritten, replacing
from vkengine.cli.output import JsonOption, print_json, printable, working


def profile(
    model: options.ModelArgument,
    shapes: options.ShapesOption = None,
    inputs: options.InputsOption = None,
    trace: Annotated[Path | None, typer.Option(help="Also save a trace for Perfetto.")] = None,
    precision: options.PrecisionOption = options.Precision.FP32,
    device: options.DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show how long each kernel of one run takes on the GPU, and which node it belongs to."""
    session = options.open_session(options.fetched(model), precision, options.open_device(device))
    if trace is not None:
        check_not_overwritten([Path(model), *input_files(session, inputs)], [trace])
    feeds = sample_feeds(session, model, inputs, shapes)
    with working("Compiling"):
        session.run(None, feeds)
    with vke.profile(session.device) as timings:
        session.run(None, feeds)
    if trace is not None:
        with replacing(trace) as file:
            timings.save(file.name)
    if as_json:
        kernels = [kernel._asdict() for kernel in timings.kernels]
        print_json({"device": session.device.name, "kernels": kernels})
    else:
        print(*map(printable, str(timings).split("\n")), sep="\n")
