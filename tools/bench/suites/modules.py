"""The five models as PyTorch modules, against vkengine's own time for their ONNX files."""

from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import torch

import vkengine as vke
from tools.bench import artifacts
from tools.bench.engines import ours
from tools.bench.isolation import run_isolated
from tools.bench.models import Feeds, Model, tensors
from tools.bench.options import Options
from tools.bench.outcome import TOLERANCES, Measured, Results
from tools.bench.tables import Table, cell, error_cell, speed_up
from tools.bench.timing import Workload
from vkengine.torch.backend import compile_graph

Start = Callable[[Options, Model, Feeds], Workload]
Backend = Callable[..., Callable[..., Any]]


def exported(options: Options, model: Model, feeds: Feeds) -> Workload:
    function, arrays = _exported(model), list(map(vke.asarray, feeds.values()))
    return ours.queued(lambda: function(*arrays))


def compiled(backend: Backend, options: Options, model: Model, feeds: Feeds) -> Workload:
    torch.compiler.reset()  # Or the sizes of one cell would make those of the next dynamic.
    network = torch.compile(_module(model), backend=backend, fullgraph=True)
    return Workload(partial(network, *tensors(feeds)), profiler=ours.profile)


def onnx_as_backend(options: Options, model: Model, feeds: Feeds) -> Workload:
    """The ONNX file's run in the place of a compiled graph, which no backend could beat."""
    run = ours.from_host("fp16", options, model, feeds).call
    return compiled(lambda graph, examples: lambda *arguments: [run()], options, model, feeds)


@lru_cache(maxsize=1)
def _module(model: Model) -> torch.nn.Module:
    return model.build().requires_grad_(False)


@lru_cache(maxsize=1)
def _exported(model: Model) -> Callable[..., Any]:
    """With the same axes left open as in the ONNX file."""
    axes = dict.fromkeys(range(1 + model.reads_text), torch.export.Dim.DYNAMIC)
    examples = tensors(model.feeds(batch=2, length=24))
    return vke.from_torch(_module(model), examples, {"inputs": (axes,) * len(examples)}, "fp16")


WAYS: dict[str, Start] = {
    "ONNX on device": partial(ours.on_device, "fp16"),
    "from_torch": exported,
    "ONNX from NumPy": partial(ours.from_host, "fp16"),
    "torch.compile": partial(compiled, partial(compile_graph, options={"precision": "fp16"})),
    "ONNX as the backend": onnx_as_backend,
}
BASELINES = {
    "from_torch": "ONNX on device",
    "torch.compile": "ONNX from NumPy",
    "ONNX as the backend": "ONNX from NumPy",
}


def measure(options: Options) -> Results:
    models = [options.model(name) for name in options.models]
    steps = (artifacts.onnx_file, artifacts.references)
    artifacts.prepare(options, [(step, model) for model in models for step in steps])
    jobs = {
        (_row(model, batch), f"vkengine {column}"): partial(_measure, options, start, model, batch)
        for model in models
        for column, start in WAYS.items()
        for batch in options.batches
    }
    results: Results = defaultdict(dict)
    limit = options.limit * artifacts.PREPARATION_LIMIT_FACTOR  # PyTorch traces within the cell.
    for (row, column), outcome in run_isolated(jobs, limit).items():
        results[row][column] = outcome
    return results


def _measure(options: Options, start: Start, model: Model, batch: int) -> Measured:
    expected = artifacts.references(options, model)[batch]
    workload = start(options, model, model.feeds(batch))
    return workload.measure(
        expected, TOLERANCES["fp16"], options.seconds, options.profile == "fp16"
    )


def _row(model: Model, batch: int) -> str:
    return f"{model.title}, {batch}"


def tables(options: Options, results: Results) -> list[Table]:
    rows = []
    for name, outcomes in results.items():
        row = {"Model, batch": name} | {way: cell(outcomes[f"vkengine {way}"]) for way in WAYS}
        for way, baseline in BASELINES.items():
            module = outcomes[f"vkengine {way}"]
            if ratio := speed_up(outcomes[f"vkengine {baseline}"], module):
                row[way] += f" ({ratio:.0%})"
            row[f"Error of {way}"] = error_cell(module)
        rows.append(row)
    note = (
        "Milliseconds per run in fp16, and the share of the ONNX file's time. from_torch takes and "
        "returns Arrays, and runs are queued. torch.compile takes and returns CPU tensors. "
        "The last way has it call the ONNX file, which shows what PyTorch itself adds."
    )
    return [Table("PyTorch modules against their ONNX files", note, rows)]
