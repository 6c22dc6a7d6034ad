"""Whole models, by every method of every engine."""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from tools.bench import artifacts
from tools.bench.engines import METHODS, OURS, Method
from tools.bench.isolation import run_isolated
from tools.bench.models import Model
from tools.bench.options import Options
from tools.bench.outcome import Failed, Measured, Results
from tools.bench.tables import Table, cell, error_cell, fastest, mean_cell, rival_cell, speed_up

_Key = tuple[str, str]  # a row and a column, or the name of a job


class _Cell(NamedTuple):
    method: Method
    model: Model
    batch: int


def measure(options: Options) -> Results:
    models = [options.model(name) for name in options.models]
    methods = {name: m for name, m in METHODS.items() if m.engine in {OURS, *options.peers}}
    cells = {
        (_row(model, batch), name): _Cell(method, model, batch)
        for model in models
        for name, method in methods.items()
        for batch in options.batches
    }
    obstacles = _prepare(options, cells)
    results: Results = defaultdict(dict)
    for engine in dict.fromkeys(method.engine for method in methods.values()):
        jobs = {
            key: partial(_measure, options, *each)
            for key, each in cells.items()
            if each.method.engine == engine and key not in obstacles
        }
        for (row, column), outcome in run_isolated(jobs, options.limit).items():
            results[row][column] = outcome
    for (row, column), obstacle in obstacles.items():
        results[row][column] = obstacle
    return results


def _prepare(options: Options, cells: Mapping[_Key, _Cell]) -> dict[_Key, Failed]:
    """Compile, export and convert; returns what stands in the way of each cell, if anything."""
    jobs: dict[_Key, artifacts.Job] = {  # Rehearsals take longest, so they start first.
        key: partial(_rehearse, options, *each)
        for key, each in cells.items()
        if each.method.rehearsed
    }
    needs = {key: [key] if key in jobs else [] for key in cells}
    for key, (method, model, _) in cells.items():
        steps = [(step, model) for step in (method.prepare, artifacts.references) if step]
        needed = artifacts.jobs_for(options, steps)
        needs[key] += needed
        jobs |= needed
    failures = artifacts.run_ahead(options, jobs)
    return {key: failures[job] for key in cells for job in needs[key] if job in failures}


def _rehearse(options: Options, method: Method, model: Model, batch: int) -> None:
    method.start(options, model, model.feeds(batch))


def _measure(options: Options, method: Method, model: Model, batch: int) -> Measured:
    expected = artifacts.references(options, model)[batch]
    workload = method.start(options, model, model.feeds(batch))
    profile = options.profile == method.precision
    return workload.measure(expected, method.tolerance, options.seconds, profile, batch == 1)


def _row(model: Model, batch: int) -> str:
    return f"{model.title}, {batch}"


def tables(options: Options, results: Results) -> list[Table]:
    compare = partial(_comparison, options, results)
    graphs = {"PyTorch CUDA graph": ["CUDA graph"], "torch.compile graph": ["torch.compile"]}
    waited: Results = {
        name: {
            column: replace(x, value=x.waited) if isinstance(x, Measured) and x.waited else x
            for column, x in row.items()
        }
        for name, row in results.items()
    }
    alone = replace(options, batches=[batch for batch in options.batches if batch == 1])
    return [
        Table(
            "Models in fp16, data on the device",
            "Milliseconds per run. Every engine queues many runs and then waits once, by the "
            "host's clock. vkengine takes and returns the model's own types; PyTorch replays a "
            "CUDA graph on inputs that are already float16 and channels last."
            + _against_graph(options, results),
            compare("vkengine fp16 on device", graphs),
        ),
        Table(
            "The same, waiting after each run",
            "Milliseconds per run.",
            _comparison(alone, waited, "vkengine fp16 on device", graphs),
        ),
        Table(
            "Models in fp16, NumPy to NumPy",
            "Milliseconds per run. WebGPU is the faster of its fp16 and fp32, and is spared the "
            "exporter's IsNaN nodes, which it would run on the CPU. ncnn is given its attention "
            "masks ready expanded.",
            compare(
                "vkengine fp16",
                {
                    "ncnn Vulkan": ["ncnn"],
                    "onnxruntime WebGPU": ["WebGPU fp16", "WebGPU fp32"],
                    "PyTorch eager": ["PyTorch eager"],
                },
            ),
        ),
        Table(
            "Models in fp32, NumPy to NumPy",
            "Milliseconds per run, with matrix units off: at precision fp32, vkengine never uses "
            "them for a float32 model.",
            compare("vkengine fp32", {"onnxruntime WebGPU": ["WebGPU fp32"]}),
        ),
    ]


def _against_graph(options: Options, results: Results) -> str:
    """A sentence on vkengine's time over the CUDA graph's, where there are both."""
    parts = []
    for batch in options.batches:
        rows = [results[_row(options.model(name), batch)] for name in options.models]
        gains = [speed_up(row["vkengine fp16 on device"], row.get("CUDA graph")) for row in rows]
        if ratios := [1 / gain for gain in gains if gain]:
            coverage = f"{len(ratios)} of {len(rows)} models, " if len(ratios) < len(rows) else ""
            mean = statistics.geometric_mean(ratios)
            parts.append(f"{mean:.2f} at batch {batch} ({coverage}worst {max(ratios):.2f})")
    sentence = " The geometric mean of vkengine's time over the CUDA graph's is {}."
    return sentence.format(" and ".join(parts)) if parts else ""


def _comparison(
    options: Options, results: Results, ours: str, rivals: Mapping[str, Sequence[str]]
) -> list[dict[str, str]]:
    """For each batch size, a row for each model and one for their mean."""
    rows = []
    for batch in options.batches:
        ratios = defaultdict(list)
        for name in (_row(options.model(model), batch) for model in options.models):
            mine = results[name][ours]
            row = {"Model, batch": name, OURS: cell(mine), "Error": error_cell(mine)}
            for heading, columns in rivals.items():
                theirs = fastest(results[name], columns)
                row[heading] = rival_cell(mine, theirs)
                ratios[heading].append(speed_up(mine, theirs))
            rows.append(row)
        means = {heading: mean_cell(column) for heading, column in ratios.items()}
        if any(means.values()):
            rows.append({"Model, batch": f"**Geometric mean, {batch}**", **means})
    return rows
