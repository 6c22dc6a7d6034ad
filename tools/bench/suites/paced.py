"""Requests with pauses between them, as a server gets them, with and without steady clocks."""

import os
import statistics
import time
from collections import defaultdict
from functools import partial

from tools.bench import artifacts, timing
from tools.bench.engines import OURS, ours
from tools.bench.isolation import run_isolated
from tools.bench.options import Options
from tools.bench.outcome import TOLERANCES, Failed, Measured, Results, check
from tools.bench.tables import Table, cell

SETTINGS = {"By default": "0", "With VKENGINE_KEEP_CLOCKS=1": "1"}
PAUSES = {"30 requests a second": 1 / 30, "Back to back": 0.0}
# Of the usual time for one figure: the driver takes seconds to change the clocks either way.
PATIENCE = 20


def _requests(options: Options, setting: str) -> list[Measured]:
    os.environ["VKENGINE_KEEP_CLOCKS"] = setting
    model = options.model("resnet50")
    expected = artifacts.references(options, model)[min(options.batches)]
    call = ours.from_host("fp16", options, model, model.feeds(min(options.batches))).call
    figures = []
    for pause in PAUSES.values():
        error, samples = check(call(), expected, TOLERANCES["fp16"]), list[float]()
        deadline = time.perf_counter() + PATIENCE * options.seconds
        while len(samples) < timing.FEWEST_SAMPLES or time.perf_counter() < deadline:
            samples.append(timing.elapsed(call))
            if pause:
                time.sleep(max(pause - samples[-1], 0))
        figures.append(Measured(statistics.median(samples[len(samples) // 2 :]), error))
    return figures


def measure(options: Options) -> Results:
    resnet = options.model("resnet50")
    artifacts.prepare(options, [(artifacts.onnx_file, resnet), (artifacts.references, resnet)])
    results: Results = defaultdict(dict)
    for row, setting in SETTINGS.items():
        job = {(row,): partial(_requests, options, setting)}
        (figures,) = run_isolated(job, options.limit).values()
        for index, pace in enumerate(PAUSES):
            outcome = figures if isinstance(figures, Failed) else figures[index]
            results[row][f"{OURS}, {pace}"] = outcome
    return results


def tables(options: Options, results: Results) -> list[Table]:
    rows = [
        {"Clocks": row, **{pace: cell(results[row][f"{OURS}, {pace}"]) for pace in PAUSES}}
        for row in SETTINGS
    ]
    note = (
        f"Milliseconds for ResNet-50 in fp16 at batch {min(options.batches)}, NumPy to NumPy, once "
        "the clocks have settled. No other process holds a CUDA context."
    )
    return [Table("Paced requests", note, rows)]
