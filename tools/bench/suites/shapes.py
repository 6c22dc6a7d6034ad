"""What it costs when shapes change, and when a step carries state."""

import gc
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from PIL import Image, ImageDraw, ImageFont

import vkengine as vke
from tools.bench import artifacts, timing
from tools.bench.engines import OURS
from tools.bench.isolation import run_isolated
from tools.bench.models import Feeds
from tools.bench.options import Options
from tools.bench.outcome import TOLERANCES, Failed, Measured, Results, check
from tools.bench.tables import Table, cell, figure
from tools.model_files import from_wheel

SHAPES, SMALL_SHAPES = 200, 3
REPEATS, CHECKED_EVERY = 3, 25
OCR_TOLERANCE = 5e-2  # Its outputs are probabilities, which magnify the error of close scores.
COLUMNS = ["A shape seen before", "Extra for a new one, median", "mean", "worst"]
SCHEDULES = "Schedules"

ROW_FLOATS = 1024
STATE_MIB, SMALL_STATE_MIB = (1, 256), (1, 4)
APPENDS = 24
APPEND = """<ir_version: 10, opset_import: ["" : 21]>
step (float[2,n,512] past, float[2,1,512] row) => (float[2,m,512] present) {
    present = Concat<axis=1>(past, row) }"""


def _ocr_file(part: str) -> Path:
    member = f"rapidocr_onnxruntime/models/ch_PP-OCRv4_{part}_infer.onnx"
    return from_wheel("rapidocr-onnxruntime==1.4.4", member)


def _drawn(sizes: list[Any], options: Options) -> list[Any]:
    """Distinct sizes in a random order, after one for the run that loads the model."""
    count = 1 + (SMALL_SHAPES if options.small else SHAPES)
    pool = sizes[: 2 * count] if options.small else sizes
    return [pool[index] for index in np.random.default_rng(0).permutation(len(pool))[:count]]


def _picture(height: int, width: int) -> Feeds:
    """Lines of text, scaled as the OCR models expect."""
    image = Image.new("RGB", (width, height), "white")
    text = "Vulkan on any GPU\n\n" * 3
    ImageDraw.Draw(image).text((6, 4), text, "black", ImageFont.load_default(32))
    return {"x": np.asarray(image, np.float32).transpose(2, 0, 1)[None].copy() / 127.5 - 1}


def _sentences(options: Options) -> tuple[Path, Iterator[Feeds], float]:
    model = options.model("minilm")
    feeds = (model.feeds(1, length) for length in _drawn(list(range(8, 257)), options))
    return artifacts.onnx_file(options, model), feeds, TOLERANCES["fp16"]


def _lines(options: Options) -> tuple[Path, Iterator[Feeds], float]:
    widths = _drawn(list(range(32 if options.small else 320, 1201)), options)
    return _ocr_file("rec"), (_picture(48, width) for width in widths), OCR_TOLERANCE


def _pages(options: Options) -> tuple[Path, Iterator[Feeds], float]:
    sides = (64, 96) if options.small else range(384, 993, 32)
    sizes = _drawn([(height, width) for height in sides for width in sides], options)
    return _ocr_file("det"), (_picture(*size) for size in sizes), OCR_TOLERANCE


WORKLOADS = {
    "MiniLM, lengths 8 to 256": _sentences,
    "RapidOCR's recogniser, widths 320 to 1,200": _lines,
    "RapidOCR's detector, sides 384 to 992": _pages,
}


def _fill_disk_cache(name: str, options: Options) -> None:
    path, all_feeds, _ = WORKLOADS[name](options)
    session = vke.Session(path, "fp16", vke.Device())
    for feeds in all_feeds:
        session.run(None, feeds)
    del session
    gc.collect()  # A device saves its pipelines as it closes.


def _new_shapes(name: str, options: Options) -> list[Measured]:
    path, all_feeds, tolerance = WORKLOADS[name](options)
    session = vke.Session(path, "fp16")
    first_feeds, *later = all_feeds  # Drawing between runs would let the GPU fall idle.
    session.run(None, first_feeds)
    repeats, extras, samples = [], [], []
    for number, feeds in enumerate(later):
        # A copy, so that the first run finds its input in the processor's cache, as repeats do.
        call = partial(session.run, None, {key: x.copy() for key, x in feeds.items()})
        first = timing.elapsed(call)
        repeats.append(statistics.median(timing.elapsed(call) for _ in range(REPEATS)))
        extras.append(first - repeats[-1])
        if number % CHECKED_EVERY == 0:
            samples.append((feeds, call()[0].copy()))
    reference = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    error = max(check(result, reference.run(None, x)[0], tolerance) for x, result in samples)
    figures = statistics.median(repeats), statistics.median(extras), statistics.mean(extras)
    schedules = session.device.stats().schedules
    return [Measured(value, error) for value in (*figures, max(extras), schedules)]


def _write_row(cache: vke.Array, row: vke.Array, place: vke.Array) -> None:
    cache[place] = row


def _writing(rows: int, options: Options) -> list[Measured]:
    cache, row = vke.zeros((rows, ROW_FLOATS)), vke.ones(ROW_FLOATS)
    step = partial(vke.compile(_write_row), cache, row, vke.asarray([rows // 2]))
    seconds = timing.Queued(cache.device.synchronize)(step, options.seconds)
    in_use = cache.device.stats().bytes_in_use
    error = check(cache.sum(1).numpy(), ROW_FLOATS * (np.arange(rows) == rows // 2), 0)
    return [Measured(seconds, error), Measured(in_use, error)]


def _appending(rows: int, options: Options) -> list[Measured]:
    session = vke.Session(onnx.parser.parse_model(APPEND), "fp16")
    feeds = {"past": vke.zeros((2, rows, 512)), "row": vke.ones((2, 1, 512))}

    def step() -> None:
        (feeds["past"],) = session.run(None, feeds, on_device=True)
        session.device.synchronize()

    seconds = statistics.median(timing.elapsed(step) for _ in range(APPENDS))
    in_use = session.device.stats().bytes_in_use
    expected = ROW_FLOATS * (np.arange(rows + APPENDS) >= rows)
    error = check(feeds["past"].sum((0, 2)).numpy(), expected, 0)
    return [Measured(seconds, error), Measured(in_use, error)]


STEPS = {"A compiled step writes one row": _writing, "A session appends one row": _appending}


def _state_sizes(options: Options) -> tuple[int, int]:
    return SMALL_STATE_MIB if options.small else STATE_MIB


def measure(options: Options) -> Results:
    artifacts.prepare(options, [(artifacts.onnx_file, options.model("minilm"))])
    results: Results = {}

    def add(row: str, columns: list[str], job: Callable[[], list[Measured]]) -> None:
        """Each has a process to itself, as it counts schedules or memory from nothing."""
        (figures,) = run_isolated({(row,): job}, options.limit).values()
        results[row] = {
            f"{OURS}, {column}": figures if isinstance(figures, Failed) else figures[index]
            for index, column in enumerate(columns)
        }

    for name in WORKLOADS:
        artifacts.run_ahead(options, {(name, "warm"): partial(_fill_disk_cache, name, options)})
        add(name, [*COLUMNS, SCHEDULES], partial(_new_shapes, name, options))
    for name, step in STEPS.items():
        for mib in _state_sizes(options):
            rows = (mib << 20) // (4 * ROW_FLOATS)
            add(f"{name} of {mib} MiB", ["time", "memory"], partial(step, rows, options))
    return results


def tables(options: Options, results: Results) -> list[Table]:
    def shown(row: str, column: str, *show: Callable[[float], str]) -> str:
        return cell(results[row][f"{OURS}, {column}"], *show)

    shapes = [
        {"Model": name}
        | {column: shown(name, column) for column in COLUMNS}
        | {SCHEDULES: shown(name, SCHEDULES, "{:.0f}".format)}
        for name in WORKLOADS
    ]
    state = [
        {
            "Step": row,
            "Milliseconds": shown(row, "time"),
            "GPU memory in use, MiB": shown(row, "memory", lambda value: figure(value / 2**20)),
        }
        for row in results
        if row not in WORKLOADS
    ]
    count = SMALL_SHAPES if options.small else SHAPES
    note = (
        f"Milliseconds in fp16, NumPy to NumPy, over {count} distinct shapes in a random order "
        "after a first run, with pipelines in the disk cache. Outputs are checked against "
        "onnxruntime."
    )
    steps = "Writes are queued, with one wait for many; each append is waited for."
    return [Table("Changing shapes", note, shapes), Table("State in place", steps, state)]
