"""`vkengine bench`."""

import time
from collections.abc import Callable
from typing import Annotated

import numpy as np
import typer
from rich.filesize import decimal

import vkengine as vke
from vkengine.cli import options
from vkengine.cli.feeds import sample_feeds
from vkengine.cli.output import JsonOption, print_fields, print_json, working
from vkengine.runtime.device import clocks

_FEWEST_RUNS = 3
_WARM_UP = 0.2  # of the time; a GPU takes a while to raise its clocks


def bench(
    model: options.ModelArgument,
    shapes: options.ShapesOption = None,
    inputs: options.InputsOption = None,
    seconds: Annotated[float, typer.Option(min=0, help="How long each measurement takes.")] = 1,
    precision: options.PrecisionOption = options.Precision.FP32,
    device: options.DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Time a model: its load, its first run, and later runs with and without transfers."""
    source, gpu = options.fetched(model), options.open_device(device)
    started = time.perf_counter()
    session = options.open_session(source, precision, gpu)
    load = time.perf_counter() - started
    feeds = sample_feeds(session, model, inputs, shapes)
    resident = {name: vke.asarray(feed, device=gpu) for name, feed in feeds.items()}

    def from_host() -> None:
        session.run(None, feeds)

    def on_device() -> None:
        session.run(None, resident, on_device=True)
        gpu.synchronize()

    with working("Compiling"):
        first = _timed(from_host)
    # With no progress bar, since drawing it would take time from the runs.
    host, without_transfers = _repeated(from_host, seconds), _repeated(on_device, seconds)
    memory = gpu.stats().bytes_reserved
    if as_json:
        print_json(
            {
                "device": gpu.name,
                "precision": precision,
                "shapes": {name: feed.shape for name, feed in feeds.items()},
                "load_ms": load * 1e3,
                "first_run_ms": first * 1e3,
                "host": host,
                "on_device": without_transfers,
                "device_bytes": memory,
            }
        )
        return
    spread = "median {median_ms:.3f} ms ({p10_ms:.3f} to {p90_ms:.3f} in 80% of {runs} runs)"
    print_fields(
        {
            "Device": f"{gpu.name}, {precision}",
            "Load": f"{load * 1e3:.0f} ms",
            "First run": f"{first * 1e3:.0f} ms",
            "NumPy to NumPy": spread.format_map(host),
            "On the device": spread.format_map(without_transfers),
            "Device memory": decimal(memory),
        }
    )
    if clocks.may_sag(gpu.context.adapter):
        print(f"\n{clocks.ADVICE}")


def _timed(action: Callable[[], None]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def _durations(action: Callable[[], None], seconds: float, fewest: int) -> list[float]:
    durations: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(durations) < fewest or time.perf_counter() < deadline:
        durations.append(_timed(action))
    return durations


def _repeated(action: Callable[[], None], seconds: float) -> dict[str, float]:
    _durations(action, seconds * _WARM_UP, fewest=1)
    durations = _durations(action, seconds, _FEWEST_RUNS)
    low, median, high = (np.percentile(durations, [10, 50, 90]) * 1e3).tolist()
    return {"median_ms": median, "p10_ms": low, "p90_ms": high, "runs": len(durations)}
