"""`vkengine tune`."""

import vkengine as vke
from vkengine.cli import options
from vkengine.cli.feeds import sample_feeds
from vkengine.cli.output import JsonOption, print_json, print_table, working
from vkengine.executor import autotune
from vkengine.kernels.matmul.tiles import Problem, Tile


def tune(
    model: options.ModelArgument,
    shapes: options.ShapesOption = None,
    inputs: options.InputsOption = None,
    precision: options.PrecisionOption = options.Precision.FP32,
    device: options.DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find the fastest tile for each matrix product and convolution, and remember it."""
    source, gpu = options.fetched(model), options.open_device(device)
    with options.open_session(source, precision, gpu) as session:
        feeds = sample_feeds(session, model, inputs, shapes)

    def run() -> None:
        with vke.Session(source, precision.value, gpu) as session:
            session.run(None, feeds)

    with working("Tuning") as report:
        results = autotune.tune(run, gpu, report)
    rows = [
        {
            "problem": f"{x.problem.batch} x {_sides(x.problem)}",
            "tile": f"{x.tile.shader} {_sides(x.tile)}",
            "default_us": round(x.default_seconds * 1e6, 1),
            "tuned_us": round(x.seconds * 1e6, 1),
        }
        for x in results
    ]
    if as_json:
        print_json({"device": gpu.name, "results": rows})
    elif rows:
        print_table(["Problem", "Tile", "Default µs", "Tuned µs"], [[*x.values()] for x in rows])
    else:
        print("This model has nothing to tune at this precision on this device.")


def _sides(product: Problem | Tile) -> str:
    return f"{product.rows}x{product.columns}x{product.depth}"
