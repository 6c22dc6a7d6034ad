"""Whole models, by every method of every engine."""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial

from tools.bench import artifacts
from tools.bench.engines import METHODS, OURS, Method
from tools.bench.isolation import run_isolated
from tools.bench.models import Model
from tools.bench.options import Options
from tools.bench.outcome import Failed, Measured, Results
from tools.bench.tables import Table, cell, error_cell, fastest, mean_cell, rival_cell, speed_up


def measure(options: Options) -> Results:
    models = [options.model(name) for name in options.models]
    methods = {name: m for name, m in METHODS.items() if m.engine in {OURS, *options.peers}}
    unprepared = _prepare(options, models, methods)
    results: Results = defaultdict(dict)
    for engine in dict.fromkeys(method.engine for method in methods.values()):
        jobs = {
            (_row(model, batch), name): (
                partial(_measure, options, method, model, batch, unprepared.get((model.name, name)))
            )
            for model in models
            for name, method in methods.items()
            if method.engine == engine
            for batch in options.batches
        }
        for (row, column), outcome in run_isolated(jobs, options.limit).items():
            results[row][column] = outcome
    return results


def _prepare(
    options: Options, models: Sequence[Model], methods: Mapping[str, Method]
) -> dict[tuple[str, str], Failed]:
    """Export and convert; returns what stands in the way of each model and method, if anything."""
    needs = [
        (model, name, step)
        for name, method in methods.items()
        for step in (method.prepare, artifacts.references)
        for model in models
        if step
    ]
    failures = artifacts.prepare(options, [(step, model) for model, _, step in needs])
    return {
        (model.name, name): failure
        for (model, name, _), failure in zip(needs, failures, strict=True)
        if failure
    }


def _measure(
    options: Options, method: Method, model: Model, batch: int, obstacle: Failed | None
) -> Measured | Failed:
    if obstacle:
        return obstacle
    expected = artifacts.references(options, model)[batch]
    workload = method.start(options, model, model.feeds(batch))
    profile = options.profile == method.precision
    return workload.measure(expected, method.tolerance, options.seconds, profile)


def _row(model: Model, batch: int) -> str:
    return f"{model.title}, {batch}"


def tables(options: Options, results: Results) -> list[Table]:
    compare = partial(_comparison, options, results)
    return [
        Table(
            "Models in fp16, data on the device",
            "Milliseconds per run. Every engine queues many runs and then waits once, by the "
            "host's clock. vkengine takes and returns the model's own types; PyTorch replays a "
            "CUDA graph on inputs that are already float16 and channels last."
            + _against_graph(options, results),
            compare(
                "vkengine fp16 on device",
                {"PyTorch CUDA graph": ["CUDA graph"], "torch.compile graph": ["torch.compile"]},
            ),
        ),
        Table(
            "Models in fp16, NumPy to NumPy",
            "Milliseconds per run. WebGPU is the faster of its fp16 and fp32. ncnn is given its "
            "attention masks ready expanded.",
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
